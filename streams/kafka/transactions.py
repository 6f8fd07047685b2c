"""A transactional producer that commits a whole batch in one call."""

import logging
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaException, Message, TopicPartition

from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Unavailable, flush
from turnfold.streams.kafka.outgoing import Outgoing

TRANSACTION_TIMEOUT_S = 5
"""How long a dead worker's open transaction can hold readers back, before the broker's own sweep."""
SLOW_COMMIT_S = 3
SYSLOG_INFO = 6

Positions = dict[tuple[str, int], int]
Report = Callable[[object, Message], None]


class ConnectionWatch(logging.Logger):
    """Notices that a connection in use was cut or timed out, after which librdkafka sends its requests again.

    Only the client's log tells: a broken connection reaches neither the caller nor `error_cb`.
    """

    _NEVER_UP = re.compile(r"in state (?!UP)")

    def __init__(self) -> None:
        super().__init__("librdkafka")
        self.broken = False

    def handle(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if line.startswith(("FAIL", "REQTMOUT")) and not self._NEVER_UP.search(line):
            self.broken = True


class TransactionalProducer:
    """Every call blocks, at times beyond its timeout, and one thread at a time may make one."""

    def __init__(
        self,
        cluster: Cluster,
        transactional_id: str,
        topics: Iterable[str],
        timeout_s: int = TRANSACTION_TIMEOUT_S,
    ) -> None:
        """Fences any earlier producer with this id, and ends its open transaction."""
        self.timeout_s = timeout_s
        self._connections = ConnectionWatch()
        self._spoiled = self._abandoned = False
        self._written_to: defaultdict[str, set[int]] = defaultdict(set)
        self._first_offsets: list[int | None] = []
        self._producer = cluster.producer(
            {"linger.ms": 50, "retry.backoff.ms": 1, "retry.backoff.max.ms": 250},
            {
                "max.in.flight": 5,  # Safe with `_check_first_records`.
                "transactional.id": transactional_id,
                "transaction.timeout.ms": timeout_s * 1000,
                # The caller bounds a batch, and holds all of it in memory already.
                "queue.buffering.max.messages": 0,
                "queue.buffering.max.kbytes": 2**31 - 1,
                "logger": self._connections,
                "log_level": SYSLOG_INFO,
                "log.connection.close": True,
            },
        )
        # Connected and with its leaders known, it does not wait for librdkafka's once-a-second timers.
        for topic in topics:
            self._producer.list_topics(topic, REQUEST_TIMEOUT_S)
        self._producer.init_transactions(REQUEST_TIMEOUT_S)

    @property
    def reusable(self) -> bool:
        """False once a request may still be on its way to the broker.

        librdkafka keeps one epoch across transactions, so a late EndTxn could end the next one.
        A new producer has a new epoch, which makes the broker refuse it.
        """
        return not (self._spoiled or self._connections.broken)

    def commit(self, batch: Iterable[Outgoing], offsets: list[TopicPartition], group: object) -> Positions:
        """Writes the records and the offsets, all or none. After an error the outcome is unknown."""
        reports: list[Any] = []
        self._spoiled = True
        self._producer.begin_transaction()
        try:
            expected = sum(self._produce(outgoing, reports) for outgoing in batch)
            self._check_first_records()
            self._producer.send_offsets_to_transaction(offsets, group, self.timeout_s)
        except KafkaException as failure:
            if failure.args[0].txn_requires_abort():
                self._end(self._producer.abort_transaction)
            raise
        # Past this check Kafka holds the offsets, so a recovery waits for the outcome.
        if self._abandoned:
            raise Unavailable("the transaction was given up")
        self._end(self._producer.commit_transaction)
        if len(reports) < expected or any(last.error() or last.offset() is None for last in reports):
            raise Unavailable("Kafka did not say where a committed record is")
        reports.sort(key=lambda last: last.offset())
        return {(last.topic(), last.partition()): last.offset() + 1 for last in reports}

    def _watching_first(self, callback: Report | None) -> Report:
        offsets, place = self._first_offsets, len(self._first_offsets)
        offsets.append(None)

        def report(error: object, message: Message) -> None:
            offsets[place] = None if error else message.offset()
            if callback:
                callback(error, message)

        return report

    def _check_first_records(self) -> None:
        """With several batches in flight, the first to a partition can be dropped and reported as delivered.

        See `Cluster.producer`. It then has no offset. Once one has arrived, the broker refuses any gap.
        """
        if self._first_offsets:
            flush(self._producer, self.timeout_s)
            offsets, self._first_offsets = self._first_offsets, []
            if any(offset is None or offset < 0 for offset in offsets):
                raise Unavailable("Kafka may not have taken a producer's first record in a partition")

    def _end(self, end_transaction: Callable[[float], None]) -> None:
        began = time.monotonic()
        end_transaction(self.timeout_s)
        self._producer.poll(0)
        self._spoiled = time.monotonic() - began > SLOW_COMMIT_S

    def abandon(self) -> None:
        """A `commit` that still runs will not go on to commit. Unlike the other calls, it never blocks."""
        self._abandoned = True

    def close(self) -> None:
        """Destroys the client, which waits for its threads. A call that hangs keeps it alive."""
        self._spoiled = True
        self._producer.purge(blocking=False)
        del self._producer

    def _produce(self, outgoing: Outgoing, reports: list[Message]) -> int:
        """Returns how many records will be reported when they are delivered."""
        produce: Callable[..., None] = self._producer.produce
        columns: list[Iterable[Any]] = [
            repeat(outgoing.topic),
            outgoing.values,
            outgoing.keys,
            outgoing.partitions,
        ]
        lasts = _last_indexes(outgoing.partitions) if outgoing.tracked else []
        fresh = set(outgoing.partitions) - self._written_to[outgoing.topic]
        if lasts or fresh or outgoing.headers:
            callbacks: list[Any] = [None] * len(outgoing.values)
            for index in lasts:
                callbacks[index] = lambda _, message: reports.append(message)
            for index in map(outgoing.partitions.index, fresh):
                callbacks[index] = self._watching_first(callbacks[index])
            self._written_to[outgoing.topic] |= fresh
            columns.append(callbacks)
        if outgoing.headers:
            for *record, headers in zip(*columns, outgoing.headers, strict=False):
                produce(*record, headers=headers)
            return len(lasts)
        # Twice as fast as `produce_batch`, which wants a dictionary for each record.
        deque(map(produce, *columns), maxlen=0)
        return len(lasts)


def _last_indexes(partitions: Sequence[int]) -> list[int]:
    return list(dict(zip(partitions, range(len(partitions)), strict=True)).values())
