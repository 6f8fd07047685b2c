"""Reads a topic's committed records between two offsets, outside any consumer group."""

import time
from collections.abc import Iterator, Mapping
from itertools import groupby
from types import TracebackType
from typing import Any, Self, cast

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from turnfold.streams.kafka.cluster import Cluster, Unavailable

BATCH_RECORDS = 4000
STALL_TIMEOUT_S = 90
"""Longer than an abandoned transaction can hold a reader back."""


def split_runs(messages: list[Message]) -> Iterator[tuple[int, list[Message], int]]:
    """What one `consume` returned, as (partition, records, next offset). An end of partition has no records.

    Transaction markers are never delivered, so only the end-of-partition event tells that they were passed.
    """
    for partition, group in groupby(messages, Message.partition):
        run: list[Any] = list(group)
        if not any(map(Message.error, run)):
            yield cast(int, partition), run, run[-1].offset() + 1
            continue
        placed = [message for message in run if not message.error() or _is_end(message.error())]
        if placed:
            records = [message for message in placed if not message.error()]
            yield cast(int, partition), records, placed[-1].offset() + (not placed[-1].error())


def _is_end(error: KafkaError) -> bool:
    """False for an error that librdkafka recovers from. Raises any other."""
    passing = {
        KafkaError.GROUP_AUTHORIZATION_FAILED,  # A consumer that never subscribes does not need its group.
        KafkaError._TRANSPORT,
        KafkaError._ALL_BROKERS_DOWN,
        KafkaError._TIMED_OUT,
        KafkaError.COORDINATOR_NOT_AVAILABLE,
        KafkaError.NOT_COORDINATOR,
    }
    if error.code() != KafkaError._PARTITION_EOF and error.code() not in passing:
        raise KafkaException(error)
    return error.code() == KafkaError._PARTITION_EOF


class Reader:
    """Use it in a `with` block. A start before the oldest record reads from the oldest."""

    def __init__(self, cluster: Cluster, topic: str, starts: Mapping[int, int], wait_ms: int = 10) -> None:
        """At an end, the broker holds each fetch for `wait_ms`, unless a record comes."""
        self.topic = topic
        self.positions = dict(starts)
        """The next offset of each partition, as of the last run that was yielded."""
        self._consumer = cluster.consumer(
            {"fetch.wait.max.ms": wait_ms}, {"enable.partition.eof": True, "auto.offset.reset": "earliest"}
        )
        self._fetch_from_positions()

    def _fetch_from_positions(self) -> None:
        self._consumer.assign([TopicPartition(self.topic, *place) for place in self.positions.items()])

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    def poll(self, timeout_s: float) -> Iterator[tuple[int, list[Message]]]:
        """What has arrived, waiting only for the first record. Runs may be empty."""
        messages = self._consumer.consume(BATCH_RECORDS, 0) or self._consumer.consume(1, timeout_s)
        try:
            runs = list(split_runs(messages))
        except KafkaException:
            self._fetch_from_positions()  # A caller that goes on must not miss what came with the error.
            raise
        for partition, records, position in runs:
            self.positions[partition] = position
            yield partition, records

    def until(self, ends: Mapping[int, int]) -> Iterator[tuple[int, list[Message]]]:
        """Runs of (partition, records) before `ends`. It waits for open transactions that began before them.

        A reader reads to one set of ends. While it waits it yields empty runs, so that the caller can leave.
        """
        unfinished = {number for number, position in self.positions.items() if position < ends[number]}
        moved_at = time.monotonic()
        while unfinished:
            yield min(unfinished), []
            for partition, records in self.poll(0.05):
                if self.positions[partition] >= (end := ends[partition]):
                    self.positions[partition] = end
                    if partition not in unfinished:
                        continue
                    unfinished.remove(partition)
                    records = [record for record in records if cast(int, record.offset()) < end]
                yield partition, records
                moved_at = time.monotonic()
            if time.monotonic() - moved_at > STALL_TIMEOUT_S:
                raise Unavailable(
                    f"{self.topic} gave nothing for {STALL_TIMEOUT_S} s; "
                    "check the brokers, and look for a hanging transaction"
                )


def read_topic(
    cluster: Cluster, topic: str, partitions: list[int] | None = None
) -> Iterator[tuple[int, list[Message]]]:
    """Runs of everything that the topic holds now."""
    ends = cluster.ends(topic, partitions)
    with Reader(cluster, topic, dict.fromkeys(ends, 0)) as reader:
        yield from (run for run in reader.until(ends) if run[1])
