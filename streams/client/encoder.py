"""Checks a producer's events as a worker will, and encodes them in batches."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from confluent_kafka import KafkaException
from msgspec import DecodeError, msgpack, to_builtins
from msgspec.structs import asdict, replace

from turnfold.schemas.codec import EVENTS
from turnfold.schemas.events import Claim, Envelope, Event
from turnfold.schemas.json_form import convert_event, event_from_dict
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import EVENT_BYTES_MAX, too_large, validate
from turnfold.streams.kafka.cluster import Cluster, Unavailable
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.schemas import Schemas

BATCH_BYTES = 1024 * 1024
AUTHORITIES_FRESH_S = 5

EventLike = Event | Mapping[str, Any]
"""A struct, or an event's JSON form."""
Run = tuple[list[Event], list[bytes]]
"""Events and their values."""

_HANDFUL = 32
"""How many events are taken from a source between two looks at their size."""
_unpack: Callable[[bytes], Event] = msgpack.Decoder(Event).decode
_STRUCTS = frozenset(EVENTS.structs)
_MISTYPED = (DecodeError, TypeError, ValueError, AttributeError, OverflowError)
"""Rejected, and what a struct causes if a field holds what its type does not allow."""


class Encoder:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        control = read_control(cluster)
        self._authorities, self._read_at = control.generation.authorities, time.monotonic()
        self._header = Schemas(cluster, control).header("events")

    def runs(self, events: Iterable[EventLike], history: bool) -> Iterator[Run | Rejected]:
        """The events in their order: runs of those that can be sent, and a Rejected for each other."""
        batch: list[Any] = []
        source, size = iter(events), 0
        while True:
            before = len(batch)
            try:
                batch += islice(source, _HANDFUL)
            except Exception:
                yield from self._encoded(batch, history)  # A source that fails has still handed these over.
                raise
            size += _size(batch[before:])
            ended = len(batch) < before + _HANDFUL
            if batch and (ended or size > BATCH_BYTES):
                yield from self._encoded(batch, history)
                batch, size = [], 0
            if ended:
                return

    def plain_copy(self, given: Any) -> tuple[Event, int] | None:
        """A copy that is sure to encode, and about its size. None leaves the verdict to `runs`."""
        try:
            event = _unpack(packed := msgpack.encode(given))
            validate(event, self._authorities)
        except (*_MISTYPED, RecursionError):
            return None
        return event, len(packed)

    def values(self, events: list[Event]) -> list[bytes]:
        live = [each if each.admitted_at is None else replace(each, admitted_at=None) for each in events]
        return EVENTS.encode(live, self._header)

    def _encoded(self, batch: list[Any], history: bool) -> Iterator[Run | Rejected]:
        """All at once, or else in parts until the bad events stand alone."""
        try:
            run = self._run(batch, history)
        except _MISTYPED as error:
            if len(batch) == 1:
                yield self._second_try(batch[0], error, history)
                return
            step = max(len(batch) // 16, 1)
            for start in range(0, len(batch), step):
                yield from self._encoded(batch[start : start + step], history)
        else:
            yield run

    def _run(self, batch: list[Any], history: bool) -> Run:
        events = [each if type(each) in _STRUCTS else convert_event(each) for each in batch]
        for event in events:
            if type(event) is Claim and event.authority not in self._authorities:
                self._read_authorities()
            validate(event, self._authorities)
        if history and not all(type(event.admitted_at) is int for event in events):
            raise Rejected("invalid", 'an event of history needs its "admitted_at", in epoch milliseconds')
        values = self.values(events)
        if (longest := max(map(len, values), default=0)) > EVENT_BYTES_MAX:
            raise too_large(longest)
        return events, values

    def _second_try(self, given: Any, error: Exception, history: bool) -> Run | Rejected:
        """Structs do not check their fields. The JSON reader does: it names a wrong one, or converts it."""
        if isinstance(error, Rejected):
            return error
        try:
            return self._run([event_from_dict(_json_form(given))], history)
        except Rejected as rejected:
            return rejected

    def _read_authorities(self) -> None:
        """A rebuild may have added the one that is missing."""
        if time.monotonic() - self._read_at > AUTHORITIES_FRESH_S:
            with suppress(Unavailable, KafkaException):
                self._authorities = read_control(self._cluster).generation.authorities
            self._read_at = time.monotonic()


def _size(events: list[Any]) -> int:
    """About how many bytes they have. Those that cannot be measured count as a whole batch."""
    try:
        return len(msgpack.encode(events))
    except (*_MISTYPED, RecursionError):
        return BATCH_BYTES + 1


def _json_form(event: Any) -> Any:
    if not isinstance(event, Envelope):
        return event
    fields = {"type": event.__struct_config__.tag, **asdict(event)}
    with suppress(TypeError):
        return to_builtins(fields, builtin_types=(bytes,))
    return fields
