"""Writes events to Kafka."""

import atexit
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count, repeat
from operator import attrgetter
from time import perf_counter
from types import TracebackType
from typing import Any, NamedTuple, Self

from confluent_kafka import KafkaError

from turnfold.schemas.events import Event
from turnfold.schemas.outputs import DeadLetter
from turnfold.schemas.rejection import Rejected
from turnfold.streams.client.burst import Burst
from turnfold.streams.client.encoder import Encoder, EventLike
from turnfold.streams.client.outbox import NotDelivered, Outbox, Report, not_delivered
from turnfold.streams.configuration import load_settings
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.headers import FIRST_APPENDED_AT, ORIGIN, past_headers
from turnfold.streams.settings import Settings

BURST_GAP_S = 0.0001
"""An event that follows the last one more closely than this waits for others. Any other leaves at once."""

OnRejected = Callable[[int, Rejected], None]
"""Is told the index of an event that is not sent, and why."""

_conversation_of = attrgetter("conversation_id")


class Placed(NamedTuple):
    """Where Kafka appended an event to `events`."""

    partition: int
    offset: int


Fate = Placed | Rejected | NotDelivered


class Producer:
    """Use it in a `with` block, from any number of threads.

    Sending queues, and waits only while the queue is full. If a queued event does not arrive, the next
    send or `flush` raises NotDelivered before it takes anything, and so does `close`.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        cluster = Cluster(settings or load_settings())
        self._encoder = Encoder(cluster)
        self._submissions: set[_Fates] = set()
        self._outbox = Outbox(cluster, self._fail_submissions)
        self._burst, self._sent_at = Burst(self._send_checked), 0.0
        atexit.register(self.close)

    def send(self, event: EventLike) -> None:
        """Raises Rejected for an event that no worker would admit. Its `admitted_at` is not sent."""
        in_a_burst = perf_counter() - self._sent_at < BURST_GAP_S and not self._outbox.failed
        copy = self._encoder.plain_copy(event) if in_a_burst else None
        if not (copy and self._burst.add(*copy)):
            self._send([event], _raise)
        self._sent_at = perf_counter()

    def send_all(self, events: Iterable[EventLike], on_rejected: OnRejected | None = None) -> int:
        """Faster than `send`. It gathers batches, so a slow source waits for its batch.

        Returns how many were queued. With no `on_rejected`, it stops at the first Rejected and raises it.
        """
        return self._send(events, on_rejected or _raise_with_index)

    def send_history(self, events: Iterable[EventLike], on_rejected: OnRejected | None = None) -> int:
        """Like `send_all`, but each event is admitted as of its own `admitted_at`, which it must have."""
        return self._send(events, on_rejected or _raise_with_index, history=True)

    def submit(self, events: Iterable[EventLike]) -> Future[list[Fate]]:
        """Sends the events, and gives the fate of each, in order. Their failures are told only there."""
        listed = list(events)
        fates = _Fates(len(listed))
        self._submissions.add(fates)
        fates.future.add_done_callback(lambda _: self._submissions.discard(fates))
        self._send(listed, fates.settle, report=fates.report)
        return fates.future

    def redrive(self, letter: DeadLetter) -> None:
        """Sends a dead letter's bytes again, unchecked, with the time at which they first arrived."""
        if letter.truncated:
            raise Rejected("too_large", f"the dead letter was cut; the whole is at {letter.whole_at}")
        self._burst.drain()
        self._outbox.raise_new_failures()
        headers = [(h.name, h.value) for h in letter.headers if h.name not in (FIRST_APPENDED_AT, ORIGIN)]
        past = past_headers(letter.appended_at, (letter.partition, letter.offset))
        self._outbox.put([(letter.conversation_id or "", letter.value, [*headers, *past], None)])

    def flush(self) -> None:
        """Returns once Kafka has acknowledged everything sent so far."""
        self._burst.drain()
        self._outbox.flush()

    def close(self, wait: bool = True) -> None:
        """Flushes, and raises NotDelivered if any event ever failed. Without `wait`, queued ones fail."""
        atexit.unregister(self.close)
        if not wait:
            self._outbox.stop_waiting()
        self._burst.drain(close=True)
        self._outbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            with suppress(NotDelivered):
                self.close(wait=False)
        else:
            self.close(wait=not isinstance(error, NotDelivered))

    def _send(
        self,
        events: Iterable[EventLike],
        on_rejected: OnRejected,
        history: bool = False,
        report: Callable[[int], Report] | None = None,
    ) -> int:
        self._burst.drain()
        index = queued = 0
        for run in self._encoder.runs(events, history):
            if isinstance(run, Rejected):
                on_rejected(index, run)
                index += 1
                continue
            if not report:
                self._outbox.raise_new_failures()
            batch, values = run
            headers = (past_headers(event.admitted_at or 0) for event in batch) if history else repeat(None)
            reports = map(report, count(index)) if report else repeat(None)
            self._outbox.put(zip(map(_conversation_of, batch), values, headers, reports, strict=False))
            index, queued = index + len(batch), queued + len(batch)
        return queued

    def _fail_submissions(self, error: KafkaError) -> None:
        for fates in list(self._submissions):
            fates.fail(error)

    def _send_checked(self, events: list[Event]) -> None:
        self._outbox.put(
            zip(map(_conversation_of, events), self._encoder.values(events), repeat(None), repeat(None))
        )


def _raise(index: int, rejected: Rejected) -> None:
    raise rejected


def _raise_with_index(index: int, rejected: Rejected) -> None:
    raise Rejected(rejected.code, f"the event at index {index}: {rejected}")


class _Fates:
    """Gathers the fates of one submission, which come from several threads."""

    def __init__(self, size: int) -> None:
        self.future: Future[list[Fate]] = Future()
        self.future.set_running_or_notify_cancel()  # A queued event cannot be called back.
        self._size = size
        self._known: dict[int, Fate] = {}
        self._lock = threading.Lock()
        if not size:
            self.future.set_result([])

    def settle(self, index: int, fate: Fate) -> None:
        """An event's first fate stands."""
        with self._lock:
            if index in self._known:
                return
            self._known[index] = fate
            if len(self._known) < self._size:
                return
        self.future.set_result([self._known[index] for index in range(self._size)])

    def fail(self, error: KafkaError) -> None:
        for index in range(self._size):
            self.settle(index, not_delivered(1, error))

    def report(self, index: int) -> Report:
        def settle(error: KafkaError | None, record: Any) -> None:
            self.settle(
                index, not_delivered(1, error) if error else Placed(record.partition(), record.offset())
            )

        return settle
