"""Reads a topic as a member of an application's own consumer group."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, Message, TopicPartition

from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.reading import BATCH_RECORDS, split_runs


class Member:
    """Starts at the group's offsets, or else at the oldest record."""

    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        self._positions: dict[int, int] = {}
        self._topic = topic
        self._assigned: set[int] | None = None
        self._done: dict[int, int] = {}
        self._sent: dict[int, int] = {}
        required = {"group.id": group, "enable.partition.eof": True, "partition.assignment.strategy": "range"}
        defaults = {
            "auto.offset.reset": "earliest",
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 1000,
        }
        self._consumer = cluster.consumer(defaults, required)
        self._consumer.subscribe([topic], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def runs(self, ends: Mapping[int, int] | None) -> Iterator[tuple[int, list[Message]]]:
        """Until its partitions are at `ends`; with none, for ever. Empty runs come while it waits."""
        while ends is None or not self._reached(ends):
            yield 0, []
            self._commit(asynchronous=True)
            messages = self._consumer.consume(BATCH_RECORDS, 0) or self._consumer.consume(1, 0.1)
            for partition, records, position in split_runs(messages):
                yield partition, records
                self._positions[partition] = position
                self.done(partition, position)

    def done(self, partition: int, position: int) -> None:
        """Notes that the application has handled what lies before `position`."""
        if partition in (self._assigned or ()):
            self._done[partition] = position

    def commit(self) -> None:
        self._commit(asynchronous=False)

    def close(self) -> None:
        try:
            self.commit()
        finally:
            self._consumer.close()

    def _reached(self, ends: Mapping[int, int]) -> bool:
        return self._assigned is not None and all(
            self._positions.get(partition, 0) >= ends.get(partition, 0) for partition in self._assigned
        )

    def _commit(self, asynchronous: Any) -> None:
        # A waiting commit repeats those that were not waited for, since they may have failed.
        if self._done and (not asynchronous or self._done != self._sent):
            offsets = [TopicPartition(self._topic, *place) for place in self._done.items()]
            self._consumer.commit(offsets=offsets, asynchronous=asynchronous)
            self._sent = dict(self._done)

    def _on_assign(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        self._assigned = {each.partition for each in partitions}

    def _on_revoke(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        with suppress(KafkaException):  # The next owner then reads some records again.
            self.commit()
        self._assigned = None
        self._done.clear()
        self._positions.clear()
