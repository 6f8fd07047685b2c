"""Each kind of tampering is found in what a real worker wrote, and nothing else is."""

import threading
from itertools import islice

import pytest
from confluent_kafka import Message
from msgspec.structs import replace

from tests.streams.history.samples import conversation, printed, prompt, reply, story, turnfold
from tests.workloads import events
from turnfold.schemas.codec import CODECS
from turnfold.schemas.control import Erasure
from turnfold.schemas.keys import encode_key
from turnfold.schemas.log import decode_entries
from turnfold.streams.history.verify import comparison, live
from turnfold.streams.history.verify.comparison import TOPICS, compare
from turnfold.streams.history.verify.conversation import Cut
from turnfold.streams.kafka.cluster import FOLDED_TOPICS
from turnfold.streams.kafka.control import read_control, write_control
from turnfold.tables.ranking import Ranking

EVER = 2**62
OLD = Cut(compactable_before={"state": EVER, "conflicts": EVER})


@pytest.fixture(scope="module")
def written(history):
    return {topic: history.records(topic) for topic in TOPICS}


@pytest.fixture
def topics(written):
    """The records of the story alone, to tamper with."""
    return {
        topic: [record for record in records if record.key() == b"c1" or record.key().startswith(b'["c1"')]
        for topic, records in written.items()
    }


def found(topics, cut=None, layout=None):
    return [(each.topic, each.kind) for each in compare(topics, Ranking(), cut=cut, layout=layout)]


def like(record, **changed):
    fields = {name: getattr(record, name)() for name in ("partition", "offset", "key", "value", "timestamp")}
    return Message(**fields | changed)


def with_fields(topic, record, **fields):
    [decoded] = CODECS[topic].decode([record.value()])
    return like(record, value=CODECS[topic].encode([replace(decoded, **fields)])[0])


def compacted(records):
    last = {record.key(): record for record in records}
    return [record for record in records if last[record.key()] is record and record.value() is not None]


def test_what_a_worker_wrote_has_no_difference(history, written, monkeypatch):
    result = turnfold("verify", *history.flags)
    assert result.exit_code == 0, result.output
    assert f"{sum(len(written[topic]) for topic in FOLDED_TOPICS):,} records" in result.stdout
    assert f"{len(written['log']):,} events" in result.stdout
    monkeypatch.setattr(live, "JOB_ENTRIES", 100)
    monkeypatch.setattr(comparison, "HELD_BYTES_MAX", 50_000)
    assert turnfold("verify", "--processes", 1, *history.flags).output == result.output


def test_compaction_is_no_difference_once_it_is_allowed(written):
    topics = {topic: compacted(records) for topic, records in written.items()}
    assert found(topics, OLD) == []
    for topic in "state", "conflicts":
        assert set(found({**written, topic: topics[topic]})) == {(topic, "lost")}


@pytest.mark.parametrize("topic", FOLDED_TOPICS)
@pytest.mark.parametrize("cut", [None, OLD], ids=["young", "old"])
def test_a_lost_last_record_is_found(topics, topic, cut):
    topics[topic].pop()
    assert found(topics, cut) == [(topic, "lost")]


@pytest.mark.parametrize("topic", TOPICS)
def test_a_doubled_record_is_found(topics, topic):
    topics[topic].append(topics[topic][0])
    assert found(topics) == [(topic, "doubled")]


@pytest.mark.parametrize("topic", ["log", "state", "provenance"])
def test_swapped_records_are_found(topics, topic):
    topics[topic][:2] = topics[topic][1::-1]
    assert found(topics) == [(topic, "reordered")]


@pytest.mark.parametrize("topic", ["conflicts", "transcript", "turns", "conversations"])
def test_a_topic_in_reverse_is_reordered(written, topic):
    assert (topic, "reordered") in found({**written, topic: written[topic][::-1]})


@pytest.mark.parametrize("topic", ["transcript", "turns"])
def test_lost_tombstones_are_found(written, topic):
    kept = [record for record in written[topic] if record.value() is not None]
    assert set(found({**written, topic: kept})) == {(topic, "lost")}


@pytest.mark.parametrize("topic", FOLDED_TOPICS)
def test_a_wrong_field_is_named(topics, topic):
    topics[topic][-1] = with_fields(topic, topics[topic][-1], reducer_version="other")
    [difference] = compare(topics, Ranking())
    assert (difference.conversation_id, difference.topic, difference.kind) == ("c1", topic, "wrong")
    assert difference.detail.startswith('reducer_version is "other", and the replay has')
    assert difference.offset == topics[topic][-1].offset()


@pytest.mark.parametrize("topic", FOLDED_TOPICS)
def test_invented_records_are_found(topics, topic):
    last = topics[topic][-1]
    for extra, kind in (
        (with_fields(topic, last, seq=99), "unexpected"),
        (like(last, value=None), "unexpected"),
        (like(last, key=last.key().replace(b"c1", b"c2")), "unexpected"),
        (like(last, value=b"junk"), "unreadable"),
        (like(last, key=b"\xff"), "unreadable"),
    ):
        assert found({**topics, topic: [*topics[topic], extra]}) == [(topic, kind)]


def test_a_record_that_only_claims_to_be_cut_is_wrong(topics):
    topics["turns"][-1] = with_fields("turns", topics["turns"][-1], truncated=True)
    assert found(topics) == [("turns", "wrong")]


def test_a_record_on_another_partition_is_found(topics, history):
    last = topics["turns"][-1]
    topics["turns"][-1] = like(last, partition=1 - last.partition())
    assert found(topics, layout=read_control(history.cluster).layout) == [("turns", "misplaced")]


def test_a_gap_a_lost_end_or_a_damaged_entry_in_the_log_is_found(topics):
    log = topics["log"]
    assert found({**topics, "log": log[:5] + log[6:]}) == [("log", "lost")]
    assert found({**topics, "log": log[:-1]}) == [("conversations", "unexpected")]
    assert found({**topics, "log": [*log[:-1], like(log[-1], value=log[-1].value()[:30])]}) == [
        ("log", "unreadable")
    ]


def test_an_event_that_was_admitted_twice_is_found(topics):
    first = topics["log"][0]
    again = CODECS["log"].encode([replace(decode_entries([first.value()])[0], seq=14)])[0]
    topics["log"].append(like(first, key=encode_key(("c1", 14)), value=again))
    [difference] = compare(topics, Ranking())
    assert (difference.seq, difference.detail) == (14, 'the event "e1" was admitted at seq 1 already')


def test_outputs_may_trail_the_log_beyond_the_cut_but_not_before_it(topics):
    log = topics["log"]
    topics["conflicts"].clear()  # The conflict opens at seq 12.
    assert found(topics, Cut({log[0].partition(): log[11].offset()})) == []
    assert found(topics, Cut({log[0].partition(): log[12].offset()})) == [("conflicts", "lost")]


def test_a_live_cluster_under_traffic_then_tampered_with_then_erased(pipeline):
    pipeline.worker()
    huge = [{"type": "delta", "message_id": "a", "part_id": "p", "text": "x" * 5_000_000}] * 2
    pipeline.send(
        [
            *story(),
            *conversation("cut", *prompt("u", "go"), reply("a", "u"), *huge, reply("a", "u", completed_at=1)),
        ]
    )
    pipeline.settle()
    assert any(record.truncated for record in pipeline.read("transcript"))
    stop, streams = threading.Event(), (events("sessions", 5, 20), events("claims", 6, 20))

    def keep_sending():
        while not stop.wait(0.01):
            pipeline.send(event for stream in streams for event in islice(stream, 10))

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        results = [turnfold("verify", *pipeline.flags) for _ in range(3)]
    finally:
        stop.set()
        sender.join()
    assert [result.exit_code for result in results] == [0] * 3, [result.output for result in results]
    assert results[0].output != results[-1].output, "the log grew meanwhile"

    first = next(record for record in pipeline.records("state") if record.key().startswith(b'["c1"'))
    pipeline.producer.produce(first.topic(), first.value(), first.key(), first.partition())
    pipeline.flush()
    result = turnfold("verify", *pipeline.flags)
    assert result.exit_code == 1
    assert result.stdout.startswith(
        'state: doubled record ["c1","pull_request","acme/app#7"] at seq 1 (partition'
    )
    [difference] = printed(turnfold("verify", "--json", *pipeline.flags), status=1)
    assert (difference["conversation_id"], difference["kind"]) == ("c1", "doubled")

    write_control(pipeline.cluster, Erasure("c1", 0, False))
    assert turnfold("verify", *pipeline.flags).exit_code == 0
