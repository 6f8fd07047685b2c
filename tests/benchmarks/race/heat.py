"""One entrant's run: a backlog, live traffic, a lost disk, and a check of its log."""

import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Message

from tests.benchmarks.race.entrants import Entrant
from tests.benchmarks.race.measures import EVENT_ID, Observer, Stalled, event_id
from turnfold.local.process import Child

LIVE_PER_S = 1000
PROBE_EVENTS = 500
"""A restore counts as done when these are in the log: they reach every partition, and many conversations."""


@dataclass(frozen=True)
class Course:
    folder: Path
    backlog: Path
    backlog_events: int
    later: Path
    limit_s: float


def _ids(file: Path) -> list[bytes]:
    with file.open("rb") as lines:
        return [EVENT_ID.search(line)[0] for line in lines]


def _encoded(entrant: Entrant, course: Course, sent: set[bytes]) -> list[Message]:
    """The later events as the entrant's own producer encodes and partitions them, in the file's order."""
    spare = f"{entrant.prefix}-spare"
    entrant.load(spare, course.later)
    by_id = {event_id(record): record for record in Observer(entrant.brokers, spare).committed("events")}
    return [by_id[each] for each in dict.fromkeys(_ids(course.later)) if each not in sent]


def run(entrant: Entrant, course: Course) -> dict[str, float]:
    """An entrant that cannot drain the backlog within the limit gets only its rates and memory."""
    observer = Observer(entrant.brokers, entrant.prefix, course.limit_s)
    state, log = course.folder / entrant.prefix, course.folder / f"{entrant.prefix}.log"
    command = entrant.worker(state)
    entrant.load(entrant.prefix, course.backlog)
    sent = set(_ids(course.backlog))
    later = _encoded(entrant, course, sent)

    with Child("the worker", command, log) as worker:
        figures, drained = observer.drain(worker, course.backlog_events)
        if not drained:
            return figures
        delays = observer.delays_ms(worker, later[PROBE_EVENTS:], LIVE_PER_S)
        percentiles = statistics.quantiles(delays[len(delays) // 5 :], n=100)
        figures |= {"p50_ms": percentiles[49], "p99_ms": percentiles[98]}

    shutil.rmtree(state)
    observer.await_empty_group()
    with Child("the worker", command, log) as worker:
        started = time.monotonic()
        observer.delays_ms(worker, later[:PROBE_EVENTS], per_s=1e6)
        figures["restore_s"] = time.monotonic() - started

    logged, expected = [*map(event_id, observer.committed("log"))], sent | set(map(event_id, later))
    if len(logged) != len(expected) or set(logged) != expected:
        raise Stalled(f"the log holds {len(logged):,} entries for {len(expected):,} distinct events")
    return figures
