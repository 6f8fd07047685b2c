"""Carries encoded records to `events`, and keeps count of those that do not arrive."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster, describe
from turnfold.streams.kafka.partitioner import conversation_hash

REFRESH_S = 2
"""How often the partition count is asked for."""

_DEFAULTS = {
    "linger.ms": 1,
    "reconnect.backoff.ms": 20,  # The first connection waits half of this.
    "queue.buffering.max.kbytes": 64 * 1024,
    "message.timeout.ms": 120_000,
}

Report = Callable[[KafkaError | None, Message | None], None]
Parcel = tuple[str, bytes | None, Any, Report | None]
"""A record's conversation, value and headers, and who is told its fate."""


class NotDelivered(TurnfoldError):
    """Kafka did not acknowledge. The events may have arrived even so, and sending them again is safe."""


def not_delivered(count: int, error: KafkaError) -> NotDelivered:
    events = "1 event was" if count == 1 else f"{count:,} events were"
    cause = describe(KafkaException(error))
    return NotDelivered(f"{events} not delivered ({cause}); send again, since repeats are dropped")


class Outbox:
    """May be used from any thread. A thread of its own takes Kafka's reports."""

    def __init__(self, cluster: Cluster) -> None:
        self.failed = 0
        """Records that did not arrive, other than those with a report of their own."""
        self._raised = 0
        self._error: KafkaError | None = None
        self._topic = cluster.topic("events")
        self._partitions = self._partitions_seen = cluster.partitions(self._topic)
        self._kafka = cluster.producer(_DEFAULTS, {"on_delivery": self._count})
        self._sending, self._counting = threading.Lock(), threading.Lock()
        self._closed = self._stopped = False
        self._refresh()
        self._reporter = threading.Thread(target=self._take_reports, name="turnfold-producer", daemon=True)
        self._reporter.start()

    def put(self, parcels: Iterable[Parcel]) -> None:
        """Waits while the queue is full."""
        with self._sending:
            if self._closed:
                raise TurnfoldError("the producer is closed; make a new one")
            if (seen := self._partitions_seen) > self._partitions:
                # A conversation's later events must not overtake, on a new partition, those still queued.
                self._kafka.flush()
                self._partitions = seen
            produce, topic, partitions = self._kafka.produce, self._topic, self._partitions
            for conversation_id, value, headers, report in parcels:
                partition = conversation_hash(conversation_id) % partitions
                while True:
                    try:
                        produce(topic, value, conversation_id, partition, report, headers=headers)
                    except BufferError:
                        time.sleep(0.002)
                        continue
                    except KafkaException as failure:
                        (report or self._count)(failure.args[0], None)
                    break

    def flush(self) -> None:
        if not self._closed:
            self._kafka.flush()
        self.raise_new_failures()

    def raise_new_failures(self) -> None:
        if self._error and (failed := self.failed) > self._raised:
            new, self._raised = failed - self._raised, failed
            raise not_delivered(new, self._error)

    def close(self, wait: bool = True) -> None:
        """Without `wait`, whatever is still queued counts as not delivered."""
        with self._sending:
            if self._closed:
                return
            self._closed = True
        try:
            if wait:
                self._kafka.flush()
        finally:
            self._kafka.purge()
            self._kafka.flush()
            self._stopped = True
            self._reporter.join()
            self._kafka.close()
        if self._error:
            raise not_delivered(self.failed, self._error)

    def _count(self, error: KafkaError | None, message: Message | None) -> None:
        if error:
            with self._counting:
                self._error = self._error or error
                self.failed += 1

    def _take_reports(self) -> None:
        refresh_at = time.monotonic() + REFRESH_S
        while not self._stopped:
            with suppress(KafkaException):  # After a fatal error, each record's own report tells of it.
                self._kafka.poll(0.02)
            if time.monotonic() > refresh_at:
                self._refresh()
                refresh_at = time.monotonic() + REFRESH_S

    def _refresh(self) -> None:
        """Asks through the producer itself, so that it knows every partition that it will be given."""
        with suppress(KafkaException):
            found = self._kafka.list_topics(self._topic, timeout=1).topics[self._topic]
            self._partitions_seen = max(self._partitions_seen, len(found.partitions))
