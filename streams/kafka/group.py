"""The workers' consumer group, seen from outside: who owns a partition, and how far it has come."""

from collections.abc import Iterable
from dataclasses import dataclass

from confluent_kafka import KafkaException, TopicPartition
from msgspec import DecodeError, Struct, json

from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, retried

CLIENT_ID_PREFIX = "turnfold@"
"""A worker's client id is this and the address of its HTTP API."""


class Acknowledgement(Struct, frozen=True):
    """The metadata of a committed offset. It shares the offset's transaction, and so its fencing."""

    control: int = 0
    """The position of `control` whose orders the partition has carried out."""
    generation: int | None = None
    """The generation whose outputs are complete up to this offset."""
    warm: bool = False
    """A child of a growth has copied its future shards."""


@dataclass(frozen=True)
class Progress:
    offset: int | None
    """The next offset to admit, or None if none was ever committed."""
    acknowledgement: Acknowledgement


def progress_of(committed: TopicPartition) -> Progress:
    try:
        acknowledgement = json.decode(committed.metadata or "{}", type=Acknowledgement)
    except DecodeError:  # Another tool has set the offset.
        acknowledgement = Acknowledgement()
    return Progress(committed.offset if committed.offset >= 0 else None, acknowledgement)


def read_progress(
    cluster: Cluster, partitions: Iterable[int] | None = None, settled: bool = False
) -> dict[int, Progress]:
    """By partition of `events`. With `settled`, it waits for offsets in an open transaction, or times out."""
    topic = cluster.topic("events")
    numbers = range(cluster.partitions(topic)) if partitions is None else partitions
    asked = [TopicPartition(topic, number) for number in numbers]
    # Not the admin client's call, which crashes the process when a broker answers NOT_COORDINATOR.
    with cluster.offset_reader(settled) as reader:
        found = retried(lambda: reader.committed(asked, REQUEST_TIMEOUT_S)) if asked else []
    for committed in found:
        if committed.error:
            raise KafkaException(committed.error)
    return {committed.partition: progress_of(committed) for committed in found}


def read_workers(cluster: Cluster) -> list[tuple[str, list[int]]]:
    """Each member's address and partitions. During a rebalance the partitions may be missing."""
    group = cluster.describe_group(cluster.prefix)
    return [
        (
            member.client_id.removeprefix(CLIENT_ID_PREFIX),
            [owned.partition for owned in member.assignment.topic_partitions],
        )
        for member in group.members
    ]


def read_owners(cluster: Cluster) -> dict[int, str]:
    """The address of the worker that each partition of `events` is assigned to."""
    return {partition: address for address, partitions in read_workers(cluster) for partition in partitions}
