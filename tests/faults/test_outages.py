"""Brokers that go away."""

import pytest

from tests.faults.fleet import elect_preferred_leaders, in_sync
from tests.faults.proxy import proxied_kafka
from tests.faults.scene import Scene, said
from tests.workers import eventually
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.group import read_owners
from turnfold.streams.settings import Settings

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def kafka():
    """A lone broker that aborts a transaction while it is still starting can leave it hanging for good."""
    with proxied_kafka(abort_interval_ms=10_000) as cluster:
        yield cluster


def test_a_worker_outlives_its_broker_and_keeps_answering_its_probe(scene):
    worker = scene.start()
    scene.flow()
    trap = scene.spring(worker, "offsets_sent", "hang")

    scene.kafka.kill()
    try:
        trap.clear()
        eventually(lambda: worker.get("/readyz") is None)
        assert worker.get("/healthz")
    finally:
        scene.kafka.start()

    scene.assert_exactly_once()


@pytest.mark.parametrize("busy", [False, True])
def test_a_worker_stops_when_asked_although_kafka_is_down(scene, busy):
    worker = scene.start()
    scene.flow()
    trap = scene.spring(worker, "offsets_sent", "hang") if busy else None

    scene.kafka.kill()
    try:
        if trap:
            trap.clear()
        worker.stop(timeout_s=30)  # Kubernetes kills after that long.
    finally:
        scene.kafka.start()

    assert worker.exit_status == 0 and said(worker, "stopped"), worker.output()
    scene.start()
    scene.assert_exactly_once()


def test_clients_follow_a_coordinator_that_moves_between_living_brokers(tmp_path):
    with proxied_kafka(nodes=3) as kafka, Scene(kafka, Settings(kafka.direct_brokers), tmp_path) as scene:
        worker, cluster = scene.start(), scene.cluster
        scene.flow()
        node = cluster.describe_group(cluster.prefix).coordinator.id
        kafka.stop(node)
        scene.flow()
        eventually(lambda: read_owners(cluster))
        kafka.start(node)
        eventually(lambda: in_sync(cluster))

        assert elect_preferred_leaders(cluster)
        eventually(lambda: Cluster(cluster.settings).describe_group(cluster.prefix).coordinator.id == node)

        scene.flow()
        eventually(lambda: read_owners(cluster) == {0: worker.url, 1: worker.url})
        scene.assert_exactly_once()
