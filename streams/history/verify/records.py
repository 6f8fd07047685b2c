"""Records as they were found on a topic, and how one can differ from the replay."""

from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct, json, to_builtins

from turnfold.schemas.codec import CODECS
from turnfold.schemas.framing import CONFLUENT_HEADER_BYTES

T = TypeVar("T")

Kind = Literal["lost", "doubled", "reordered", "wrong", "unexpected", "misplaced", "unreadable"]

VALUE_CHARACTERS = 120


class Seen(Struct, Generic[T], array_like=True, gc=False):
    partition: int
    offset: int
    timestamp: int
    key: bytes
    record: T | None
    """None for a tombstone, and where there is a flaw."""
    flaw: str | None = None
    """Why the value cannot be read."""


class Difference(Struct):
    conversation_id: str | None
    """None for a record whose key names none."""
    topic: str
    kind: Kind
    seq: int | None
    key: str
    detail: str
    partition: int | None = None
    offset: int | None = None

    def __str__(self) -> str:
        seq = "" if self.seq is None else f" at seq {self.seq}"
        place = "" if self.offset is None else f" (partition {self.partition}, offset {self.offset})"
        return f"{self.topic}: {self.kind} record {self.key}{seq}{place}: {self.detail}"


class Differs(Exception):
    """Ends a conversation's comparison: what follows a first difference says little."""

    def __init__(self, topic: str, kind: Kind, seen: Seen[Any], detail: str) -> None:
        key, seq = seen.key.decode(errors="replace"), getattr(seen.record, "seq", None)
        place = (seen.partition, seen.offset) if seen.offset >= 0 else ()
        self.difference = Difference(None, topic, kind, seq, key, detail, *place)


def lost(topic: str, key: bytes, seq: int, detail: str) -> Differs:
    differs = Differs(topic, "lost", Seen(-1, -1, 0, key, None), detail)
    differs.difference.seq = seq
    return differs


def is_same(topic: str, found: Any, expected: Any) -> bool:
    if found == expected:
        return True
    if expected is None or not found.truncated:
        return False
    # Where a record is cut depends on the length of its header.
    codec = CODECS[topic]
    values = [codec.encode([expected], header)[0] for header in (codec.header, bytes(CONFLUENT_HEADER_BYTES))]
    return found in codec.decode(values, lambda header: codec.schema_text)


def contrast(found: Any, expected: Any) -> str:
    """Names the first field in which two records differ."""
    if expected is None:
        return "the replay has a tombstone there"
    path: list[str] = []
    found, expected = to_builtins(found), to_builtins(expected)
    while isinstance(found, dict) and isinstance(expected, dict):
        path.append(next(name for name in expected if found[name] != expected[name]))
        found, expected = found[path[-1]], expected[path[-1]]
    return f"{'.'.join(path)} is {_short(found)}, and the replay has {_short(expected)}"


def _short(value: object) -> str:
    text = json.encode(value).decode()
    return text if len(text) <= VALUE_CHARACTERS else f"{text[:VALUE_CHARACTERS]}… ({len(text):,} characters)"
