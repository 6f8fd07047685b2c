import contextlib
import itertools
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from confluent_kafka.admin import NewPartitions

from tests import workloads
from tests.faults.checker import Findings, check_records, read_all
from tests.faults.traffic import Sent, Traffic, in_background
from tests.interop.java_client import java_producer
from tests.streams.operations.support import claim, drain, run, run_and_kill, verify
from tests.workers import Pipeline, eventually
from turnfold.local.kafka import LocalKafka
from turnfold.schemas.codec import CODECS
from turnfold.schemas.control import GROWTH_PHASES
from turnfold.schemas.json_form import event_from_dict
from turnfold.schemas.log import decode_entries
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.topics import TopicSpec, ensure
from turnfold.streams.operations.growth import grow
from turnfold.streams.operations.waiting import Watcher
from turnfold.streams.settings import Settings

SETTLE_S = 4


@contextlib.contextmanager
def java_traffic(pipeline):
    """Yields the list of what is sent. Leaving the block checks that Kafka acknowledged all of it."""
    sent, stopping = [], threading.Event()

    def flow():
        for event in workloads.events("sessions", 99, 50):
            if stopping.wait(0.005):
                return
            send(event)
            value = CODECS["events"].encode([event_from_dict(event)])[0]
            sent.append(Sent(event["conversation_id"], value, valid=True, acknowledged=True))

    with java_producer(pipeline.settings, "metadata.max.age.ms=500") as send, in_background(flow, stopping):
        eventually(lambda: any(pipeline.cluster.ends(pipeline.cluster.topic("events")).values()))
        yield sent


def assert_exactly_once_and_in_order(pipeline, sent, partitions):
    drain(pipeline)
    findings, records = Findings(), read_all(pipeline.cluster)
    check_records(findings, sent, records, "after the growth")
    assert not findings.counts, findings.examples
    entered = {entry.origin_partition for entry in decode_entries([r.value() for r in records["log"]])}
    assert max(entered) >= partitions // 2, "no producer used a new partition"
    assert read_control(pipeline.cluster).layout.stage == (partitions, 0, 0)
    verify(pipeline)


def grow_through_kills(pipeline, partitions, workers, kill_a_worker_in):
    """The command dies as soon as it has ordered each phase."""
    victims = itertools.cycle(workers)
    for phase in *GROWTH_PHASES, None:
        run_and_kill(pipeline, "order", "topics", "grow", partitions, "--settle", SETTLE_S)
        assert read_control(pipeline.cluster).layout.phase == phase
        if phase in kill_a_worker_in:
            workers[name := next(victims)].kill()
            workers[name] = pipeline.worker(name=name)
    run(pipeline, "topics", "grow", partitions)


def start_workers(pipeline, count):
    workers = {name: pipeline.worker(name=name) for name in "abc"[:count]}
    return {name: worker.ready() for name, worker in workers.items()}


def test_a_count_that_does_not_fit_is_refused_with_those_that_do(settings, tmp_path):
    with Pipeline(settings, tmp_path, partitions=3, shards=12, outputs=1) as pipeline:
        for count in 0, 2, 4, 9, 24:
            assert "use one of 6, 12" in run(pipeline, "topics", "grow", count, status=2)
        assert pipeline.cluster.partitions(pipeline.cluster.topic("events")) == 3


def test_under_traffic_it_survives_its_own_death_in_each_phase(pipeline):
    workers = start_workers(pipeline, 2)

    with Traffic(pipeline.cluster).flowing(500) as traffic:
        grow_through_kills(pipeline, 4, workers, kill_a_worker_in=())

    assert_exactly_once_and_in_order(pipeline, traffic.sent, 4)


def test_a_partition_added_by_hand_does_not_overtake_a_backlog_under_another_hash(pipeline):
    name = next(
        name
        for name in map("c{}".format, range(99))
        if zlib.crc32(name.encode()) % 4 == 2 and partition_of(name, 4) == 3
    )
    events = [claim(name, f"e{n}", kind="historical_observation") for n in range(20_010)]
    topic = pipeline.cluster.topic("events")
    pipeline.cluster.admin.create_partitions([NewPartitions(topic, 4)])[topic].result()
    eventually(lambda: pipeline.cluster.partitions(topic) == 4)
    pipeline.send(events[:20_000], partition=0)
    pipeline.send(events[20_000:], partition=2)
    pipeline.worker()

    run(pipeline, "topics", "grow", 4, "--settle", 0)

    drain(pipeline)
    assert [event.event_id for event in pipeline.read("log")] == [event["event_id"] for event in events]


@pytest.mark.long
@pytest.mark.timeout(600)
def test_from_3_to_6_to_24_with_a_worker_and_the_command_killed_in_each_phase(settings, tmp_path):
    with Pipeline(settings, tmp_path, partitions=3, shards=24) as pipeline:
        workers = start_workers(pipeline, 3)
        with java_traffic(pipeline) as from_java, Traffic(pipeline.cluster, 1, 50).flowing(300) as traffic:
            for partitions in 6, 24:
                grow_through_kills(pipeline, partitions, workers, kill_a_worker_in=(*GROWTH_PHASES, None))

        assert_exactly_once_and_in_order(pipeline, [*traffic.sent, *from_java], 24)


@contextlib.contextmanager
def watching_delays(pipeline):
    """Yields a list of seconds from an event's first append until a reader of the log has it."""
    delays, stopping, topic = [], threading.Event(), pipeline.cluster.topic("log")

    def watch():
        with Reader(pipeline.cluster, topic, pipeline.cluster.ends(topic)) as reader:
            while not stopping.is_set():
                values = [record.value() for _, records in reader.poll(0.05) for record in records]
                delays.extend(time.time() - entry.admitted_at / 1000 for entry in decode_entries(values))

    with in_background(watch, stopping):
        yield delays
        drain(pipeline)


@pytest.mark.long
def test_with_nothing_killed_no_conversation_waits_five_seconds(settings, tmp_path):
    with Pipeline(settings, tmp_path, partitions=3, shards=24) as pipeline:
        start_workers(pipeline, 3)
        with (
            watching_delays(pipeline) as delays,
            java_traffic(pipeline) as from_java,
            Traffic(pipeline.cluster, 1, 50).flowing(2000) as traffic,
        ):
            drain(pipeline)
            del delays[:]  # Those of the producers' own start.
            for partitions in 6, 24:
                run(pipeline, "topics", "grow", partitions, "--settle", SETTLE_S)

        print(f"the longest of {len(delays):,} waits took {max(delays):.2f} s")
        assert max(delays) < 5
        assert_exactly_once_and_in_order(pipeline, [*traffic.sent, *from_java], 24)


@pytest.mark.long
def test_the_command_rides_out_a_broker_restart(tmp_path):
    with LocalKafka() as kafka, Pipeline(Settings(kafka.brokers), tmp_path) as pipeline:
        waits, restart = [], threading.Timer(15, kafka.start)

        class Saboteur(Watcher):
            def step(self, text):
                if text.startswith("hold"):
                    kafka.kill()
                    restart.start()

            def waiting(self, what):
                waits.append(what)

        start_workers(pipeline, 2)
        with Traffic(pipeline.cluster).flowing(200) as traffic:
            grow(pipeline.cluster, 4, SETTLE_S, Saboteur())
        restart.join()

        assert any(what.startswith("Kafka (") for what in waits)
        assert_exactly_once_and_in_order(pipeline, traffic.sent, 4)


@pytest.mark.long
def test_producers_that_rush_to_new_partitions_lose_nothing(settings):
    """With librdkafka's five requests in flight, most rounds of this lose acknowledged records."""

    def rush(cluster, producer):
        topic = cluster.topic("events")
        while len(producer.list_topics(topic, 10).topics[topic].partitions) < 24:
            continue
        for _, partition in itertools.product(range(8), range(24)):
            producer.produce(topic, b"x", partition=partition)
            time.sleep(0.01 if partition == 23 else 0)
        assert producer.flush(60) == 0

    for attempt in range(4):
        cluster = Cluster(replace(settings, prefix=f"{settings.prefix}-{attempt}"))
        ensure(cluster, [TopicSpec(topic := cluster.topic("events"), 1, {})])
        producers = [cluster.producer({"linger.ms": 0, "batch.num.messages": 1}) for _ in range(8)]
        for producer in producers:
            producer.produce(topic, b"x")
            producer.flush()
        growing = cluster.admin.create_partitions([NewPartitions(topic, 24)])
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(rush, [cluster] * 8, producers))
        growing[topic].result()

        assert sum(cluster.ends(topic).values()) == 8 * (1 + 8 * 24)
