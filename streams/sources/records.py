"""A record is the text of one JSON object, cut out of a file but not yet parsed."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from turnfold.schemas.events import Event
from turnfold.schemas.json_form import event_from_json
from turnfold.schemas.rejection import Rejected

RECORD_BYTES_MAX = 32 * 1024 * 1024
"""Above an event's limit, since adapters drop bulk such as diffs. GitHub's payloads end at 25 MB."""

Record = tuple[int, bytes | Rejected]
"""The line on which it starts, and its text or why that could not be cut out."""
Records = Iterable[Record]

_SURROGATES = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<lone>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_parse = msgspec.json.Decoder().decode
_scan = msgspec.json.Decoder(msgspec.Raw).decode


def too_large() -> Rejected:
    return Rejected("too_large", "too large: an event may have 8 MiB, and the record it is made from 32 MiB")


def too_deep() -> Rejected:
    return Rejected("undecodable", "JSON nested too deeply")


def event_of(fields: dict[str, Any]) -> Event:
    """By way of text, which is several times faster: `msgspec.convert` studies a union anew on each call."""
    return event_from_json(msgspec.json.encode(fields))


def is_whole_object(text: bytes) -> bool:
    try:
        _scan(text)
    except (ValueError, RecursionError):
        return False
    return text.lstrip().startswith(b"{")


def parse(text: bytes) -> Any:
    """JSON as JavaScript writes it: a string cut through an emoji ends in U+FFFD, and is not refused."""
    try:
        try:
            return _parse(text)
        except msgspec.DecodeError:
            return _parse(_SURROGATES.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], text))
    except UnicodeDecodeError:
        raise Rejected("undecodable", "not UTF-8; save the file as UTF-8") from None
    except msgspec.DecodeError as error:
        detail = str(error).removeprefix("JSON is malformed: ")
        raise Rejected("undecodable", f"not valid JSON: {detail}") from None
    except RecursionError:
        raise too_deep() from None
