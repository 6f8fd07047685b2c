"""One conversation's bad events, or its size, never stop another's. Nor does a slow broker grow a worker."""

import asyncio
import itertools
import random
import threading

import psutil
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from tests.faults.proxy import END_TXN
from tests.faults.scene import conversation_on, note
from tests.faults.traffic import in_background
from tests.workers import eventually
from turnfold.schemas.codec import CODECS
from turnfold.schemas.json_form import event_from_dict
from turnfold.schemas.validation import EVENT_BYTES_MAX
from turnfold.streams.engine.budget import MB, MEMORY_MB_MIN
from turnfold.streams.engine.opener import INLINE_WAKE_ENTRIES_MAX

FAULTY_RULES = "--app", "tests.faults.faulty_rules"


def asserted(conversation_id, event_id, state):
    subject = {"type": "pull_request", "id": "7"}
    return note(conversation_id, event_id, kind="current_state_assertion", subject=subject, state=state)


def of_message(kind, event_id, **fields):
    return {"conversation_id": "big", "event_id": event_id, "type": kind, "message_id": "m", **fields}


def noise(size):
    """Text that lz4 cannot shrink."""
    return random.Random(size).randbytes(size // 2 + 1).hex()[:size]


def at_the_limit(event):
    def with_text(size):
        typed = event_from_dict(event)
        typed.text = noise(size)
        return typed

    size = EVENT_BYTES_MAX - 1000
    return with_text(size + EVENT_BYTES_MAX - len(CODECS["events"].encode([with_text(size)])[0]))


def test_an_event_of_8_mib_reaches_the_outputs_or_the_dead_letters_whole(scene):
    scene.start()
    part = at_the_limit(of_message("part", "part", part_id="p", part_type="text"))
    refused = at_the_limit(note("big", "refused", authority="nobody"))

    scene.send([of_message("message", "row", role="user")], partition=0)
    scene.send([part], partition=0)  # Whichever partition owns it, one of the two is a stray.
    scene.send([part, refused], partition=1)
    scene.settle()

    assert [event.event_id for event in scene.read("log")].count("part") == 1
    (shown,) = (record for record in scene.read("transcript") if record.part)
    assert shown.part.text == part.text and not shown.truncated
    (letter,) = scene.read("dead-letters")
    assert letter.value == CODECS["events"].encode([refused])[0] and len(letter.value) == EVENT_BYTES_MAX


def test_a_part_that_has_grown_past_the_limit_is_cut_and_its_conversation_goes_on(scene):
    scene.start()
    deltas = [of_message("delta", f"d{number}", part_id="p", text=noise(4_000_000)) for number in range(3)]

    scene.send([of_message("message", "row", role="assistant"), *deltas])
    scene.send([of_message("message", "end", role="assistant", completed_at=1), note("big", "after")])

    (shown,) = (record for record in scene.settle().read("transcript") if record.part)
    assert shown.truncated and "turnfold replay" in shown.whole_at
    assert len(shown.part.text) > EVENT_BYTES_MAX and (3 * noise(4_000_000)).startswith(shown.part.text)
    assert scene.read("conversations")[-1].watermark == 6


def test_an_event_on_which_a_rule_raises_leaves_no_trace_but_its_dead_letter(scene):
    scene.start(*FAULTY_RULES)

    scene.send([asserted("c", "1", "open"), asserted("c", "bug", "closed"), asserted("c", "2", "merged")])
    scene.send([asserted("other", "1", "open")])
    scene.settle()

    changes = [
        (each.seq, each.before, each.after) for each in scene.read("state") if each.conversation_id == "c"
    ]
    assert changes == [(1, (), ("open",)), (2, ("open",), ("merged",))]
    assert [(letter.event_id, letter.code) for letter in scene.read("dead-letters")] == [
        ("bug", "rule_failed")
    ]
    assert len(scene.records("log")) == 3


def test_a_conversation_on_which_a_rule_keeps_raising_does_not_stop_its_neighbours(scene):
    scene.start(*FAULTY_RULES).ready()
    numbers, stopping, name = itertools.count(), threading.Event(), conversation_on(0)

    def keep_failing():
        while not stopping.wait(0.005):
            scene.send([note(name, f"bug-{next(numbers)}")])

    scene.send([note(name, f"bug-{next(numbers)}") for _ in range(1000)])
    with in_background(keep_failing, stopping):
        scene.send([note("neighbour", "1"), note(name, "sound")], partition=0)
        eventually(lambda: len(scene.records("log")) == 2, 30, "a commit while the failures go on")

    assert len(scene.settle().records("dead-letters")) == next(numbers)


def test_a_flood_of_dead_letters_raises_its_metric_and_stops_no_other_producer(scene):
    worker, name = scene.start(), conversation_on(0)
    for number in range(100):
        for junk in 100 * [None, b"", b"junk"]:
            scene.produce(junk, "flooder", partition=0)
        scene.send([note(name, str(number))])

    assert [event.event_id for event in scene.settle().read("log")] == list(map(str, range(100)))
    assert len(scene.records("dead-letters")) == 30_000
    eventually(lambda: worker.metric('turnfold_events_total{fate="dead_lettered"}') == 30_000)


def test_a_long_conversation_wakes_while_the_other_partition_goes_on(scene):
    worker, long_one, other = scene.start(), conversation_on(0), conversation_on(1)
    length = INLINE_WAKE_ENTRIES_MAX + 1
    scene.send(note(long_one, str(number)) for number in range(length))
    scene.settle()
    worker.stop()
    trap = scene.trap(worker, "waking", "hang")
    scene.start()

    scene.send([note(long_one, "0"), note(long_one, "new")])
    eventually(trap.sprung)
    scene.send([note(other, "meanwhile")])
    eventually(lambda: scene.admitted_up_to(1) == 1)

    assert scene.admitted_up_to(0) == length
    trap.clear()
    assert [(event.seq, event.event_id) for event in scene.settle().read("log")[-2:]] == [
        (length + 1, "new"),
        (1, "meanwhile"),
    ]


@pytest.mark.long
@pytest.mark.parametrize("backlog", ["large events", "empty records"])
def test_a_stalled_broker_does_not_grow_the_worker(scene, backlog):
    worker = scene.start(f"--memory-mb={MEMORY_MB_MIN}").ready()
    process, text, sizes = psutil.Process(worker.pid), noise(20_000), []

    def has_given_up_twice():
        sizes.append(process.memory_info().rss)
        return worker.metric("turnfold_aborts_total") >= 2

    with scene.kafka.proxy.holding(END_TXN):
        for block in range(30):
            if backlog == "large events":
                scene.send(note(f"c{number}", str(block), text=text) for number in range(1000))
            else:
                for number in range(50_000):
                    scene.produce(None, partition=number % 2)
                scene.flush()
            has_given_up_twice()
        eventually(has_given_up_twice)

    assert max(sizes) < MEMORY_MB_MIN * MB
    eventually(lambda: scene.admitted_up_to(0) and scene.admitted_up_to(1))


class NotUtf8(str):
    def encode(self, *_):
        return b"\xff\xfe"


def test_a_header_whose_name_is_not_text_stops_nothing(scene, monkeypatch):
    """Brokers let one through. librdkafka's Python client cannot send one, but aiokafka can be made to."""
    for module in "producer", "message_accumulator":
        monkeypatch.setattr(
            f"aiokafka.producer.{module}.DefaultRecordBatchBuilder", _DefaultRecordBatchBuilderPy
        )
    sound = CODECS["events"].encode([event_from_dict(note(conversation_on(0), "1"))])[0]

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=scene.settings.brokers) as producer:
            for value in b"junk", sound:
                headers = [("first", b"1"), (NotUtf8("ab"), b"2")]
                await producer.send_and_wait(
                    scene.cluster.topic("events"), value, partition=0, headers=headers
                )

    asyncio.run(send())
    scene.start()

    assert [event.event_id for event in scene.settle().read("log")] == ["1"]
    assert [letter.value for letter in scene.read("dead-letters")] == [b"junk"]
