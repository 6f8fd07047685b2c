"""The headers with which forwarding, redrive and import carry an event's past. Both are decimal text."""

import re
from collections.abc import Iterable

FIRST_APPENDED_AT = "turnfold-first-appended-at"
"""Epoch milliseconds. It counts only where it is earlier than the record's own append time."""
ORIGIN = "turnfold-origin"
"""PARTITION:OFFSET, where the event first entered `events`."""

Headers = list[tuple[str, bytes]]

_TIME = re.compile(rb"-?\d{1,18}")
_PLACE = re.compile(rb"(\d{1,9}):(\d{1,18})")


def past_headers(first_appended_at: int, origin: tuple[int, int] | None = None) -> Headers:
    headers = [(FIRST_APPENDED_AT, b"%d" % first_appended_at)]
    return [*headers, (ORIGIN, b"%d:%d" % origin)] if origin else headers


def read_past(
    headers: Iterable[tuple[str, bytes | None]], appended_at: int, partition: int, offset: int
) -> tuple[int, int, int]:
    """The first append time, partition and offset of a record. Malformed headers count for nothing."""
    for name, value in headers:
        if name == FIRST_APPENDED_AT and _TIME.fullmatch(value or b""):
            appended_at = min(appended_at, int(value or b""))
        elif name == ORIGIN and (place := _PLACE.fullmatch(value or b"")):
            partition, offset = int(place[1]), int(place[2])
    return appended_at, partition, offset
