"""What an event costs in a conversation of 100,000 events, against one of 1,000.

Each shape writes a conversation of about a given length. Its last thousand events are timed one by one,
with a sink and a summary, as a worker folds them. No ratio should be above 2.
"""

import gc
import random
import sys
from collections import defaultdict
from statistics import fmean
from time import perf_counter_ns

from tests.tables.script import (
    OUTAGE,
    answer,
    asserted,
    delivery,
    delta,
    part,
    prompt,
    removed,
    revert,
    signal,
    step,
    typed,
)
from turnfold.tables.changes import Changes
from turnfold.tables.conversation import Conversation
from turnfold.tables.projection_hash import current_digest
from turnfold.tables.ranking import Ranking

SHORT, LONG = 1_000, 100_000
TIMED_EVENTS = 1_000
ROUNDS = 3
RATIO_MAX = 2
SAMPLES_MIN = 10


def claim(number, subjects, **fields):
    subject = {"type": "issue", "id": str(number * 7919 % subjects)}
    return asserted(f"s{number}", at=number, subject=subject, **fields)


def streamed_step(name, parent, at):
    yield step(name, parent, at)
    yield part(name, "")
    yield from (delta(name, "word ", 5 * index) for index in range(4))
    yield part(name, "word " * 4)
    yield answer(name, parent, finish="tool-calls")


def many_turns(length):
    for n in range(length // 20):
        yield from (delivery(f"u{n}", at=n, text="Go"), prompt(f"u{n}", n), signal("busy", at=n), claim(n, 8))
        yield from streamed_step(f"a{n}", f"u{n}", n)
        yield from (step(f"b{n}", f"u{n}", n, error=OUTAGE), signal("error"), signal("idle", at=n))
        yield from (revert(f"b{n}"), removed(f"b{n}"), answer(f"c{n}", f"u{n}", n))
        yield from (removed(f"a{n}", "p"), signal("idle", at=n))


def one_turn(length):
    yield prompt("u", 0)
    for n in range(length // 9):
        yield from streamed_step(f"a{n}", "u", n)
        yield claim(n, 8)


def parent_chain(length):
    yield prompt("a0", 0)
    for n in range(length - 1):
        yield answer(f"a{n + 1}", f"a{n}", n)


def one_part(length):
    yield step("a", None)
    yield from (delta("a", "word ", 5 * index) for index in range(length - 1))


def many_subjects(length):
    """10,000 subjects when long, and 100 when short, so that both fill a provenance record."""
    subjects = length // 10
    yield from (claim(n, subjects) for n in range(-subjects, 0))
    for n in range((length - subjects) // 5):
        yield from (claim(2 * n, subjects), prompt(f"u{n}", n), step(f"a{n}", f"u{n}", n))
        yield from (claim(2 * n + 1, subjects), answer(f"a{n}", f"u{n}"))


def one_conflict(length):
    for n in range(length // 4):
        yield from (asserted("open", version=1), asserted("closed", version=1))
        yield from (prompt(f"u{n}", n), answer(f"a{n}", f"u{n}", n))


def unanswered_prompts(length):
    yield step("a", None, -1, error=OUTAGE)
    for n in range(length // 4):
        yield from (prompt(f"u{n}", n), delivery(f"q{n}", at=length + n))
        yield from (signal("idle", at=n), signal("stop_requested"))


def shuffled(length):
    """Without reverts: in a random order each would hide half of the rows, and that is work to be done."""
    events = [event for event in many_turns(length) if event["type"] != "revert"]
    random.Random(1).shuffle(events)
    return events


SHAPES = [
    many_turns,
    one_turn,
    parent_chain,
    one_part,
    many_subjects,
    one_conflict,
    unanswered_prompts,
    shuffled,
]


def costs_ns(events):
    """The mean cost of each type among the last events, each taken at its fastest of several rounds."""
    events = [typed(event, number) for number, event in enumerate(events)]
    timed = events[-TIMED_EVENTS:]
    fastest = [sys.maxsize] * len(timed)
    for _ in range(ROUNDS):
        current_digest.cache_clear()  # or the short conversation would find the last round's digests
        conversation = Conversation("c", Ranking())
        for event in events[:-TIMED_EVENTS]:
            conversation.admit(event, Changes())
            conversation.summary()
        for index, event in enumerate(timed):
            changes = Changes()
            start = perf_counter_ns()
            conversation.admit(event, changes)
            conversation.summary()
            fastest[index] = min(fastest[index], perf_counter_ns() - start)
    by_type = defaultdict(list)
    for event, cost in zip(timed, fastest, strict=True):
        by_type[type(event).__name__.lower()].append(cost)
    return {name: fmean(costs) for name, costs in by_type.items() if len(costs) >= SAMPLES_MIN}


def main():
    gc.disable()
    worst = 0
    print(f"{'shape':20}{'event':10}{'short, µs':>12}{'long, µs':>12}{'ratio':>8}")
    for shape in SHAPES:
        short, long = costs_ns(shape(SHORT)), costs_ns(shape(LONG))
        for name in sorted(short.keys() & long.keys()):
            ratio = long[name] / short[name]
            worst = max(worst, ratio)
            print(
                f"{shape.__name__:20}{name:10}{short[name] / 1000:12.2f}{long[name] / 1000:12.2f}{ratio:8.2f}"
            )
    print(f"worst ratio {worst:.2f}; the limit is {RATIO_MAX}")
    return int(worst > RATIO_MAX)


if __name__ == "__main__":
    sys.exit(main())
