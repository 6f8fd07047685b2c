"""Replays one conversation, and holds its records on each topic against that."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import astuple

from turnfold.schemas.control import Layout
from turnfold.schemas.events import Event
from turnfold.schemas.keys import encode_key
from turnfold.schemas.outputs import Summary
from turnfold.schemas.validation import quoted
from turnfold.streams.history.folding import Fold, Log, RepeatedEvent
from turnfold.streams.history.verify.checks import EveryRecord, LastValues
from turnfold.streams.history.verify.records import Difference, Differs, Seen, lost
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.tables.changes import Changes
from turnfold.tables.ranking import Ranking


@dataclass(frozen=True)
class Cut:
    """Where the reading stopped. The default is for topics at rest, read whole and not yet compacted."""

    due_before: Mapping[int, int] | None = None
    """By shard: the outputs of the log's entries before this offset were all read."""
    compactable_before: Mapping[str, int] = field(default_factory=dict)
    """For `state` and `conflicts`: the time before which an outdated record may be gone."""
    erased: Collection[str] = ()


@dataclass
class Found:
    """One conversation's records on one topic, each readable and in its place."""

    topic: str
    conversation_id: str
    layout: Layout | None
    batches: Iterable[list[Seen[Any]]]
    count: int = 0

    def __iter__(self) -> Iterator[Seen[Any]]:
        partitions = self.layout and (
            self.layout.shards if self.topic == "log" else self.layout.output_partitions
        )
        home = partition_of(self.conversation_id, partitions) if partitions else None
        for batch in self.batches:
            self.count += len(batch)
            for seen in batch:
                if seen.flaw or not self.conversation_id:
                    raise Differs(
                        self.topic, "unreadable", seen, seen.flaw or "its key names no conversation"
                    )
                if home is not None and seen.partition != home:
                    raise Differs(self.topic, "misplaced", seen, f"the conversation's partition is {home}")
                yield seen


class _Entries:
    """The log's events, one to a batch, so that each event's records can be told from the next one's."""

    def __init__(self, found: Found) -> None:
        self._found = found
        self.last: Any = None

    def __iter__(self) -> Iterator[list[Event]]:
        conversation_id = self._found.conversation_id
        entries = iter(self._found)
        for seq, seen in enumerate(entries, 1):
            event, key = seen.record, encode_key((conversation_id, seq))
            if event is None:
                raise Differs("log", "unexpected", seen, "only an erasure writes a tombstone here")
            if event.seq < seq:
                raise Differs("log", "doubled", seen, f"it comes after seq {seq - 1}")
            if event.seq > seq:
                for late in entries:
                    if late.key == key:
                        raise Differs("log", "reordered", late, f"it comes after seq {event.seq}")
                raise lost("log", key, seq, f"the log has a gap, and goes on with seq {event.seq}")
            if seen.key != key or event.conversation_id != conversation_id:
                raise Differs("log", "wrong", seen, "its key and its event disagree")
            self.last = seen
            yield [event]


class _Outputs:
    """The checks of one conversation's six topics."""

    def __init__(self, conversation_id: str, found: Mapping[str, Found], cut: Cut) -> None:
        self._conversation_id, self._cut = conversation_id, cut
        self._every = {name: EveryRecord(name, found[name]) for name in ("state", "conflicts", "provenance")}
        self._last = {
            name: LastValues(name, found[name]) for name in ("transcript", "turns", "conversations")
        }
        self.summarised = self._last["conversations"].seqs

    def _is_due(self, entry: Seen[Any]) -> bool:
        return self._cut.due_before is None or entry.offset < self._cut.due_before[entry.partition]

    def expect(self, changes: Changes, entry: Any) -> None:
        """Takes the records that one entry made out of the sink."""
        is_due = self._is_due(entry)
        for name, check in self._every.items():
            records = getattr(changes, name)
            for record in records:
                about = (record.message_id,) if name == "provenance" else astuple(record.subject)
                is_old = entry.timestamp < self._cut.compactable_before.get(name, 0)
                check.expect(encode_key((self._conversation_id, *about)), record, is_due, is_old)
            records.clear()
        for name in ("transcript", "turns"):
            by_key = getattr(changes, name)
            for key, record in by_key.items():
                self._last[name].expect(encode_key(key), record, entry.record.seq, is_due)
            by_key.clear()

    def expect_summary(self, summary: Summary, entry: Seen[Any]) -> None:
        self._last["conversations"].expect(
            self._conversation_id.encode(), summary, summary.seq, self._is_due(entry)
        )

    def finish(self) -> None:
        for check in self._every.values():
            check.finish()
        for values in self._last.values():
            values.finish()


def first_difference(
    conversation_id: str, found: Mapping[str, Found], ranking: Ranking, cut: Cut
) -> Difference | None:
    entries = _Entries(found["log"])
    try:
        _replay(conversation_id, entries, _Outputs(conversation_id, found, cut), ranking)
    except RepeatedEvent as repeated:
        detail = f"the event {quoted(repeated.event_id)} was admitted at seq {repeated.first_seq} already"
        difference = Differs("log", "doubled", entries.last, detail).difference
    except Differs as differs:
        difference = differs.difference
    else:
        return None
    difference.conversation_id = conversation_id or None
    return difference


def _replay(conversation_id: str, entries: _Entries, outputs: _Outputs, ranking: Ranking) -> None:
    changes = Changes()
    with Fold(Log(conversation_id, entries), ranking) as fold:
        conversation = fold.conversation
        for _ in fold.steps(changes):
            if (
                changes.transcript
                or changes.turns
                or changes.state
                or changes.conflicts
                or changes.provenance
            ):
                outputs.expect(changes, entries.last)
            if conversation.watermark in outputs.summarised:
                outputs.expect_summary(conversation.summary(), entries.last)
        if conversation.watermark and conversation.watermark not in outputs.summarised:
            outputs.expect_summary(conversation.summary(), entries.last)
    outputs.finish()
