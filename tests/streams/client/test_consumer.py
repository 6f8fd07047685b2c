import asyncio
from contextlib import suppress
from itertools import islice

import pytest

from turnfold.schemas.codec import CODECS
from turnfold.schemas.control import Erasure, Generation
from turnfold.schemas.events import DEFAULT_AUTHORITIES, Message, Removed, Revert, Subject
from turnfold.schemas.keys import encode_key
from turnfold.schemas.outputs import StateChange
from turnfold.streams import (
    EVENTS,
    LOG,
    STATE,
    TRANSCRIPT,
    AsyncConsumer,
    Consumer,
    GenerationChanged,
    Tombstone,
    TurnfoldError,
    Unreadable,
)
from turnfold.streams.client import consumer as consumer_module
from turnfold.streams.kafka.control import read_control, write_control
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.topics import create_generation


def change(seq, conversation="c"):
    return StateChange(conversation, seq, "v", Subject("pr", "7"), (), ("open",), f"e{seq}", "time")


def write_state(pipeline, changes, producer=None, generation=0):
    producer = producer or pipeline.producer
    for record, value in zip(changes, CODECS["state"].encode(changes), strict=True):
        key, partition = (
            encode_key((record.conversation_id, "pr", "7")),
            partition_of(record.conversation_id, 2),
        )
        producer.produce(pipeline.cluster.topic("state", generation), value, key, partition)
    producer.flush()


def read(topic, pipeline, **options):
    with Consumer(topic, pipeline.settings, **options) as consumer:
        return list(consumer)


def test_a_workers_topics_come_as_typed_records_and_tombstones(pipeline):
    pipeline.worker()
    pipeline.send([Message("c", "e1", "u1", "user"), Revert("other", "e1")])
    pipeline.settle().send([Removed("c", "e2", "u1")])
    pipeline.produce(b"junk", "c")
    pipeline.settle()

    log = read(LOG, pipeline, conversation="c")
    assert [(type(event), event.seq) for event in log] == [(Message, 1), (Removed, 2)]
    assert all(event.admitted_at for event in log)
    row, tombstone = read(TRANSCRIPT, pipeline)
    assert (row.row.role, tombstone) == ("user", Tombstone("c", ("c", "u1", None)))
    assert read("conversations", pipeline, conversation="c")[-1].watermark == 2
    assert [letter.value for letter in read("dead-letters", pipeline)] == [b"junk"]
    assert [each.code for each in read(EVENTS, pipeline) if isinstance(each, Unreadable)] == ["undecodable"]


def test_aborted_records_never_show(pipeline):
    writer = pipeline.cluster.producer(required={"transactional.id": pipeline.settings.prefix})
    writer.init_transactions(60)
    for seq, end in (1, writer.commit_transaction), (2, writer.abort_transaction):
        writer.begin_transaction()
        write_state(pipeline, [change(seq)], writer)
        end(60)

    assert read(STATE, pipeline) == read(STATE, pipeline, group="g") == [change(1)]


def test_one_conversation_is_told_from_those_whose_ids_start_alike(pipeline):
    write_state(pipeline, [change(1, name) for name in ("c", "c1", "c2", 'c"', "c,", "c")])
    assert read(STATE, pipeline, conversation="c") == [change(1), change(1)]


def test_of_an_erased_conversation_only_tombstones_come(pipeline):
    write_state(pipeline, [change(1, "gone"), change(1, "kept")])
    write_control(pipeline.cluster, Erasure("gone", 0, False))
    pipeline.producer.produce(pipeline.cluster.topic("state"), None, b'["gone","pr","7"]')
    pipeline.flush()

    found = sorted(read(STATE, pipeline), key=lambda record: record.conversation_id)
    assert found == [Tombstone("gone", ("gone", "pr", "7")), change(1, "kept")]


def test_a_group_resumes_after_what_it_handled_and_repeats_what_failed(pipeline):
    group = f"{pipeline.settings.prefix}.team"
    write_state(pipeline, [change(seq) for seq in range(1, 6)])
    with Consumer(STATE, pipeline.settings, group=group) as consumer:
        assert [record.seq for record in islice(consumer, 2)] == [1, 2]
    with suppress(ZeroDivisionError), Consumer(STATE, pipeline.settings, group=group) as consumer:
        raise ZeroDivisionError(next(iter(consumer)))

    assert [record.seq for record in read(STATE, pipeline, group=group)] == [3, 4, 5]
    assert read(STATE, pipeline, group=group) == []


def test_a_follower_is_told_of_a_rebuild_and_the_next_reads_the_new_topic(pipeline, monkeypatch):
    monkeypatch.setattr(consumer_module, "CONTROL_FRESH_S", 0)
    with Consumer(STATE, pipeline.settings, follow=True) as consumer:
        write_state(pipeline, [change(1)])
        assert next(consumer.batches()) == [change(1)]
        create_generation(pipeline.cluster, read_control(pipeline.cluster).layout, 1)
        write_state(pipeline, [change(2)], generation=1)
        write_control(pipeline.cluster, Generation(1, DEFAULT_AUTHORITIES, "v2"))
        with pytest.raises(GenerationChanged):
            list(consumer)

    assert read(STATE, pipeline) == [change(2)]
    assert read(STATE, pipeline, generation=0) == [change(1)]


def test_what_cannot_be_read_is_named_and_never_skipped(pipeline):
    pipeline.producer.produce(pipeline.cluster.topic("state"), b"junk", b"key", 1)
    pipeline.flush()
    with Consumer(STATE, pipeline.settings) as consumer:
        for _ in range(2):
            with pytest.raises(TurnfoldError, match=r"offset 0 of .*state partition 1 cannot be read"):
                list(consumer)
    with pytest.raises(TurnfoldError, match='unknown topic "states"; expected one of events, log'):
        Consumer("states", pipeline.settings)
    with pytest.raises(TurnfoldError, match="the workers' own"):
        Consumer(STATE, pipeline.settings, group=pipeline.settings.prefix)


def test_a_cancelled_wait_loses_no_record(pipeline):
    async def main():
        async with AsyncConsumer(STATE, pipeline.settings, follow=True) as consumer:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(consumer.batches()), 0.15)
            write_state(pipeline, [change(1), change(2)])
            return [await anext(aiter(consumer)), await anext(aiter(consumer))]

    assert asyncio.run(main()) == [change(1), change(2)]
