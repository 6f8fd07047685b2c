"""The query cache, over a log that is a list in memory."""

import asyncio
import threading
from itertools import islice

from tests import workloads
from turnfold.schemas.codec import EVENTS
from turnfold.schemas.control import Generation
from turnfold.schemas.events import DEFAULT_AUTHORITIES
from turnfold.schemas.json_form import event_from_dict
from turnfold.schemas.log import encode_entries
from turnfold.streams.kafka.control import Control
from turnfold.streams.web.folds import LARGE_ENTRIES, Folds
from turnfold.streams.web.log import Log
from turnfold.streams.web.threads import Threads
from turnfold.tables.snapshot import snapshot

LENGTH = LARGE_ENTRIES + 1000


class View:
    """Every conversation has the same log."""

    def __init__(self):
        self.control, self.read = Control(generation=Generation(0, DEFAULT_AUTHORITIES, "")), 0
        distinct = {
            event["event_id"]: event for event in islice(workloads.events("sessions", 1, 1), 2 * LENGTH)
        }
        values = EVENTS.encode([event_from_dict(event) for event in islice(distinct.values(), LENGTH)])
        zeros = [0] * LENGTH
        self.log = encode_entries(["c"] * LENGTH, list(range(1, LENGTH + 1)), zeros, zeros, zeros, values)

    def entries(self, conversation_id, after, until, bytes_max):
        self.read += until - after
        return self.log[after:until]

    def on_commit(self, listener):
        pass


def run(scenario, bytes_max):
    view, threads = View(), Threads()
    try:
        return asyncio.run(scenario(Folds(view, Log(view, threads), threads, bytes_max), view))
    finally:
        threads.close()


def watermark(conversation, _):
    return conversation.watermark


def test_each_entry_is_read_once_and_time_travel_leaves_the_present_folded():
    async def scenario(folds, view):
        for seq, past in (100, False), (50, True), (300, False), (60, True), (300, False):
            assert await folds.read("c", seq, watermark, past=past) == seq
        assert view.read == 300 + 60
        assert await folds.read("c", 10, watermark, past=True) == 10

    run(scenario, 10**8)


def test_the_least_recently_used_make_room():
    async def scenario(folds, view):
        for number in range(100):
            await folds.read("favourite", 200, watermark)
            await folds.read(f"c{number}", 200, watermark)
            assert folds.size <= 2_000_000
        assert view.read == 101 * 200
        await folds.read("c0", 200, watermark)
        assert view.read == 102 * 200

    run(scenario, 2_000_000)


def test_a_conversation_too_large_to_keep_its_events_gives_the_same_snapshot():
    async def scenario(folds, _):
        return await folds.read("c", LENGTH, lambda folded, _: (snapshot(folded), folded.history.released))

    (lean, released), (whole, kept) = run(scenario, 10**6), run(scenario, 10**9)
    assert (released, kept) == (LENGTH, 0)
    assert lean == whole


def test_a_slow_query_holds_up_only_its_own_conversation_even_when_its_client_has_left():
    async def scenario(folds, _):
        started, finish = threading.Event(), threading.Event()
        slow = [
            asyncio.create_task(folds.read(name, LENGTH, lambda *_: (started.set(), finish.wait(60))))
            for name in ("huge", "huger", "hugest")
        ]
        await asyncio.to_thread(started.wait, 60)
        slow[0].cancel()
        behind = asyncio.create_task(folds.read("huge", LENGTH, lambda *_: finish.is_set()))
        assert await folds.read("small", 100, lambda *_: finish.is_set()) is False
        finish.set()
        assert await behind is True
        await asyncio.gather(*slow[1:])

    run(scenario, 10**9)
