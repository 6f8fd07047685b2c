"""A commit that is cut short at each of its steps."""

import json

import pytest

from tests.faults.checker import Disk
from tests.faults.proxy import PRODUCE
from tests.faults.scene import SHARDS, conversation_on, note, said, watermark_at
from tests.workers import eventually
from turnfold.tables.store import StoreError

ABORTS = "turnfold_aborts_total"


def entries_on_disk(worker):
    return sum(map(len, Disk.of(worker.state_dir, SHARDS).entries.values()))


@pytest.mark.parametrize("step", [pytest.param("records_sent", marks=pytest.mark.long), "offsets_sent"])
def test_a_kill_before_the_commit_leaves_nothing_visible_and_nothing_on_disk(scene, step):
    worker = scene.start()
    committed = len(scene.flow().records("log"))

    scene.spring(worker, step, "kill")
    worker.wait()

    assert scene.visible_entries() == committed
    assert entries_on_disk(worker) <= committed
    scene.start()
    scene.assert_exactly_once()


def test_a_kill_after_the_commit_costs_only_the_logs_tail(scene):
    worker = scene.start()
    scene.flow(3000)
    # Nobody tells the worker to save: it has done so by itself when the kill comes.
    stored = len(scene.records("log"))
    eventually(lambda: saved(worker) == stored, what="the store reaches the disk")

    scene.spring(worker, "committed", "kill")
    worker.wait()
    tail = len(scene.records("log")) - stored
    again = scene.start().ready()

    assert again.metric("turnfold_restored_entries_total") == tail <= 50
    assert not said(again, "rebuilding")
    scene.assert_exactly_once()


def saved(worker):
    try:
        return entries_on_disk(worker)
    except (OSError, StoreError):  # The copy caught RocksDB between two files.
        return None


@pytest.mark.parametrize(
    "fault", ["lost", "unanswered", "late", pytest.param("delayed", marks=pytest.mark.long)]
)
def test_a_commit_that_the_network_spoils_loses_and_doubles_nothing(scene, fault):
    scene.start()
    scene.flow()
    scene.kafka.proxy.delay_s = 6.5  # Past the transaction's timeout.

    with scene.traffic.flowing(200):
        for _ in range(1 if fault == "delayed" else 3):
            scene.kafka.proxy.spoil_commit(fault).result(60)

    scene.assert_exactly_once()


def test_a_fenced_producer_is_replaced(scene):
    worker = scene.start()
    scene.flow()
    identity = json.loads((worker.state_dir / "turnfold.json").read_text())["worker"]

    twin = scene.cluster.producer(required={"transactional.id": f"{scene.cluster.prefix}.worker-{identity}"})
    twin.init_transactions(60)
    scene.flow()

    assert worker.metric(ABORTS) >= 1 and said(worker, "fenced")
    scene.assert_exactly_once()


@pytest.mark.long
def test_a_transaction_that_times_out_is_tried_again(scene):
    worker = scene.start()
    scene.flow()

    with scene.kafka.proxy.holding(PRODUCE):
        scene.traffic.send(50)
        eventually(lambda: worker.metric(ABORTS) >= 1)

    scene.assert_exactly_once()


@pytest.mark.long
@pytest.mark.parametrize("step", ["records_sent", "committed"])
def test_a_call_that_hangs_is_abandoned_and_does_no_harm_when_it_returns(scene, step):
    worker = scene.start()
    scene.flow()

    trap = scene.spring(worker, step, "hang")
    scene.flow()
    assert said(worker, "hung")
    with scene.traffic.flowing(200):
        trap.clear()
        eventually(lambda: len(scene.traffic.sent) > 500)

    scene.assert_exactly_once()


def test_a_query_shows_an_event_only_once_it_is_committed(scene):
    worker, name = scene.start(), conversation_on(0)
    scene.send([note(name, "first")])
    eventually(lambda: watermark_at(worker, name) == 1)

    trap = scene.trap(worker, "offsets_sent", "hang")
    scene.send([note(name, "second")])
    eventually(trap.sprung)

    assert watermark_at(worker, name) == 1
    trap.clear()
    eventually(lambda: watermark_at(worker, name) == 2)
