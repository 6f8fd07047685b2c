"""Folds one conversation's log, a batch at a time, with few of its events in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from msgspec import msgpack

from turnfold.schemas.events import Event
from turnfold.schemas.json_form import parse_time
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import quoted
from turnfold.streams.errors import TurnfoldError
from turnfold.tables.changes import Changes
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking

if TYPE_CHECKING:
    from turnfold.tables.store import Store

HELD_BYTES_MAX = 48 * 1024 * 1024
"""Of one conversation's events, as they would be written."""
UNMEASURED_BATCHES = 8
"""Most conversations end within these, and are spared the measuring."""
OVERFLOW_MEMORY_BYTES = 64 * 1024 * 1024
EPOCH_MS_MIN = 10**12
"""No seq is this large, and every time since 2001 is."""
EPOCH_SECONDS = range(10**9, 2**31 - 1)
"""From 2001 to 2038. As a seq, such a time would give the present."""


Reject = Callable[[Event, Rejected], None]


class LogGap(TurnfoldError):
    """A conversation's entries do not count up by one."""

    def __init__(self, conversation_id: str, expected: int, found: int) -> None:
        super().__init__(conversation_id, expected, found)
        self.conversation_id = conversation_id

    def __str__(self) -> str:
        conversation_id, expected, found = self.args
        return (
            f"the log of {quoted(conversation_id)} has seq {found} where {expected} is due; "
            "the log must never expire or be truncated, so restore it from a copy"
        )


class RepeatedEvent(TurnfoldError):
    """A log that was already sequenced holds one event id twice."""

    def __init__(self, conversation_id: str, event_id: str, seq: int, first_seq: int | None) -> None:
        super().__init__(conversation_id, event_id, seq, first_seq)
        self.event_id, self.first_seq = event_id, first_seq

    def __str__(self) -> str:
        conversation_id, event_id, seq, first_seq = self.args
        return (
            f"the log of {quoted(conversation_id)} holds the event {quoted(event_id)} at seq {first_seq} "
            f"and again at seq {seq}; keep producers off the log, and restore it from a copy"
        )


@dataclass(frozen=True)
class AsOf:
    """Where to stop: after a `seq`, or before the first event that was admitted after a time."""

    seq: int | None = None
    time: int | None = None

    @classmethod
    def of(cls, point: int | str | datetime) -> Self:
        """Raises ValueError for a time that is malformed or has no zone."""
        text = point.isoformat() if isinstance(point, datetime) else str(point).strip()
        if text.isdecimal() and int(text) in EPOCH_SECONDS:
            raise ValueError(f"{text} looks like epoch seconds; give milliseconds, or ISO 8601")
        if text.isdecimal():
            return cls(seq=int(text)) if int(text) < EPOCH_MS_MIN else cls(time=int(text))
        if text.removeprefix("-").isdecimal():
            raise ValueError(f"{text} is not a seq; they count from 1")
        return cls(time=parse_time(text))

    def excludes(self, event: Event, conversation: Conversation) -> bool:
        if self.seq is not None and conversation.watermark >= self.seq:
            return True
        # A repeat is not admitted, so its time ends nothing. An event with no time takes an earlier one's.
        admitted_at = event.observed_at if event.admitted_at is None else event.admitted_at
        return (
            self.time is not None
            and (conversation.admitted_at if admitted_at is None else admitted_at) > self.time
            and conversation.seq_of(event.event_id) is None
        )


@dataclass
class Log:
    """One conversation's events, which can be read once."""

    conversation_id: str
    batches: Iterable[Sequence[Event]]
    reject: Reject | None = None
    """Takes an event that reuses an id. Without it the events are already sequenced, and may not repeat."""


def in_sequence(batches: Iterable[list[Event]], after: int = 0) -> Iterator[list[Event]]:
    """Passes on a conversation's logged events. Raises LogGap."""
    for events in batches:
        for seq, event in enumerate(events, after + 1):
            if event.seq != seq:
                raise LogGap(event.conversation_id, seq, event.seq)
        after += len(events)
        yield events


class Fold:
    """A conversation on its way through its log. Read `.conversation` inside the `with` block.

    For the records after a position: `run(AsOf(seq=position))`, then empty a sink at each of `steps(sink)`.
    """

    def __init__(self, log: Log, ranking: Ranking) -> None:
        self._overflow = _Overflow()
        self.conversation = Conversation(log.conversation_id, ranking, self._overflow.read)
        self._batches, self._reject = filter(None, log.batches), log.reject
        self._rest: Sequence[Event] = ()
        self._batch_count = self._held_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        if self._overflow.opened:
            self._overflow.opened.__exit__(*failure)

    def run(self, as_of: AsOf | None = None) -> Conversation:
        """Goes on to that point, or to the end, and builds no records."""
        for _ in self.steps(as_of=as_of):
            pass
        return self.conversation

    def steps(self, changes: Changes | None = None, as_of: AsOf | None = None) -> Iterator[list[Event]]:
        """Goes on a batch at a time, and yields the events that each admitted."""
        history = self.conversation.history
        while batch := self._rest or next(self._batches, ()):
            self._rest = ()
            self._make_room(batch)
            held = len(history.recent)
            self._admit(batch if as_of is None else self._until(batch, as_of), changes)
            yield history.recent[held:]
            if self._rest:
                return

    def _make_room(self, batch: Sequence[Event]) -> None:
        self._batch_count += 1
        if self._batch_count > UNMEASURED_BATCHES:
            self._held_bytes += len(_encode(batch))
        if self._held_bytes > HELD_BYTES_MAX:
            history = self.conversation.history
            self._overflow.write(history.released, history.recent)
            self.conversation.release(self.conversation.watermark)
            self._held_bytes = 0

    def _until(self, batch: Sequence[Event], as_of: AsOf) -> Iterator[Event]:
        for index, event in enumerate(batch):
            if as_of.excludes(event, self.conversation):
                self._rest = batch[index:]
                return
            yield event

    def _admit(self, events: Iterable[Event], changes: Changes | None) -> None:
        admit, reject = self.conversation.admit, self._reject
        for event in events:
            try:
                if admit(event, changes) or reject:
                    continue
            except Rejected as rejected:
                if reject:
                    reject(event, rejected)
                    continue
            first_seq = self.conversation.seq_of(event.event_id)
            raise RepeatedEvent(event.conversation_id, event.event_id, event.seq, first_seq)


class _Overflow:
    """The older events of a huge conversation, in a store that is opened when there are any."""

    def __init__(self) -> None:
        self._store: Store | None = None
        self.opened: ExitStack | None = None

    def write(self, after: int, events: list[Event]) -> None:
        if self._store is None:
            from turnfold.streams.history.scratch import temporary_store

            self.opened = ExitStack()
            self._store = self.opened.enter_context(temporary_store(OVERFLOW_MEMORY_BYTES))
        self._store.append(0, [("", after, list(map(_encode, events)))], 0)
        self._store.write_oldest()

    def read(self, seqs: Sequence[int]) -> list[Event]:
        assert self._store, "only what was written is released"
        return list(map(_decode, self._store.pick(0, "", seqs)))


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Event).decode
