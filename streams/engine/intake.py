"""Fetches `events`, each partition from an exact offset."""

from contextlib import suppress

from confluent_kafka import OFFSET_INVALID, KafkaException, Message, TopicPartition

from turnfold.streams.engine.budget import Budget
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.reading import split_runs

BATCH_RECORDS_MAX = 16_000
"""Reaching a conversation's state costs as much as ten of its events, so a backlog is taken in large bites."""


class Intake:
    """A partition is stopped by unassigning it, which unlike pause and seek leaves nothing half done."""

    def __init__(self, cluster: Cluster, budget: Budget) -> None:
        self._topic = cluster.topic("events")
        self._consumer = cluster.consumer(
            {"queued.max.messages.kbytes": budget.fetch_queue // 1024, "queued.min.messages": 30_000},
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

    def take(self, timeout_s: float = 0) -> tuple[dict[int, list[Message]], dict[int, int]]:
        """The records that have arrived, and each partition's next offset. It waits only for the first."""
        messages = self._consumer.consume(1, timeout_s) if timeout_s else []
        messages += self._consumer.consume(BATCH_RECORDS_MAX, 0)
        records: dict[int, list[Message]] = {}
        offsets = {}
        for partition, run, offset in split_runs(messages):
            if partition in self.fetching:
                offsets[partition] = offset
            if run and partition in self.fetching:
                records.setdefault(partition, []).extend(run)
        return records, offsets

    def end(self, partition: int) -> int | None:
        """The high watermark as of the last fetch."""
        known = self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)
        return known[1] if known and known[1] != OFFSET_INVALID else None

    def close(self) -> None:
        self._consumer.close()
