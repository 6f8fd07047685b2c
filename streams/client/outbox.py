"""Carries encoded records to `events`, and keeps count of those that do not arrive."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster, describe, is_denied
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
    advice = "" if is_denied(error) else "; send again, since repeats are dropped"
    return NotDelivered(f"{events} not delivered ({describe(KafkaException(error))}){advice}")


class Outbox:
    """May be used from any thread. A thread of its own takes Kafka's reports."""

    def __init__(self, cluster: Cluster, on_fatal: Callable[[KafkaError], None]) -> None:
        """`on_fatal` is told when Kafka's client gives up, since some reports may then never come."""
        self._cluster, self._on_fatal, self._broken = cluster, on_fatal, False
        self.failed = 0
        """Records that did not arrive, other than those with a report of their own."""
        self._raised = 0
        self._error: KafkaError | None = None
        self._topic = cluster.topic("events")
        self._partitions = self._partitions_seen = cluster.partitions(self._topic)
        self._sending, self._counting = threading.Lock(), threading.Lock()
        self._closed = self._stopped = False
        self._patient = True
        self._connect()
        self._reporter = threading.Thread(target=self._take_reports, name="turnfold-producer", daemon=True)
        self._reporter.start()

    def put(self, parcels: Iterable[Parcel]) -> None:
        """Waits while the queue is full."""
        with self._sending:
            if self._closed:
                raise TurnfoldError("the producer is closed; make a new one")
            if self._broken:
                self._drain()
                self._broken = False
                self._connect()
            if (seen := self._partitions_seen) > self._partitions:
                # A conversation's later events must not overtake, on a new partition, those still queued.
                self._drain()
                self._partitions = seen
            produce, topic, partitions = self._kafka.produce, self._topic, self._partitions
            for conversation_id, value, headers, report in parcels:
                partition = conversation_hash(conversation_id) % partitions
                while True:
                    try:
                        if headers or report:
                            produce(topic, value, conversation_id, partition, report, headers=headers)
                        else:  # Keywords make the call much slower.
                            produce(topic, value, conversation_id, partition)
                    except BufferError:
                        if not self._patient:
                            self._kafka.purge()
                        time.sleep(0.002)
                        continue
                    except KafkaException as failure:
                        (report or self._count)(failure.args[0], None)
                    break

    def flush(self) -> None:
        if not self._closed:
            self._drain()
        self.raise_new_failures()

    def raise_new_failures(self) -> None:
        if self._error and (failed := self.failed) > self._raised:
            new, self._raised = failed - self._raised, failed
            raise not_delivered(new, self._error)

    def stop_waiting(self) -> None:
        """From now on, whatever would have to be waited for counts as not delivered."""
        self._patient = False
        if not self._closed:
            self._kafka.purge()

    def close(self) -> None:
        with self._sending:
            if self._closed:
                return
            self._closed = True
        try:
            if self._patient:
                self._drain()
        finally:
            self._kafka.purge()
            self._drain()
            self._stopped = True
            self._reporter.join()
            self._kafka.close()
        if self._error:
            raise not_delivered(self.failed, self._error)

    def _connect(self) -> None:
        self._kafka = self._cluster.producer(_DEFAULTS, {"on_delivery": self._count})
        self._refresh()

    def _drain(self) -> None:
        # In steps: the other thread may take a fatal error, after which queued records never leave.
        while not self._serve(self._kafka.flush, 0.1) or len(self._kafka):
            if self._broken:
                self._kafka.purge()

    def _serve(self, take_reports: Callable[[float], int], timeout_s: float) -> bool:
        """False if a fatal error came, which is the real cause of the failures around it."""
        try:
            take_reports(timeout_s)
        except (KafkaException, SystemError) as failure:
            # It comes inside a SystemError if a report was being made.
            fatal: BaseException | None = failure
            while fatal and not isinstance(fatal, KafkaException):
                fatal = fatal.__cause__
            error = fatal.args[0] if fatal else KafkaError(KafkaError._FATAL)
            with self._counting:
                self._error, self._broken = error, True
                self.failed = max(self.failed, self._raised + 1)
            self._on_fatal(error)
            return False
        return True

    def _count(self, error: KafkaError | None, message: Message | None) -> None:
        if error:
            with self._counting:
                self._error = self._error or error
                self.failed += 1

    def _take_reports(self) -> None:
        refresh_at = time.monotonic() + REFRESH_S
        while not self._stopped:
            self._serve(self._kafka.poll, 0.02)
            if time.monotonic() > refresh_at:
                self._refresh()
                refresh_at = time.monotonic() + REFRESH_S

    def _refresh(self) -> None:
        """Asks through the producer itself, so that it knows every partition that it will be given."""
        with suppress(KafkaException):
            found = self._kafka.list_topics(self._topic, timeout=1).topics[self._topic]
            self._partitions_seen = max(self._partitions_seen, len(found.partitions))
