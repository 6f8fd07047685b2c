"""What makes a well-typed event invalid, and when two events say the same."""

import json
from collections.abc import Callable, Collection, Iterable
from math import isfinite
from operator import attrgetter
from typing import Any, get_args

from turnfold.schemas.events import Claim, Delta, Envelope, Event, Message, Part, Signal
from turnfold.schemas.rejection import Rejected

EVENT_BYTES_MAX = 8 * 1024 * 1024
ID_BYTES_MAX = 1024

# A character is at most four bytes of UTF-8, so shorter text need not be encoded to be measured.
_SHORT = ID_BYTES_MAX // 4
_SHOWN_CHARACTERS_MAX = 60

_ID_FIELDS = {
    kind: tuple(name for name in kind.__struct_fields__ if name.endswith("_id")) for kind in get_args(Event)
}
_BODY: dict[type, Callable[[Event], Any]] = {
    kind: attrgetter(*(name for name in kind.__struct_fields__ if name not in Envelope.__struct_fields__))
    for kind in get_args(Event)
}


def validate(event: Event, authorities: Collection[str] | None) -> None:
    """Raises Rejected if the event may not be admitted. With no `authorities`, any authority passes."""
    if not (0 < len(event.conversation_id) <= _SHORT and 0 < len(event.event_id) <= _SHORT):
        _check_identity(event)
    if (type(event) is Delta or type(event) is Part) and len(event.message_id) + len(event.part_id) <= _SHORT:
        return
    if type(event) is Claim:
        _check_claim(event, authorities)
        return
    for name in _ID_FIELDS[type(event)][2:]:
        value = getattr(event, name)
        if value and len(value) > _SHORT:
            _check_length(name, value)
    if type(event) is Message:
        if event.cost is not None and not isfinite(event.cost):
            raise Rejected("invalid", f'"cost" is {event.cost}; expected a finite number')
    elif type(event) is Signal and event.signal == "turn_closed" and event.reason is None:
        raise Rejected("invalid", 'a turn_closed signal needs a "reason"')


def same_body(a: Event, b: Event) -> bool:
    """Whether the two have one type and equal type-specific fields."""
    body = _BODY[type(a)]
    return type(a) is type(b) and body(a) == body(b)


def too_large(size: int) -> Rejected:
    return Rejected("too_large", f"the event is {size:,} bytes; the limit is 8 MiB ({EVENT_BYTES_MAX:,})")


def unknown(field: str, value: str, expected: Iterable[str]) -> Rejected:
    return Rejected("invalid", f"unknown {field} {quoted(value)}; expected one of {', '.join(expected)}")


def quoted(value: str) -> str:
    """A producer's value as one short line of ASCII, safe in a log or on a terminal."""
    cut = "..." if len(value) > _SHOWN_CHARACTERS_MAX else ""
    return json.dumps(value[:_SHOWN_CHARACTERS_MAX] + cut)


def _check_identity(event: Event) -> None:
    for name, value in ("conversation_id", event.conversation_id), ("event_id", event.event_id):
        if not value:
            raise Rejected("invalid", f'"{name}" is empty')
        _check_length(name, value)


def _check_claim(claim: Claim, authorities: Collection[str] | None) -> None:
    if authorities is not None and claim.authority not in authorities:
        raise unknown("authority", claim.authority, authorities)
    subject, state = claim.subject, claim.state
    if (subject is None or state is None) and claim.kind != "historical_observation":
        raise Rejected("invalid", f'a {claim.kind} needs a "{"subject" if subject is None else "state"}"')
    if subject is not None and len(subject.type) + len(subject.id) > _SHORT:
        _check_length("subject.type", subject.type)
        _check_length("subject.id", subject.id)
    if state is not None and len(state) > _SHORT:
        _check_length("state", state)
    if claim.attachments:
        for index, attachment in enumerate(claim.attachments):
            _check_length(f"attachments[{index}].id", attachment.id)


def _check_length(field: str, value: str) -> None:
    size = len(value.encode(errors="replace"))
    if size > ID_BYTES_MAX:
        raise Rejected("invalid", f'"{field}" is {size:,} bytes; the limit is 1 KiB: {quoted(value)}')
