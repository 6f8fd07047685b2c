"""Checks a producer's events as a worker will, and encodes them in batches."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException
from msgspec import to_builtins
from msgspec.structs import asdict, replace

from turnfold.schemas.codec import EVENTS
from turnfold.schemas.events import Claim, Envelope, Event
from turnfold.schemas.json_form import event_from_dict, to_json
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import EVENT_BYTES_MAX, too_large, validate
from turnfold.streams.kafka.cluster import Cluster, Unavailable
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.schemas import Schemas

BATCH_EVENTS_MAX = 4096
BATCH_BYTES_MAX = 8 * 1024 * 1024
AUTHORITIES_FRESH_S = 5

EventLike = Event | Mapping[str, Any]
"""A struct, or an event's JSON form."""
Encoded = tuple[Event, bytes] | Rejected

_MISTYPED = (TypeError, ValueError, AttributeError, OverflowError)
"""What a struct causes, sooner or later, if a field holds what its type does not allow."""


class Encoder:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        control = read_control(cluster)
        self._authorities, self._read_at = control.generation.authorities, time.monotonic()
        self._header = Schemas(cluster, control).header("events")

    def batches(self, events: Iterable[EventLike], history: bool) -> Iterator[tuple[int, list[Encoded]]]:
        """Each batch with the index of its first event."""
        first = 0
        for batch in self._gathered(events, history):
            yield first, self._encoded(batch)
            first += len(batch)

    def _gathered(self, events: Iterable[EventLike], history: bool) -> Iterator[list[Event | Rejected]]:
        batch: list[Event | Rejected] = []
        size = 0
        try:
            for given in events:
                event, event_size = self._checked(given, history)
                batch.append(event)
                size += event_size
                if len(batch) == BATCH_EVENTS_MAX or size > BATCH_BYTES_MAX:
                    yield batch
                    batch, size = [], 0
        except Exception:
            yield batch  # A source that fails has still handed these over.
            raise
        yield batch

    def _checked(self, given: Any, history: bool) -> tuple[Event | Rejected, int]:
        """The event and about how many bytes it has."""
        try:
            event: Any = given if isinstance(given, Envelope) else event_from_dict(given)
            if type(event) is Claim and event.authority not in self._authorities:
                self._read_authorities()
            validate(event, self._authorities)
            if history and event.admitted_at is None:
                raise Rejected("invalid", 'an event of history needs its "admitted_at"')
            return event, len(to_json(event))
        except Rejected as rejected:
            return rejected, 0
        except _MISTYPED:
            if not isinstance(given, Envelope):
                raise
        return self._checked(_json_form(given), history)

    def _encoded(self, batch: list[Event | Rejected]) -> list[Encoded]:
        try:
            values = iter(self._values(batch))
        except _MISTYPED:
            batch = [
                each if isinstance(each, Rejected) else self._checked(_json_form(each), False)[0]
                for each in batch
            ]
            values = iter(self._values(batch))
        return [
            each
            if isinstance(each, Rejected)
            else (each, value)
            if len(value := next(values)) <= EVENT_BYTES_MAX
            else too_large(len(value))
            for each in batch
        ]

    def _values(self, batch: list[Event | Rejected]) -> list[bytes]:
        events = [
            each if each.admitted_at is None else replace(each, admitted_at=None)
            for each in batch
            if not isinstance(each, Rejected)
        ]
        return EVENTS.encode(events, self._header)

    def _read_authorities(self) -> None:
        """A rebuild may have added the one that is missing."""
        if time.monotonic() - self._read_at > AUTHORITIES_FRESH_S:
            with suppress(Unavailable, KafkaException):
                self._authorities = read_control(self._cluster).generation.authorities
            self._read_at = time.monotonic()


def _json_form(event: Envelope) -> dict[str, Any]:
    """Structs do not check their fields. The JSON reader does, and names the one that is wrong."""
    fields = {"type": event.__struct_config__.tag, **asdict(event)}
    with suppress(TypeError):
        return dict(to_builtins(fields, builtin_types=(bytes,)))
    return fields
