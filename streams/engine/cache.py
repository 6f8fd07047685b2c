"""Folded conversations in memory, the least recently used first out. The store can remake any of them."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from typing import Protocol

from turnfold.schemas.events import Event
from turnfold.schemas.log import NewerLogFormat, events_of
from turnfold.streams.engine.transaction import Folded, Uncommitted
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.control import Control
from turnfold.streams.kafka.partitioner import conversation_hash
from turnfold.streams.kafka.schemas import Schemas
from turnfold.tables.changes import Changes
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking
from turnfold.tables.store import Store, StoreError

SLICE_ENTRIES = 4096
SLICE_BYTES = 16_000_000
SPARSE_ENTRIES = 256
"""Entries that lie further apart are cheaper to read one by one."""
HOLDER_BYTES = 800
"""What the cache itself spends on a conversation."""

STARTING_BYTES = 80_000_000
GROWTH_PER_MISSED_BYTE = 8

NOT_A_RULE_FAILURE = (TurnfoldError, StoreError, NewerLogFormat, MemoryError)
"""What can come out of a rule and yet be no fault of the event's."""


class Holdings(Protocol):
    """A worker's workspace, or a rebuild's."""

    @property
    def store(self) -> Store: ...
    @property
    def schemas(self) -> Schemas: ...
    @property
    def control(self) -> Control: ...


class Waker:
    """Folds conversations from the store. It holds no state, so any thread may use it."""

    def __init__(self, workspace: Holdings) -> None:
        self._store, self._schemas, self._layout = (
            workspace.store,
            workspace.schemas,
            workspace.control.layout,
        )
        self.ranking = Ranking(workspace.control.generation.authorities)

    def blank(self, conversation_id: str) -> Folded:
        digest = conversation_hash(conversation_id)
        shard = digest % self._layout.shards
        uncommitted = Uncommitted(0, [])
        archive = partial(self._archive, shard, conversation_id, uncommitted)
        conversation = Conversation(conversation_id, self.ranking, archive)
        return Folded(conversation, shard, digest % self._layout.output_partitions, uncommitted)

    def _archive(
        self, shard: int, conversation_id: str, uncommitted: Uncommitted, seqs: Sequence[int]
    ) -> list[Event]:
        stored = bisect_right(seqs, uncommitted.after)
        values = self._store.pick(shard, conversation_id, seqs[:stored])
        values += [uncommitted.entries[seq - uncommitted.after - 1] for seq in seqs[stored:]]
        return events_of(values, self._schemas)

    def originals(self, folded: Folded, events: Iterable[Event]) -> dict[int, Event]:
        """By seq, the stored events whose ids these repeat: as many as one bounded read gives."""
        conversation, stored = folded.conversation, folded.uncommitted.after
        seqs = {seq for event in events if (seq := conversation.seq_of(event.event_id)) and seq <= stored}
        if not seqs or max(seqs) - min(seqs) > SPARSE_ENTRIES * len(seqs):
            return {}
        first = min(seqs)
        span = self._store.entries(
            folded.shard, conversation.conversation_id, first - 1, max(seqs), SLICE_BYTES
        )
        values = [span[seq - first] for seq in seqs if seq - first < len(span)]
        return {event.seq: event for event in events_of(values, self._schemas)}

    def wake(
        self, sleepers: Iterable[tuple[Folded, int]], changes: Changes | None = None
    ) -> dict[str, Exception]:
        """Folds each up to a seq. Short ones are decoded together. Returns those on which a rule raised."""
        failures: dict[str, Exception] = {}
        owners: list[tuple[Folded, int]] = []
        values: list[bytes] = []
        size = 0
        for folded, until in sleepers:
            conversation_id, after = folded.conversation.conversation_id, folded.conversation.watermark
            for chunk in self._store.chunks(folded.shard, conversation_id, after, until):
                owners.append((folded, len(chunk)))
                values += chunk
                size += sum(map(len, chunk))
                if len(values) >= SLICE_ENTRIES or size >= SLICE_BYTES:
                    self._fold(owners, values, changes, failures)
                    owners, values, size = [], [], 0
        self._fold(owners, values, changes, failures)
        return failures

    def _fold(
        self,
        owners: list[tuple[Folded, int]],
        values: list[bytes],
        changes: Changes | None,
        failures: dict[str, Exception],
    ) -> None:
        events, start = events_of(values, self._schemas) if values else [], 0
        for folded, count in owners:
            conversation, admit = folded.conversation, folded.conversation.admit
            try:
                for event in events[start : start + count]:
                    admit(event, changes)
            except NOT_A_RULE_FAILURE:
                raise
            except Exception as error:
                failures.setdefault(conversation.conversation_id, error)
            conversation.release(conversation.watermark)
            folded.sealed = folded.uncommitted.after = conversation.watermark
            start += count


class Cache(OrderedDict[str, Folded]):
    """It grows only as it proves too small. Otherwise finished conversations would fill its whole budget."""

    def __init__(self, starting_bytes: int = STARTING_BYTES) -> None:
        super().__init__()
        self.size = 0
        self._wanted = starting_bytes
        self._spared: dict[str, int] = {}
        """The sizes of the busy conversations that were passed over, each of which `_wanted` includes."""

    def missed(self, woken: Iterable[Folded]) -> None:
        self._wanted += GROWTH_PER_MISSED_BYTE * sum(folded.conversation.size for folded in woken)

    def count(self, folded: Folded) -> None:
        """Brings the total up to date with one conversation's growth."""
        size = folded.conversation.size + HOLDER_BYTES
        self.size += size - folded.size
        folded.size = size
        self._wanted -= self._spared.pop(folded.conversation.conversation_id, 0)

    def keep(self, folded: Folded) -> None:
        self[folded.conversation.conversation_id] = folded
        self.count(folded)

    def drop(self, conversation_ids: Iterable[str]) -> None:
        for conversation_id in conversation_ids:
            if folded := self.pop(conversation_id, None):
                self.size -= folded.size
                self._wanted -= self._spared.pop(conversation_id, 0)

    def drop_where(self, unwanted: Callable[[Folded], bool]) -> None:
        self.drop([conversation_id for conversation_id, folded in self.items() if unwanted(folded)])

    def shrink(self, size_max: int, uncommitted: Container[str]) -> None:
        """What is uncommitted was used last, and cannot be remade from the store."""
        while self.size > min(size_max, self._wanted) and (oldest := next(iter(self))) not in uncommitted:
            if self.size <= size_max and self[oldest].conversation.busy:
                if oldest not in self._spared:  # Its agent is about to go on.
                    self._spared[oldest] = self[oldest].size
                    self._wanted += self[oldest].size
                self.move_to_end(oldest)
            else:
                self.drop([oldest])
