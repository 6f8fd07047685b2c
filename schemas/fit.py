"""Cuts an output record or a dead letter that would not fit in a Kafka message."""

import shlex
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from turnfold.schemas.outputs import DeadLetter, Output
from turnfold.schemas.validation import ID_BYTES_MAX

MESSAGE_BYTES_MAX = 9 * 1024 * 1024
VALUE_BYTES_MAX = MESSAGE_BYTES_MAX - 64 * 1024
"""The rest is for the key, whose three ids can take 18 KiB once escaped, and the batch's own bytes."""

Record = TypeVar("Record", bound=Output | DeadLetter)


def fitted(record: Record, encode: Callable[[Record], bytes]) -> bytes:
    """The value of `record`, marked `truncated`, with its longest fields cut until it fits."""
    record = replace(record, truncated=True, whole_at=_whole_at(record))
    while (excess := len(value := encode(record)) - VALUE_BYTES_MAX) > 0:
        record = _cut(record, excess)
    return value


def _whole_at(record: Output | DeadLetter) -> str:
    if isinstance(record, DeadLetter):
        return f"events partition {record.partition} offset {record.offset}"
    conversation = shlex.quote(record.conversation_id)
    return f"turnfold replay --conversation {conversation} --as-of {record.seq}"


def _cut(value: Any, excess: int) -> Any:
    """Takes up to `excess` bytes from the longest text or list in `value`. Ids are never the longest."""
    if isinstance(value, Struct):
        name, longest = max(asdict(value).items(), key=lambda field: _size(field[1]))
        return replace(value, **{name: _cut(longest, excess)})
    if isinstance(value, tuple):
        return _cut_list(value, excess)
    kept = max(_size(value) - excess, ID_BYTES_MAX)
    return value[:kept] if isinstance(value, bytes) else value.encode()[:kept].decode(errors="ignore")


def _cut_list(items: tuple[Any, ...], excess: int) -> tuple[Any, ...]:
    kept = len(items)
    while kept and excess > 0:
        kept -= 1
        excess -= _size(items[kept]) + 1
    return items[:kept]


def _size(value: Any) -> int:
    if isinstance(value, Struct):
        return sum(map(_size, asdict(value).values()))
    if isinstance(value, tuple):
        return sum(map(_size, value)) + len(value)
    if isinstance(value, str):
        return len(value.encode())
    return len(value) if isinstance(value, bytes) else 0
