"""The rows that a conversation's new events add to each table, and the earlier rows that they outdate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import asdict

from turnfold.schemas.events import Event
from turnfold.streams.history.export.columns import events_in
from turnfold.streams.history.export.folder import TABLE_NAMES
from turnfold.streams.history.export.parquet import TableWriter, rows_about
from turnfold.streams.history.folding import AsOf, Fold, Log, LogGap, Reject, in_sequence
from turnfold.streams.history.sorting import Sorter
from turnfold.tables.changes import Changes
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking
from turnfold.tables.snapshot import snapshot

Row = dict[str, Any]

KEYS = {"turns": "turn_id", "messages": "message_id"}
"""The tables with one current row for each key of a conversation. The others only grow."""


@dataclass
class Written:
    files: list[str] = field(default_factory=list)
    added: dict[str, int] = field(default_factory=dict)
    outdated: dict[str, set[tuple[str, str]]] = field(default_factory=lambda: {name: set() for name in KEYS})
    gaps: list[LogGap] = field(default_factory=list)
    """Conversations that could not be finished. Only an erasure during the run excuses one."""


@dataclass(frozen=True)
class Segment:
    """The files that one job adds to a run."""

    run: Path
    stem: str
    ranking: Ranking
    earlier_events: Sequence[str]
    """The files of `events` that may hold the starts of the job's conversations."""

    def write(
        self, new: Sorter[Event], reject: Reject | None = None, advance: Callable[[int], None] | None = None
    ) -> Written:
        """With no `reject`, the events are from the log and have their seqs."""
        written = Written()
        with ExitStack() as stack:
            earlier = stack.enter_context(Sorter[Event](Event))
            watermarks = self._read_earlier(new, earlier)
            writers = {
                name: stack.enter_context(TableWriter(self.run, name, self.stem)) for name in TABLE_NAMES
            }
            for name in new.conversation_ids():
                watermark = watermarks.get(name, 0)
                batches = new.batches(name) if reject else in_sequence(new.batches(name), watermark)
                try:
                    with Fold(Log(name, chain(earlier.batches(name), batches), reject), self.ranking) as fold:
                        _write_conversation(fold, watermark, writers, written)
                except LogGap as gap:
                    written.gaps.append(gap)
                if advance:
                    advance(writers["events"].rows)
        written.files = [file for writer in writers.values() for file in writer.files]
        written.added = {name: writer.rows for name, writer in writers.items()}
        return written

    def _read_earlier(self, new: Sorter[Event], earlier: Sorter[Event]) -> dict[str, int]:
        """The export holds every event, so the old part of the log is never read again."""
        watermarks: dict[str, int] = {}
        wanted = pa.array(new.conversation_ids() if self.earlier_events else [], pa.string())
        for file in sorted(self.earlier_events):
            for events in map(events_in, rows_about(self.run / file, wanted)):
                earlier.add((event.conversation_id for event in events), events)
                watermarks.update((event.conversation_id, event.seq) for event in events)
        return watermarks


def _write_conversation(
    fold: Fold, watermark: int, writers: dict[str, TableWriter], written: Written
) -> None:
    conversation = fold.conversation
    before = _current_rows(fold.run(AsOf(seq=watermark))) if watermark else {name: {} for name in KEYS}
    changes = Changes()
    for events in fold.steps(changes):
        writers["events"].add(events)
        made = {
            "state_changes": changes.state,
            "conflicts": changes.conflicts,
            "provenance": changes.provenance,
        }
        for name, records in made.items():
            writers[name].add(list(_with_times(records, events)))
        for sink in (*made.values(), changes.transcript, changes.turns):
            sink.clear()  # type: ignore[attr-defined]
    if conversation.watermark == watermark:
        return
    for name, after in _current_rows(conversation).items():
        old = before[name]
        writers[name].add([row for key, row in after.items() if old.get(key) != row])
        written.outdated[name].update(
            (conversation.conversation_id, key) for key, row in old.items() if after.get(key) != row
        )


def _with_times(records: Any, events: Sequence[Event]) -> Iterator[Row]:
    for record in records:
        yield asdict(record) | {"admitted_at": events[record.seq - events[0].seq].admitted_at}


def _current_rows(conversation: Conversation) -> dict[str, dict[str, Row]]:
    shown, named = snapshot(conversation), {"conversation_id": conversation.conversation_id}
    return {
        "turns": {
            turn["turn_id"]: named | turn | {"duration_ms": _duration(turn)} for turn in shown["turns"]
        },
        "messages": {
            row["message_id"]: named | row | {"text": _text(row["parts"])} for row in shown["transcript"]
        },
    }


def _duration(turn: Row) -> int | None:
    started, ended = turn["started_at"], turn["ended_at"]
    return ended - started if started and ended and 0 <= ended - started < 2**63 else None


def _text(parts: Iterable[Row]) -> str | None:
    return "\n".join(part["text"] for part in parts if part["part_type"] == "text" and part["text"]) or None
