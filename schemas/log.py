"""Entries of the canonical log. An entry's `format` fixes its layout, so none needs a registry."""

from collections.abc import Sequence
from typing import Any, get_args

from msgspec import Struct

from turnfold.schemas import batches
from turnfold.schemas.codec import LOG, Codec, Writers
from turnfold.schemas.events import Event
from turnfold.schemas.framing import header_of
from turnfold.schemas.outputs import LogEntry
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.rows import read_long

LOG_FORMAT = 1
"""Any change to the layout in `log.avsc` takes the next number."""


class NewerLogFormat(Exception):
    """A newer release wrote this entry. Going on without it would leave a gap."""

    def __init__(self, found: int) -> None:
        super().__init__(found)
        self.found = found

    def __str__(self) -> str:
        return f"a log entry has format {self.found}, and this release reads {LOG_FORMAT}; upgrade turnfold"


class _Admission(Struct, gc=False):
    """The fields of an entry that folding needs."""

    format: int
    seq: int
    admitted_at: int
    event: bytes


_ADMISSIONS = Codec("log", [_Admission])
_LOGGED_EVENTS: Codec[Event] = Codec("events", get_args(Event))  # With no size limit: it was admitted.


def encode_entries(
    conversation_ids: Sequence[str],
    seqs: Sequence[int],
    admitted_ats: Sequence[int],
    origin_partitions: Sequence[int],
    origin_offsets: Sequence[int],
    events: Sequence[bytes],
    header: bytes | None = None,
) -> list[bytes]:
    """One value for each of `events`, which are the producers' own bytes under single-object headers."""
    formats = [LOG_FORMAT] * len(events)
    fields = formats, conversation_ids, seqs, admitted_ats, origin_partitions, origin_offsets, events
    return batches.write_fields(LOG.shapes[LogEntry], header or LOG.header, fields)


def decode_entries(values: Sequence[bytes]) -> list[LogEntry]:
    """Raises NewerLogFormat, or Rejected for a damaged entry. Leave out tombstones first."""
    return _decode(LOG, values)


def events_of(values: Sequence[bytes], writers: Writers | None = None) -> list[Event]:
    """The entries' events, with `seq` and `admitted_at` set. Raises as `decode_entries` does."""
    entries = _decode(_ADMISSIONS, values)
    events: list[Any] = _LOGGED_EVENTS.decode([entry.event for entry in entries], writers)
    for event, entry in zip(events, entries, strict=True):
        if type(event) is Rejected:
            raise Rejected(event.code, f"the logged event with seq {entry.seq} cannot be read: {event}")
        event.seq = entry.seq
        event.admitted_at = entry.admitted_at
    return events


def _decode(codec: Codec[Any], values: Sequence[bytes]) -> list[Any]:
    entries: list[Any] = codec.decode(values, lambda header: LOG.schema_text)
    for entry in entries:
        if type(entry) is Rejected or entry.format != LOG_FORMAT:
            raise _fault(values[entries.index(entry)], entry)
    return entries


def _fault(value: bytes, entry: Any) -> Exception:
    found = read_long(value, len(header_of(value)))
    if found is not None and found > LOG_FORMAT:
        return NewerLogFormat(found)
    cause = entry if isinstance(entry, Rejected) else f"its format is {found}"
    return Rejected("undecodable", f"an entry of the log is damaged: {cause}")
