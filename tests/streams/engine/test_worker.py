import shutil
import socket
import subprocess
import time
from itertools import cycle, islice

import pytest

from tests.workers import TURNFOLD, eventually
from tests.workloads import events
from turnfold.schemas.codec import CODECS
from turnfold.schemas.json_form import event_from_dict
from turnfold.streams.kafka.group import read_workers
from turnfold.streams.kafka.headers import past_headers
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.tables.changes import Changes
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking


def note(event_id, conversation="c", **fields):
    body = {"type": "claim", "kind": "historical_observation", "authority": "human"}
    return {"conversation_id": conversation, "event_id": event_id, **body, **fields}


def in_order(records):
    return sorted(records, key=lambda record: record.conversation_id)


def test_outputs_equal_a_replay_across_a_restart_a_second_worker_and_a_deleted_folder(pipeline):
    sent = [
        event
        for source in (events("sessions", 7, 20), events("claims", 8, 20))
        for event in islice(source, 4000)
    ]
    parts = [sent[0:1500], sent[1000:3000] + sent[4000:5000], sent[3000:4000], sent[4500:]]

    first = pipeline.worker()
    pipeline.send(parts[0])
    pipeline.settle()
    first.stop()
    assert first.exit_status == 0
    first = pipeline.worker()
    pipeline.send(parts[1])
    pipeline.settle()
    assert first.metric("turnfold_restored_entries_total") == 0
    second = pipeline.worker(name="second")
    eventually(lambda: [len(owned) for _, owned in read_workers(pipeline.cluster)] == [1, 1])
    pipeline.send(parts[2])
    pipeline.settle()
    first.stop()
    second.stop()
    shutil.rmtree(first.state_dir)
    pipeline.worker()
    pipeline.send(parts[3])
    pipeline.settle()

    log, changes, folded = in_order(pipeline.read("log")), Changes(), {}
    distinct = {(event["conversation_id"], event["event_id"]): event_from_dict(event) for event in sent}
    assert [event.event_id for event in log] == [event.event_id for event in in_order(distinct.values())]
    for event in log:
        conversation = folded.setdefault(
            event.conversation_id, Conversation(event.conversation_id, Ranking())
        )
        assert event.seq == conversation.watermark + 1
        conversation.admit(event, changes)
    assert in_order(pipeline.read("state")) == changes.state != []
    assert in_order(pipeline.read("conflicts")) == changes.conflicts
    assert in_order(pipeline.read("provenance")) == changes.provenance != []
    assert {(turn.conversation_id, turn.turn_id): turn for turn in pipeline.read("turns")} == changes.turns
    rows = {
        (r.conversation_id, r.message_id, r.part and r.part.part_id): r for r in pipeline.read("transcript")
    }
    assert rows == changes.transcript
    summaries = {summary.conversation_id: summary for summary in pipeline.read("conversations")}
    assert summaries == {name: conversation.summary() for name, conversation in folded.items()}
    assert pipeline.read("dead-letters") == []


def test_a_history_sent_again_adds_nothing_and_an_id_reused_within_it_is_caught(pipeline):
    sent = list({event["event_id"]: event for event in islice(events("claims", 3, 2), 150)}.values())
    worker = pipeline.worker()
    pipeline.send(sent)
    pipeline.settle()
    worker.stop()

    pipeline.send([*sent[:70], sent[70] | {"text": "changed"}, *reversed(sent[71:])])
    pipeline.worker()
    pipeline.settle()

    assert len(pipeline.read("log")) == len(sent)
    letters = [(letter.code, letter.event_id) for letter in pipeline.read("dead-letters")]
    assert letters == [("id_reused", sent[70]["event_id"])]


def test_a_stray_event_is_forwarded_with_its_first_time_and_a_header_cannot_postdate_one(pipeline):
    home = partition_of("c", 2)
    pipeline.send([note("stray")], partition=1 - home)
    pipeline.send([note("old")], partition=1 - home, headers=past_headers(1000))
    pipeline.send([note("future", admitted_at=5)], headers=past_headers(time.time_ns()))
    appended = {record.partition(): record.timestamp()[1] for record in reversed(pipeline.records("events"))}
    pipeline.worker()
    pipeline.settle()
    assert {event.event_id: event.admitted_at for event in pipeline.read("log")} == {
        "future": appended[home],
        "stray": appended[1 - home],
        "old": 1000,
    }


@pytest.mark.parametrize("stray", [False, True])
def test_a_conversation_keeps_its_order_whatever_keys_its_records_have(pipeline, stray):
    names = [str(number) for number in range(60)]
    values = CODECS["events"].encode([event_from_dict(note(name)) for name in names])
    for value, key in zip(values, cycle(["c", None, "other", "c"])):
        pipeline.produce(value, key, partition=partition_of("c", 2) ^ stray)
    pipeline.flush()
    pipeline.worker()
    pipeline.settle()
    assert [event.event_id for event in pipeline.read("log")] == names


def test_bad_records_go_whole_to_the_dead_letters_and_take_no_seq(pipeline):
    pipeline.worker()
    headers = [("trace", b"7"), *past_headers(1000, (1, 99))]
    pipeline.produce(b"not avro", "c", headers=headers)
    pipeline.produce(None, "c")
    pipeline.send([note("a", authority="github"), note("a"), note("a", text="other"), note("b")])
    pipeline.settle()
    letters = pipeline.read("dead-letters")
    assert [letter.code for letter in letters] == ["undecodable", "undecodable", "invalid", "id_reused"]
    originals = {record.offset(): record.value() for record in pipeline.records("events")}
    assert [letter.value for letter in letters] == [originals[offset] for offset in (0, 1, 2, 4)]
    assert [(header.name, header.value) for header in letters[0].headers] == headers
    assert [(letter.key, letter.offset) for letter in letters] == [(b"c", offset) for offset in (0, 1, 2, 4)]
    assert [(event.seq, event.event_id) for event in pipeline.read("log")] == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("obstacle", ["folder", "port", "topics"])
def test_a_worker_that_cannot_start_says_what_to_do(pipeline, obstacle):
    folder = pipeline.folder / "worker"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        if obstacle == "folder":
            pipeline.worker().ready()
        options, advice = {
            "folder": (["--port", "0"], "pass another --state-dir"),
            "port": (["--port", str(taken.getsockname()[1])], "pass another --port"),
            "topics": (["--port", "0", "--prefix", "absent"], "run `turnfold topics create --prefix absent`"),
        }[obstacle]
        command = [*TURNFOLD, "worker", "--state-dir", folder, *pipeline.flags, *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert advice in line
