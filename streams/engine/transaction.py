"""What one commit will hold. Agents write here, and nowhere else."""

import time
from collections import Counter
from dataclasses import dataclass, field

from turnfold.schemas.outputs import DeadLetter
from turnfold.streams.kafka.group import Acknowledgement
from turnfold.streams.kafka.headers import Headers
from turnfold.streams.kafka.outgoing import Outgoing
from turnfold.tables.conversation import Conversation
from turnfold.tables.store import RowKey


@dataclass(slots=True, eq=False)
class Uncommitted:
    """A conversation's log entries that the store may not have yet."""

    after: int
    entries: list[bytes]


@dataclass(slots=True, eq=False)
class Folded:
    """A conversation in memory, and where its records go."""

    conversation: Conversation
    shard: int
    output_partition: int
    uncommitted: Uncommitted
    sealed: int = 0
    """Its watermark when the last transaction was sealed."""
    size: int = 0
    """As last counted against the cache's budget."""


@dataclass(slots=True)
class Forward:
    key: bytes
    value: bytes
    partition: int
    headers: Headers


@dataclass(eq=False)
class Transaction:
    """Open while agents write to it, then sealed into records, then committed or dropped."""

    previous: "Transaction | None" = None
    """The one before it, for as long as that is committing."""
    opened_at: float = field(default_factory=time.monotonic)
    input_bytes: int = 0
    woken_entries: int = 0
    offsets: dict[int, int] = field(default_factory=dict)
    appended_at: dict[int, int] = field(default_factory=dict)
    acknowledgements: dict[int, Acknowledgement] = field(default_factory=dict)
    fates: Counter[str] = field(default_factory=Counter)
    touched: dict[str, Folded] = field(default_factory=dict)

    conflicts: Counter[str] = field(default_factory=Counter)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    forwards: list[Forward] = field(default_factory=list)
    team_rows: dict[RowKey, bytes | None] = field(default_factory=dict)
    team_records: list[tuple[str, str, bytes, bytes | None]] = field(default_factory=list)
    """Topic, conversation, key and value."""

    outgoing: list[Outgoing] = field(default_factory=list)
    watermarks: dict[str, int] = field(default_factory=dict)
    """Of the conversations that grew. Set by sealing."""

    def __bool__(self) -> bool:
        return bool(self.offsets)
