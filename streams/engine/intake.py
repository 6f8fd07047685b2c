"""Fetches `events`, each partition from an exact offset."""

from contextlib import suppress

from confluent_kafka import OFFSET_INVALID, KafkaException, TopicPartition

from turnfold.streams.engine.arrived import Arrived
from turnfold.streams.engine.budget import Budget
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.reading import split_runs

# Reaching a conversation's state costs as much as several of its events. So a backlog is taken in large
# bites of one partition, which still leave a quarter of each fetch to the others.
BATCH_RECORDS_MAX = 24_000
PARTITION_FETCH_BYTES_MAX = 3 * 1024 * 1024
STEP_RECORDS = 500


class Intake:
    """A partition is stopped by unassigning it, which unlike pause and seek leaves nothing half done."""

    def __init__(self, cluster: Cluster, budget: Budget) -> None:
        self._topic = cluster.topic("events")
        self._bytes_max = budget.batch
        self._consumer = cluster.consumer(
            {
                "queued.max.messages.kbytes": budget.fetch_queue // 1024,
                "queued.min.messages": BATCH_RECORDS_MAX,
                "max.partition.fetch.bytes": min(budget.fetch_queue // 4, PARTITION_FETCH_BYTES_MAX),
            },
            {"enable.partition.eof": True, "auto.offset.reset": "error"},
        )
        self._known = 0
        self._look_up(10)
        self.fetching: set[int] = set()

    def _look_up(self, timeout_s: float) -> None:
        """Only to connect early, or to fetch a new partition before the next refresh."""
        with suppress(KafkaException):
            self._known = len(
                self._consumer.list_topics(self._topic, timeout_s).topics[self._topic].partitions
            )

    def start(self, partition: int, offset: int) -> None:
        if partition >= self._known:
            self._known = partition + 1
            self._look_up(0.5)
        self._consumer.incremental_assign([TopicPartition(self._topic, partition, offset)])
        self.fetching.add(partition)

    def stop(self, partition: int) -> None:
        if partition in self.fetching:
            self._consumer.incremental_unassign([TopicPartition(self._topic, partition)])
            self.fetching.remove(partition)

    def take(self, timeout_s: float = 0) -> Arrived:
        """It waits only for the first record."""
        arrived = Arrived()
        if timeout_s:
            self._step(arrived, 1, timeout_s)
        while len(arrived) < BATCH_RECORDS_MAX and arrived.size < self._bytes_max:
            if self._step(arrived, STEP_RECORDS, 0) < STEP_RECORDS:
                break
        return arrived

    def _step(self, arrived: Arrived, count: int, timeout_s: float) -> int:
        messages = self._consumer.consume(count, timeout_s)
        for partition, records, next_offset in split_runs(messages):
            if partition in self.fetching:
                arrived.add(partition, records, next_offset)
        return len(messages)

    def end(self, partition: int) -> int | None:
        """The high watermark as of the last fetch."""
        known = self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)
        return known[1] if known and known[1] != OFFSET_INVALID else None

    def close(self) -> None:
        self._consumer.close()
