"""The JSON form of events and output records."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, get_args

import msgspec
from msgspec import Struct

from turnfold.schemas.events import Event
from turnfold.schemas.mismatch import event_mismatch
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import EVENT_BYTES_MAX, quoted, too_large

TIME_FIELDS = ("observed_at", "occurred_at", "admitted_at", "created_at", "completed_at")

JSON_BYTES_MAX = 6 * EVENT_BYTES_MAX
"""The longest text that can hold an event within the limit: an escape spends six bytes on one."""

_NAME_CHARACTERS_MAX = 40
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)

_STRUCT_BY_TYPE = {struct.__struct_config__.tag: struct for struct in get_args(Event)}
_MISMATCHED = (msgspec.ValidationError, UnicodeEncodeError, LookupError, TypeError)

_decode_clean = msgspec.json.Decoder(Event).decode
_encode = msgspec.json.Encoder().encode


def event_from_json(line: bytes) -> Event:
    """Raises Rejected for what is no well-typed event. `validate` has the remaining checks."""
    if len(line) <= EVENT_BYTES_MAX:
        try:
            event: Event = _decode_clean(line)
        except (msgspec.DecodeError, ValueError, RecursionError):
            pass
        else:
            event.seq = 0
            return event
    elif len(line) > JSON_BYTES_MAX:
        raise too_large(len(line))
    return event_from_dict(_parse(line))


def event_from_dict(obj: Any) -> Event:
    """Like `event_from_json`, for JSON that is already parsed. A time may also be a datetime."""
    event = convert_event(obj)
    _check_text(event)
    return event


def convert_event(obj: Any) -> Event:
    """`event_from_dict` without its checks of size and surrogates, for a caller that encodes next."""
    try:
        event = _convert(obj)
    except _MISMATCHED:
        event = _convert_leniently(obj)
    event.seq = 0
    return event


def parse_time(text: str) -> int:
    """Epoch milliseconds of ISO 8601 text with an offset. Raises Rejected, a ValueError."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise Rejected(
            "invalid", f"{quoted(text)} is not a time; expected ISO 8601, such as 2026-01-31T14:02:00Z"
        ) from None
    if moment.tzinfo is None:
        raise Rejected("invalid", f"{quoted(text)} has no time zone; add Z or an offset such as +02:00")
    return (moment - _EPOCH) // _MILLISECOND


def to_json(record: Struct) -> bytes:
    """One line, without its newline. An event leaves out its absent fields; bytes become base64."""
    return _encode(record)


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except RecursionError:
        raise Rejected("undecodable", "the JSON is nested too deeply") from None
    except (msgspec.DecodeError, ValueError) as error:
        detail = str(error).removeprefix("JSON is malformed: ")
        raise Rejected("undecodable", f"not valid JSON: {detail}") from None


def _convert(obj: Any) -> Event:
    # Given the union itself, msgspec would analyse it anew in each call, at ten times the cost.
    event: Event = msgspec.convert(obj, _STRUCT_BY_TYPE[obj["type"]])
    return event


def _convert_leniently(obj: Any) -> Event:
    """Reads unknown fields, times that are written as text, and whole numbers that are written as 12.0."""
    if not isinstance(obj, Mapping):
        raise event_mismatch(obj)
    fields = {name: _whole(value) for name, value in obj.items() if name != "seq" and isinstance(name, str)}
    fields = _without_unknown(fields)
    for name in TIME_FIELDS:
        value = fields.get(name)
        if isinstance(value, str | datetime):
            try:
                fields[name] = parse_time(value if isinstance(value, str) else value.isoformat())
            except Rejected as error:
                raise Rejected("invalid", f'"{name}": {error}') from None
    try:
        return _convert(fields)
    except _MISMATCHED:
        raise event_mismatch(fields) from None


def _without_unknown(fields: dict[str, Any]) -> dict[str, Any]:
    """Refuses one that is an absent field misspelt, since leaving that out could change which claim wins."""
    tag = fields.get("type")
    if not isinstance(tag, str) or tag not in _STRUCT_BY_TYPE:
        raise event_mismatch(fields)
    known = _fields_by_letters(tag)
    for name in fields.keys() - known.values():
        meant = known.get(_letters(name))
        if meant and meant not in fields:
            raise Rejected("invalid", f'unknown field {quoted(name)}; expected "{meant}"')
        del fields[name]
    return fields


@cache
def _fields_by_letters(tag: str) -> dict[str, str]:
    return {_letters(name): name for name in {"type", *_STRUCT_BY_TYPE[tag].__struct_fields__} - {"seq"}}


def _letters(name: str) -> str:
    """Alike for observed_at, observedAt and obsevred_at."""
    return "".join(sorted(filter(str.isalnum, name[:_NAME_CHARACTERS_MAX].lower())))


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _check_text(event: Event) -> None:
    try:
        written = len(_encode(event))
    except UnicodeEncodeError:
        raise event_mismatch(msgspec.to_builtins(event)) from None
    if written > EVENT_BYTES_MAX and (size := _text_bytes(msgspec.to_builtins(event))) > EVENT_BYTES_MAX:
        raise too_large(size)


def _text_bytes(value: Any) -> int:
    if isinstance(value, str):
        return len(value.encode())
    if isinstance(value, dict):
        return sum(map(_text_bytes, value.values()))
    return sum(map(_text_bytes, value)) if isinstance(value, list) else 0
