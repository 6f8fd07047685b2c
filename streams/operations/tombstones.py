"""Writes tombstones outside any transaction, in bounded memory."""

from collections.abc import Iterable
from itertools import chain

from confluent_kafka import KafkaError, KafkaException

from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, flush

FLUSH_EVERY = 10_000

Place = tuple[str, int, bytes]
"""A topic, a partition and a key."""


def write_tombstones(cluster: Cluster, places: Iterable[Place]) -> int:
    """Returns their number once Kafka has them all. After an error, some may have been written."""
    remaining = iter(places)
    if (first := next(remaining, None)) is None:
        return 0
    errors: list[KafkaError] = []
    producer = cluster.producer(
        required={
            "message.timeout.ms": 3000 * REQUEST_TIMEOUT_S,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: errors.append(error),
        }
    )
    producer.list_topics(first[0], REQUEST_TIMEOUT_S)

    def deliver() -> None:
        flush(producer)
        if errors:
            raise KafkaException(errors[0])

    for count, (topic, partition, key) in enumerate(chain([first], remaining), 1):
        producer.produce(topic, None, key, partition)
        if count % FLUSH_EVERY == 0:
            deliver()
    deliver()
    return count
