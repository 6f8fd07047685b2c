"""State folders and topics that are not as a worker left them."""

import json
import resource
import shutil
import signal

import psutil
import pytest
from confluent_kafka import TopicPartition

from tests.faults.scene import conversation_on, ended, note, said
from tests.workers import eventually
from turnfold.schemas.codec import CODECS
from turnfold.schemas.json_form import event_from_dict
from turnfold.schemas.keys import encode_key
from turnfold.schemas.log import LOG_FORMAT, encode_entries
from turnfold.streams.kafka.group import read_workers
from turnfold.streams.kafka.topics import create_topics, existing_topics
from turnfold.tables.store import Store

RESTORED = "turnfold_restored_entries_total"


@pytest.fixture
def folder(scene):
    """The state folder of a worker that has done some work and stopped."""
    worker = scene.start()
    scene.flow(1000)
    worker.stop()
    return worker.state_dir


def lose(folder):
    shutil.rmtree(folder)


def garble_the_manifest(folder):
    for manifest in folder.glob("rocksdb/MANIFEST-*"):
        manifest.write_bytes(b"?" * manifest.stat().st_size)


def lose_a_table_file(folder):
    next(folder.glob("rocksdb/*.sst")).unlink()


def give_it_an_unknown_format(folder):
    record = folder / "turnfold.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 999}))


@pytest.mark.parametrize("harm", [lose, garble_the_manifest, lose_a_table_file, give_it_an_unknown_format])
def test_a_folder_that_cannot_be_used_is_rebuilt_from_the_log(scene, folder, harm):
    harm(folder)

    worker = scene.start().ready()

    assert worker.metric(RESTORED) == len(scene.records("log"))
    assert harm is lose or said(worker, "rebuilding the state folder")
    scene.assert_exactly_once()


def test_damage_that_shows_only_on_reading_stops_the_worker_and_the_next_start_rebuilds(scene, folder):
    with next(folder.glob("rocksdb/*.sst")).open("r+b") as table:
        table.seek(100)
        table.write(b"?" * 100)

    worker = scene.start()
    scene.traffic.send(300)

    assert "is damaged" in ended(worker)
    assert said(scene.start().ready(), "rebuilding the state folder")
    scene.assert_exactly_once()


@pytest.mark.long
@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux to limit another process")
def test_a_disk_that_takes_no_more_stops_the_worker_with_the_cause(scene):
    worker = scene.start().ready()
    psutil.Process(worker.pid).rlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    with scene.traffic.flowing(500):
        eventually(lambda: worker.exit_status is not None, 150, "the worker notices")

    assert "make room" in ended(worker)
    scene.start()
    scene.assert_exactly_once()


@pytest.mark.long
def test_a_log_that_ends_before_the_folder_is_waited_for_and_only_then_believed(scene, folder):
    store = Store(folder / "rocksdb", 10**8, 10**8)
    store.append(0, [], store.position(0) + 1000)
    store.close()

    worker = scene.start()

    assert "holds more than the log does" in ended(worker)
    assert said(worker, "still waiting for Kafka")
    assert said(scene.start().ready(), "rebuilding the state folder")
    scene.assert_exactly_once()


def test_a_folder_of_topics_that_were_made_again_is_not_believed(scene, folder):
    for answer in scene.cluster.admin.delete_topics(list(existing_topics(scene.cluster))).values():
        answer.result()
    eventually(lambda: not existing_topics(scene.cluster))
    create_topics(scene.cluster, 2, 2, output_partitions=1)
    del scene.traffic  # The same events again, which the old folder would take for repeats.

    assert said(scene.start().ready(), "made again")
    scene.assert_exactly_once()


def test_a_restore_waits_for_an_open_transaction_and_keeps_its_place_in_the_group(scene):
    first = scene.start()
    scene.flow()
    stray = scene.cluster.producer(required={"transactional.id": scene.cluster.prefix})
    stray.init_transactions(60)
    stray.begin_transaction()
    stray.produce(scene.cluster.topic("log"), b"never committed", b"no key", 0)
    stray.flush()
    scene.flow()  # Committed, but behind the open transaction.
    first.stop()
    lose(first.state_dir)

    second = scene.start()
    eventually(lambda: second.metric("turnfold_partitions") == 1 and second.metric(RESTORED))
    scene.traffic.send(50)
    third = scene.start(name="other")
    eventually(lambda: sum(len(owned) == 1 for _, owned in read_workers(scene.cluster)) == 2)
    # The broker knows an assignment before its worker does.
    eventually(lambda: bool(second.get("/readyz")) != bool(third.get("/readyz")))
    assert second.metric("turnfold_partitions") + third.metric("turnfold_partitions") <= 1

    stray.abort_transaction()
    scene.assert_exactly_once()


def test_a_restore_that_is_killed_is_taken_up_again(scene, folder):
    lose(folder)
    scene.trap(scene.workers[0], "restoring", "kill")

    assert scene.start().wait() == -signal.SIGKILL

    assert scene.start().ready().metric(RESTORED) < len(scene.records("log"))
    scene.assert_exactly_once()


def test_input_that_expired_unread_stops_the_worker_until_an_operator_lets_it_go(scene):
    name = conversation_on(0)
    scene.send([note(name, "expired"), note(name, "kept")])
    for answer in scene.cluster.admin.delete_records(
        [TopicPartition(scene.cluster.topic("events"), 0, 1)]
    ).values():
        answer.result()

    last_words = ended(scene.start())

    assert "offsets 0 to 0 of partition 0" in last_words and "--skip-expired" in last_words
    assert scene.records("log") == []
    worker = scene.start("--skip-expired")
    assert [event.event_id for event in scene.settle().read("log")] == ["kept"]
    assert said(worker, "skipping expired input")


def test_a_log_entry_of_a_newer_format_stops_the_worker_with_the_cause(scene):
    name = conversation_on(0)
    (entry,) = encode_entries(
        [name], [1], [0], [0], [0], CODECS["events"].encode([event_from_dict(note(name, "1"))])
    )
    header = CODECS["log"].header
    newer = (
        header + bytes([2 * (LOG_FORMAT + 1)]) + entry[len(header) + 1 :]
    )  # Avro doubles a positive number.
    scene.producer.produce(scene.cluster.topic("log"), newer, encode_key((name, 1)), 0)
    scene.send([note(name, "2")])

    assert f"format {LOG_FORMAT + 1}" in ended(scene.start())
    assert len(scene.records("log")) == 1 and scene.records("dead-letters") == []
