"""Measurements taken from outside a worker, through Kafka and the operating system alone."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

from turnfold.local.process import Child

# Avro writes text as it is, so this finds the id in any entrant's records.
EVENT_ID = re.compile(rb"evt_[0-9a-f]{26}")
WARM_SHARE = 0.3
SAMPLE_INTERVAL_S = 0.2


class Stalled(Exception):
    """The entrant gave no figure, or a wrong result."""


@dataclass(frozen=True)
class Sample:
    at_s: float
    events: int
    cpu_s: float
    resident_mb: float


def event_id(record: Message) -> bytes:
    return EVENT_ID.search(record.value())[0]


def warm_up(brokers: str) -> None:
    """Lets the broker's JIT see small transactions, so that the first entrant does not pay for it."""
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic("warm-up", 24, 1)])["warm-up"].result()
    producer = Producer(
        {"bootstrap.servers": brokers, "transactional.id": "warm-up", "retry.backoff.ms": 1, "log_level": 0}
    )
    producer.init_transactions()
    producer.list_topics("warm-up")
    for _ in range(1500):
        producer.begin_transaction()
        for partition in range(24):
            producer.produce("warm-up", b"x" * 200, partition=partition)
        producer.commit_transaction()


def _until_end(consumer: Consumer) -> Iterator[Message]:
    unfinished = {assigned.partition for assigned in consumer.assignment()}
    while unfinished:
        for record in consumer.consume(5000, 0.1):
            if not record.error():
                yield record
            elif record.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(record.partition())


class Observer:
    """Watches the topics and the consumer group of one prefix."""

    def __init__(self, brokers: str, prefix: str, limit_s: float = 60) -> None:
        self.prefix, self.limit_s = prefix, limit_s
        self._connection = {"bootstrap.servers": brokers, "log_level": 0}
        self._admin = AdminClient(self._connection)

    def _reader(self, name: str, start: int) -> contextlib.closing[Consumer]:
        consumer = Consumer(
            {
                **self._connection,
                "group.id": "race",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "enable.partition.eof": True,
                "fetch.queue.backoff.ms": 5,
                "fetch.wait.max.ms": 50,
            }
        )
        topic = f"{self.prefix}.{name}"
        partitions = consumer.list_topics(topic).topics[topic].partitions
        consumer.assign([TopicPartition(topic, number, start) for number in partitions])
        return contextlib.closing(consumer)

    def committed(self, name: str) -> Iterator[Message]:
        with self._reader(name, OFFSET_BEGINNING) as consumer:
            yield from _until_end(consumer)

    def _sample(self, worker: Child, group: Consumer, inputs: list[TopicPartition]) -> Sample:
        worker.check()
        offsets = group.committed(inputs, self.limit_s)
        process = psutil.Process(worker.pid)
        family = [process, *process.children(recursive=True)]
        return Sample(
            time.monotonic(),
            sum(max(each.offset, 0) for each in offsets),
            sum(sum(member.cpu_times()[:2]) for member in family),
            sum(member.memory_info().rss for member in family) / 1e6,
        )

    def drain(self, worker: Child, events: int) -> tuple[dict[str, float], bool]:
        """Rates while a backlog drains, after a warm-up that lets a JIT settle; and whether it drained."""
        topic = f"{self.prefix}.events"
        inputs = [TopicPartition(topic, n) for n in self._admin.list_topics(topic).topics[topic].partitions]
        # It never joins the group, and does not wait for offsets in an open transaction.
        group = Consumer({**self._connection, "group.id": self.prefix, "isolation.level": "read_uncommitted"})
        with contextlib.closing(group):
            samples = [self._sample(worker, group, inputs)]
            while samples[-1].events < events and samples[-1].at_s - samples[0].at_s < self.limit_s:
                time.sleep(SAMPLE_INTERVAL_S)
                samples.append(self._sample(worker, group, inputs))
        last = next(each for each in samples if each.events == samples[-1].events)
        first = next(each for each in samples if each.events >= WARM_SHARE * last.events)
        if first is last:
            raise Stalled("too few commits to give a rate; raise --events")
        done = last.events - first.events
        figures = {
            "events_per_s": done / (last.at_s - first.at_s),
            "events_per_cpu_s": done / (last.cpu_s - first.cpu_s),
            "peak_mb": max(each.resident_mb for each in samples),
        }
        return figures, last.events >= events

    def delays_ms(self, worker: Child, records: list[Message], per_s: float) -> list[float]:
        """Sends at a steady rate. A delay runs from when a send was due until the log shows it."""
        seen: dict[bytes, float] = {}
        with self._reader("log", OFFSET_END) as log:
            list(_until_end(log))
            producer = Producer({**self._connection, "linger.ms": 0})
            producer.list_topics(f"{self.prefix}.events")
            start = time.monotonic()
            due = {event_id(record): start + index / per_s for index, record in enumerate(records)}
            sender = threading.Thread(target=self._send, args=(producer, records, due), daemon=True)
            sender.start()
            while len(seen) < len(due) and time.monotonic() - start < self.limit_s:
                if (entry := log.poll(0.1)) is None:
                    worker.check()
                elif not entry.error():
                    seen[event_id(entry)] = time.monotonic()
            sender.join()
        if absent := due.keys() - seen.keys():
            raise Stalled(f"{len(absent)} of {len(due)} events did not reach the log in {self.limit_s} s")
        return [(seen[each] - sent) * 1000 for each, sent in due.items()]

    def _send(self, producer: Producer, records: list[Message], due: dict[bytes, float]) -> None:
        for record in records:
            time.sleep(max(0, due[event_id(record)] - time.monotonic()))
            producer.produce(f"{self.prefix}.events", record.value(), record.key(), record.partition())
        producer.flush()

    def await_empty_group(self) -> None:
        """A restore's time should not include the wait for the killed worker's session to expire."""
        while self._admin.describe_consumer_groups([self.prefix])[self.prefix].result().members:
            time.sleep(0.5)
