"""Checks a producer's events as a worker will, and encodes them in batches."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from confluent_kafka import KafkaException
from msgspec import to_builtins
from msgspec.structs import asdict, replace

from turnfold.schemas.codec import EVENTS
from turnfold.schemas.events import Claim, Envelope, Event
from turnfold.schemas.json_form import convert_event, event_from_dict, to_json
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

_STRUCTS = frozenset(EVENTS.structs)
_MISTYPED = (TypeError, ValueError, AttributeError, OverflowError)
"""What a struct causes, sooner or later, if a field holds what its type does not allow."""


class Encoder:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        control = read_control(cluster)
        self._authorities, self._read_at = control.generation.authorities, time.monotonic()
        self._header = Schemas(cluster, control).header("events")

    def runs(self, events: Iterable[EventLike], history: bool) -> Iterator[Run | Rejected]:
        """The events in their order: runs of those that can be sent, and a Rejected for each other."""
        batch: list[Event] = []
        size = 0
        try:
            for given in events:
                try:
                    event, event_size = self._checked(given, history)
                except Rejected as rejected:
                    yield from self._encoded(batch)
                    batch, size = [], 0
                    yield rejected
                    continue
                batch.append(event)
                size += event_size
                if size > BATCH_BYTES:
                    yield from self._encoded(batch)
                    batch, size = [], 0
        except Exception:
            yield from self._encoded(batch)  # A source that fails has still handed these over.
            raise
        yield from self._encoded(batch)

    def _checked(self, given: Any, history: bool) -> tuple[Event, int]:
        """The event and about how many bytes it has."""
        event: Any = convert_event(given) if type(given) not in _STRUCTS else given
        try:
            if type(event) is Claim and event.authority not in self._authorities:
                self._read_authorities()
            validate(event, self._authorities)
            if history and type(event.admitted_at) is not int:
                raise Rejected(
                    "invalid", 'an event of history needs its "admitted_at", in epoch milliseconds'
                )
            return event, len(to_json(event))
        except Rejected:
            raise
        except _MISTYPED:
            return self._checked(event_from_dict(_json_form(event)), history)

    def _encoded(self, batch: list[Event]) -> Iterator[Run | Rejected]:
        if not batch:
            return
        live = [each if each.admitted_at is None else replace(each, admitted_at=None) for each in batch]
        try:
            values = EVENTS.encode(live, self._header)
            if (longest := max(map(len, values))) > EVENT_BYTES_MAX:
                raise too_large(longest)
        except _MISTYPED as error:
            if len(batch) > 1:
                yield from chain.from_iterable(self._encoded([each]) for each in batch)
            elif isinstance(error, Rejected):
                yield error
            else:
                yield from self.runs([_json_form(batch[0])], history=False)
        else:
            yield batch, values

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
