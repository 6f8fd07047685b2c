"""Writes an operator's records outside any transaction, in bounded memory."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException

from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from turnfold.streams.kafka.headers import Headers

ANY_PARTITION = -1


class Record(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes
    partition: int = ANY_PARTITION
    headers: Headers | None = None


def write_records(cluster: Cluster, records: Iterable[Record]) -> int:
    """Returns their number once Kafka has them all. After an error, some may have been written."""
    errors: list[KafkaError] = []
    producer: Any = None
    count = 0
    for count, (topic, value, key, partition, headers) in enumerate(records, 1):
        if count == 1:
            producer = cluster.producer(
                {"queue.buffering.max.kbytes": 64 * 1024},
                {
                    "message.timeout.ms": 3000 * REQUEST_TIMEOUT_S,
                    "delivery.report.only.error": True,
                    "on_delivery": lambda error, _: errors.append(error),
                },
            )
            producer.list_topics(topic, REQUEST_TIMEOUT_S)
        while not errors:
            try:
                producer.produce(topic, value, key, partition, headers=headers)
                break
            except BufferError:
                producer.poll(0.02)
    while count and not errors and producer.flush(0.05):
        continue
    if errors:
        producer.purge()
        raise KafkaException(errors[0])
    return count
