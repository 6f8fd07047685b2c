"""Takes a bus event out of whatever carried it."""

from dataclasses import dataclass
from typing import Any

from turnfold.schemas.json_form import parse_time
from turnfold.schemas.rejection import Rejected
from turnfold.streams.sources.identity import digest
from turnfold.streams.sources.opencode.shapes import text_at

WRAPPERS_MAX = 4


@dataclass(slots=True)
class BusEvent:
    type: str
    properties: Any
    id: str | None = None
    observed_at: int | None = None
    cloud_session_id: str | None = None


def unwrap(record: dict[str, Any]) -> BusEvent | None:
    """None if the record is no bus event."""
    timestamp = None
    for _ in range(WRAPPERS_MAX):
        if isinstance(record.get("streamEventType"), str):
            return _from_envelope(record, timestamp)
        inner = record.get("event") or record.get("payload")
        kind = record.get("type")
        if isinstance(kind, str) and ("." in kind or kind == "sync" or "properties" in record):
            return BusEvent(kind, record.get("properties") or {}, text_at(record, "id"), _time(timestamp))
        if not isinstance(inner, dict):
            break
        record, timestamp = inner, record.get("timestamp", timestamp)
    return None


def _from_envelope(envelope: dict[str, Any], recorded_at: Any) -> BusEvent:
    kind, data = envelope["streamEventType"], envelope.get("data") or {}
    event = BusEvent(kind, data, None, _time(envelope.get("timestamp", recorded_at)))
    event.cloud_session_id = text_at(envelope, "sessionId")
    if kind == "kilocode":
        inner_kind = text_at(data, "type") or text_at(data, "event")
        if inner_kind is None:
            raise Rejected("invalid", 'a kilocode envelope needs a bus event in "data"')
        event.type, event.properties, event.id = inner_kind, data.get("properties") or {}, text_at(data, "id")
    # The cloud numbers its stored rows, and rewrites a row when a message or part changes.
    # What it makes up on connecting has the number 0.
    if not event.id and envelope.get("eventId"):
        event.id = f"cloud-{digest(envelope['eventId'], event.observed_at, kind, data)}"
    return event


def _time(timestamp: Any) -> int | None:
    if timestamp is None:
        return None
    if isinstance(timestamp, str):
        try:
            return parse_time(timestamp)
        except Rejected as error:
            raise Rejected("invalid", f'"timestamp": {error}') from None
    if isinstance(timestamp, bool) or not isinstance(timestamp, int | float) or abs(timestamp) >= 2**63:
        raise Rejected("invalid", '"timestamp" is not a time; expected epoch milliseconds or ISO 8601')
    return int(timestamp)
