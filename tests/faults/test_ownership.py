"""Partitions that change hands while work on them is open."""

import http.client
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from confluent_kafka import TopicPartition

from tests.faults.scene import conversation_on, note, said, watermark_at
from tests.workers import eventually
from turnfold.schemas.control import Generation
from turnfold.streams.engine.budget import Budget
from turnfold.streams.engine.intake import Intake
from turnfold.streams.engine.poll_loop import TRUSTED_FOR_S
from turnfold.streams.kafka.control import read_control, write_control
from turnfold.streams.kafka.group import read_owners, read_progress, read_workers


def two_workers(scene):
    """The owners of partitions 0 and 1."""
    workers = {worker.url: worker for worker in (scene.start(name="a"), scene.start(name="b"))}
    eventually(lambda: all(worker.metric("turnfold_partitions") == 1 for worker in workers.values()))
    owners = eventually(lambda: len(found := read_owners(scene.cluster)) == 2 and found)
    return workers[owners[0]], workers[owners[1]]


def owns_everything(scene, worker):
    return read_workers(scene.cluster) in ([(worker.url, [0, 1])], [(worker.url, [1, 0])])


def test_a_rebalance_in_mid_transaction_aborts_it_and_its_input_is_read_again(scene):
    first = scene.start(name="a")
    scene.flow()
    trap = scene.spring(first, "records_sent", "hang")

    scene.start(name="b").ready()
    trap.clear()

    eventually(lambda: first.metric("turnfold_aborts_total") >= 1)
    scene.assert_exactly_once()


@pytest.mark.parametrize("step", ["records_sent", "offsets_sent"])
def test_a_worker_that_wakes_after_its_replacement_doubles_nothing(scene, step):
    """With its offsets sent it still commits, and the new owner must have waited. Without, it is refused."""
    zombie, heir = two_workers(scene)
    scene.flow()

    scene.spring(zombie, step, "freeze")
    eventually(lambda: owns_everything(scene, heir))
    time.sleep(0.7)  # The heir's chance to start too early.
    os.kill(zombie.pid, signal.SIGCONT)

    eventually(lambda: said(zombie, "dropped this worker"))
    scene.assert_exactly_once()


def test_a_worker_that_wakes_does_not_answer_from_what_it_knew(scene):
    (zombie, heir), name = two_workers(scene), conversation_on(0)
    scene.send([note(name, "first")])
    eventually(lambda: watermark_at(zombie, name) == 1)

    os.kill(zombie.pid, signal.SIGSTOP)
    frozen_at = time.monotonic()
    eventually(lambda: owns_everything(scene, heir))
    scene.send([note(name, "second")])
    eventually(lambda: watermark_at(heir, name) == 2)
    # With the default session, nobody can be replaced any sooner.
    eventually(lambda: time.monotonic() - frozen_at > TRUSTED_FOR_S)
    waiting = http.client.HTTPConnection("127.0.0.1", zombie.port, timeout=60)
    waiting.request("GET", f"/v1/conversations/{name}")
    os.kill(zombie.pid, signal.SIGCONT)

    answer = waiting.getresponse()
    assert answer.status == 503 or json.load(answer)["watermark"] == 2
    waiting.close()


def test_offsets_in_an_open_transaction_are_not_given_out_as_settled(scene):
    cluster = scene.cluster
    group = cluster.consumer(required={"group.id": cluster.prefix})
    producer = cluster.producer(required={"transactional.id": cluster.prefix})
    producer.init_transactions(60)
    producer.begin_transaction()
    offset = TopicPartition(cluster.topic("events"), 0, 7)
    producer.send_offsets_to_transaction([offset], group.consumer_group_metadata())

    assert read_progress(cluster, [0])[0].offset is None
    with ThreadPoolExecutor(1) as pool:
        settled = pool.submit(read_progress, cluster, [0], settled=True)
        assert read_progress(cluster, [1], settled=True)[1].offset is None
        assert not wait([settled], timeout=1).done
        producer.commit_transaction()
        assert settled.result()[0].offset == 7
    group.close()


def test_a_partition_that_is_started_again_gives_nothing_that_was_fetched_before(scene):
    for number in range(30_000):
        scene.produce(b"x" * 200, partition=number % 2)
    scene.flush()
    intake = Intake(scene.cluster, Budget.of(900))
    intake.start(1, 0)
    undisturbed = []

    def take():
        arrived = intake.take(0.05)
        places = list(zip(arrived.partitions, arrived.offsets, strict=True))
        undisturbed.extend(offset for partition, offset in places if partition == 1)
        return [offset for partition, offset in places if partition == 0]

    for start in (0, 9000, 3, 14_999, 500, 500, 12_000, 1):
        intake.start(0, start)
        offsets = eventually(take)
        assert offsets == list(range(start, start + len(offsets)))
        intake.stop(0)
    eventually(lambda: take() or len(undisturbed) >= 15_000)
    intake.close()
    assert undisturbed == list(range(15_000))


def test_a_worker_stands_by_while_other_rules_are_in_force(scene):
    ours = read_control(scene.cluster).generation
    write_control(scene.cluster, Generation(0, ours.authorities, "other-rules"))
    worker = scene.start()
    scene.traffic.send(50)

    eventually(lambda: said(worker, "standing by") and worker.metric("turnfold_standby") == 1)
    assert said(worker, "other-rules") and worker.get("/healthz") and not worker.get("/readyz")
    assert read_workers(scene.cluster) == [] and scene.records("log") == []

    write_control(scene.cluster, ours)
    scene.assert_exactly_once()
