import asyncio
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from tests.workers import eventually
from turnfold.schemas.control import Generation
from turnfold.schemas.events import Claim, Delta, Message
from turnfold.schemas.outputs import DeadLetter, Header
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import EVENT_BYTES_MAX
from turnfold.streams import AsyncProducer, NotDelivered, Placed, Producer, TurnfoldError
from turnfold.streams.client import encoder, outbox, producer as producer_module
from turnfold.streams.kafka.control import write_control
from turnfold.streams.kafka.headers import read_past
from turnfold.streams.kafka.partitioner import partition_of


def delta(number, conversation="c", text="x", **fields):
    return Delta(conversation, f"e{number}", "m", "p", text, **fields)


def report(authority):
    return Claim("c", "report", "historical_observation", authority)


def ids(pipeline):
    return [event.event_id for event in pipeline.read("events")]


def refuse_records_over_a_kilobyte(pipeline):
    limit = ConfigEntry("max.message.bytes", "1000", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", pipeline.cluster.topic("events"), incremental_configs=[limit])
    pipeline.cluster.admin.incremental_alter_configs([topic])[topic].result()
    with Producer(pipeline.settings) as probe:
        eventually(lambda: isinstance(probe.submit([delta(0, text=NOISE)]).result()[0], NotDelivered))


NOISE = "".join(f"{number**7:x}" for number in range(500))


def test_events_land_on_the_partition_that_the_java_partitioner_picks(pipeline):
    events = [delta(number, f"é{number % 40}") for number in range(200)]
    with Producer(pipeline.settings) as producer:
        producer.send(events[0])
        assert producer.send_all(iter(events[1:])) == 199
    for event in events[:40]:  # librdkafka's own copy of Java's partitioner
        pipeline.produce(b"", event.conversation_id)
    pipeline.flush()

    records = pipeline.records("events")
    assert len({(record.key(), record.partition()) for record in records}) == 40
    sent = [event for event in pipeline.read("events") if not isinstance(event, Rejected)]
    assert sent == sorted(events, key=lambda event: partition_of(event.conversation_id, 2))


def test_only_history_carries_its_own_time(pipeline):
    old = delta(1, admitted_at=1000)
    with Producer(pipeline.settings) as producer:
        producer.send(old)
        producer.send_history([old])
        with pytest.raises(Rejected, match="admitted_at"):
            producer.send_history([delta(2)])

    live, history = pipeline.records("events")
    assert not live.headers()
    assert read_past(history.headers(), 5000, 0, 0)[0] == 1000
    assert pipeline.read("events") == [delta(1), delta(1)]
    assert old.admitted_at == 1000


def test_a_redriven_record_keeps_its_bytes_and_first_time(pipeline):
    headers = (Header("trace", b"7"), Header("turnfold-origin", b"9:9"))
    letter = DeadLetter("c", "e", "v", "invalid", "why", 1, 41, 1000, b"c", b"raw", headers)
    with Producer(pipeline.settings) as producer:
        producer.redrive(letter)

    (record,) = pipeline.records("events")
    assert (record.key(), record.value(), record.headers()[0]) == (b"c", b"raw", ("trace", b"7"))
    assert read_past(record.headers(), 5000, 0, 0) == (1000, 1, 41)


def test_a_bad_event_is_refused_by_name_and_costs_only_itself(pipeline):
    bad = {
        'unknown authority "github"': report("github"),
        'missing field "conversation_id"': {"type": "revert"},
        "the limit is 8 MiB": delta(9, text="x" * (EVENT_BYTES_MAX - 10)),
        '"text" is a number': delta(9, text=5),
        'missing field "message_id"': Delta("c", "e", None, "p", "x"),
        'unknown role "system"': Message("c", "e", "m", "system"),
        "surrogate": delta(9, text="\ud83d"),
        "not text": "hello",
    }
    events = [each for number, event in enumerate(bad.values()) for each in (delta(number), event)]
    rejected = {}
    with Producer(pipeline.settings) as producer:
        assert producer.send_all(events, rejected.__setitem__) == len(bad)
        for index, (cause, event) in enumerate(bad.items()):
            assert cause in rejected[2 * index + 1].reason
            with pytest.raises(Rejected, match=cause):
                producer.send(event)

    assert ids(pipeline) == [f"e{number}" for number in range(len(bad))]


def test_sending_stops_exactly_where_an_event_or_the_source_fails(pipeline):
    def failing():
        yield delta(2)
        raise OSError

    with Producer(pipeline.settings) as producer:
        with pytest.raises(Rejected, match="index 1"):
            producer.send_all([delta(1), report("github"), delta(9)])
        with pytest.raises(OSError):
            producer.send_all(failing())
        producer.send(delta(3, observed_at=datetime.fromtimestamp(2, UTC)))

    assert pipeline.read("events") == [delta(1), delta(2), delta(3, observed_at=2000)]


def test_an_authority_that_a_rebuild_added_is_taken_up(pipeline, monkeypatch):
    monkeypatch.setattr(encoder, "AUTHORITIES_FRESH_S", 0)
    with Producer(pipeline.settings) as producer:
        write_control(pipeline.cluster, Generation(0, ("github",), "v2"))
        producer.send(report("github"))
    assert ids(pipeline) == ["report"]


def test_a_full_queue_slows_the_sender_and_drops_nothing(pipeline):
    with Producer(replace(pipeline.settings, kafka={"queue.buffering.max.messages": "20"})) as producer:
        producer.send_all(map(delta, range(1000)))
    assert ids(pipeline) == [f"e{number}" for number in range(1000)]


def test_a_burst_keeps_its_order_and_verdicts_and_leaves_with_no_flush(pipeline, monkeypatch):
    monkeypatch.setattr(producer_module, "BURST_GAP_S", 60)
    reused = delta(0)
    with Producer(pipeline.settings) as producer:
        for number in range(300):
            reused.event_id = f"e{number}"
            producer.send_all([reused]) if number % 100 == 50 else producer.send(reused)
        for bad in report("github"), delta(9, text=b"x"), delta(9, text="x" * EVENT_BYTES_MAX):
            with pytest.raises(Rejected):
                producer.send(bad)
        producer.send(delta(300, admitted_at=1))
        eventually(lambda: len(ids(pipeline)) == 301)

    assert pipeline.read("events") == list(map(delta, range(301)))
    with pytest.raises(TurnfoldError, match="closed"):
        producer.send(reused)


def test_an_interrupt_does_not_wait_for_kafka(pipeline):
    unhurried = replace(pipeline.settings, kafka={"linger.ms": "60000"})
    with pytest.raises(KeyboardInterrupt), Producer(unhurried) as producer:
        fates = producer.submit([delta(1)])
        raise KeyboardInterrupt
    assert isinstance(fates.result(0)[0], NotDelivered)


def test_submit_tells_each_events_place(pipeline):
    with Producer(pipeline.settings) as producer:
        assert producer.submit([]).result() == []
        first, refused, second = producer.submit([delta(1), report("github"), delta(2)]).result(30)

    assert [first, second] == [Placed(r.partition(), r.offset()) for r in pipeline.records("events")]
    assert refused.code == "invalid"


def test_an_undelivered_event_raises_at_flush_and_again_at_close(pipeline):
    refuse_records_over_a_kilobyte(pipeline)
    producer = Producer(pipeline.settings)
    producer.send(delta(1, text=NOISE))
    with pytest.raises(NotDelivered, match=r"1 event was not delivered .*too large"):
        producer.flush()
    producer.send(delta(2))
    producer.flush()

    with pytest.raises(NotDelivered, match="1 event"):
        producer.close()
    with pytest.raises(TurnfoldError, match="closed"):
        producer.send(delta(3))


def test_a_fatal_error_fails_what_was_under_way_and_the_producer_goes_on(pipeline):
    refuse_records_over_a_kilobyte(pipeline)
    any_failure_is_fatal = {"enable.idempotence": "true", "enable.gapless.guarantee": "true"}
    producer = Producer(replace(pipeline.settings, kafka={**any_failure_is_fatal, "batch.num.messages": "1"}))
    fates = producer.submit([delta(number, text=NOISE) for number in range(20)]).result(30)
    assert {type(fate) for fate in fates} == {NotDelivered}

    eventually(lambda: isinstance(producer.submit([delta(99)]).result(30)[0], Placed))
    with pytest.raises(NotDelivered):
        producer.close()


def test_queued_events_arrive_before_any_go_to_a_new_partition(pipeline, monkeypatch):
    monkeypatch.setattr(outbox, "REFRESH_S", 0.05)
    moved = next(name for name in map(str, range(99)) if partition_of(name, 4) >= 2)
    topic = pipeline.cluster.topic("events")
    with Producer(replace(pipeline.settings, kafka={"linger.ms": "60000"})) as producer:
        sent = [producer.submit([delta(0, moved)])]
        pipeline.cluster.admin.create_partitions([NewPartitions(topic, 4)])[topic].result()
        eventually(lambda: sent.append(producer.submit([delta(len(sent), moved)])) or sent[0].done())
        assert [future.done() for future in sent] == [True] * (len(sent) - 1) + [False]

    assert [future.result()[0].partition for future in sent[-2:]] == [partition_of(moved, n) for n in (2, 4)]


def test_a_script_that_never_closes_its_producer_loses_nothing(pipeline):
    script = f"""
from turnfold.streams import Producer, Revert, Settings
settings = Settings({pipeline.settings.brokers!r}, {pipeline.settings.prefix!r}, {{"linger.ms": "60000"}})
Producer(settings).send(Revert("c", "e1"))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert ids(pipeline) == ["e1"]


def test_missing_topics_are_named(settings):
    with pytest.raises(TurnfoldError, match="turnfold topics create"):
        Producer(settings)


def test_concurrent_tasks_send_in_the_order_of_their_calls(pipeline):
    async def main():
        async with AsyncProducer(pipeline.settings) as producer:
            await asyncio.gather(*(producer.send(delta(number)) for number in range(50)))
            await producer.send_all([delta(50)])
            with pytest.raises(Rejected):
                await producer.send(report("github"))
            return await producer.submit([delta(51)])

    assert asyncio.run(main()) == [Placed(partition_of("c", 2), 51)]
    assert ids(pipeline) == [f"e{number}" for number in range(52)]
