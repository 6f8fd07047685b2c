"""Reads and writes records of one shape with the library that is faster for their number."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import iadd
from types import ModuleType
from typing import Any

import msgspec
from msgspec import Struct

from turnfold.schemas.rejection import Rejected
from turnfold.schemas.rows import read_row, write_row
from turnfold.schemas.shapes import Shape

COLUMNS_RECORDS_MIN = 24
"""Below this, Arrow's cost for each call outweighs what it saves on each record."""

COLUMNS_RECORDS_MAX = 3000
"""Arrow and pyruhvro each copy a batch several times, so a larger one goes through in parts."""

IMPORT_AFTER_RECORDS = 10_000
"""fastavro gets through about this many in the time that Arrow takes to import."""

_records_before_import = IMPORT_AFTER_RECORDS


def load_arrow() -> None:
    """Pays for the imports now, after which every batch that is large enough goes through Arrow."""
    global _records_before_import
    _records_before_import = 0
    _columns(COLUMNS_RECORDS_MIN)


def read(shape: Shape, prefix: bytes, values: Sequence[bytes]) -> list[Any]:
    """A struct or a Rejected for each of `values`, which all start with `prefix`."""
    if len(values) > COLUMNS_RECORDS_MAX:
        return _in_slices(len(values), lambda part: read(shape, prefix, values[part]))
    if columns := _columns(len(values)):
        try:
            records: list[Any] = columns.read(shape, prefix, values)
        except columns.BatchFailed:
            return _in_parts(read, shape, prefix, values)
        return records
    return [_read_one(shape, value, len(prefix)) for value in values]


def write(shape: Shape, prefix: bytes, records: Sequence[Struct]) -> list[bytes]:
    """Raises TypeError, ValueError or OverflowError if a field holds what its type does not allow."""
    if len(records) > COLUMNS_RECORDS_MAX:
        return _in_slices(len(records), lambda part: write(shape, prefix, records[part]))
    if columns := _columns(len(records)):
        try:
            values: list[bytes] = columns.write(shape, prefix, records)
        except columns.BatchFailed:
            return _in_parts(write, shape, prefix, records)
        return values
    return [write_row(shape.schema, prefix, record) for record in records]


def write_fields(shape: Shape, prefix: bytes, fields: Sequence[Sequence[Any]]) -> list[bytes]:
    """Like `write`, for records that come as one sequence for each field, in the struct's order."""
    if (size := len(fields[0])) > COLUMNS_RECORDS_MAX:
        return _in_slices(size, lambda part: write_fields(shape, prefix, [each[part] for each in fields]))
    if columns := _columns(size):
        named = dict(zip(shape.struct.__struct_fields__, fields, strict=True))
        try:
            values: list[bytes] = columns.write_columns(shape, prefix, named)
        except columns.BatchFailed:
            pass
        else:
            return values
    return write(shape, prefix, list(map(shape.struct, *fields)))


def _in_slices(size: int, work: Callable[[slice], list[Any]]) -> list[Any]:
    count = -(-size // COLUMNS_RECORDS_MAX)
    return reduce(iadd, (work(slice(size * n // count, size * (n + 1) // count)) for n in range(count)))


def _read_one(shape: Shape, value: bytes, start: int) -> Struct | Rejected:
    try:
        return msgspec.convert(read_row(value, start, shape.reading_schema), shape.struct)
    except Rejected as rejected:
        return rejected.with_traceback(None)


def _in_parts(work: Callable[..., list[Any]], shape: Shape, prefix: bytes, items: Sequence[Any]) -> list[Any]:
    """Narrows a failure down. Eighths, not halves: each level reads the good records once more."""
    step = max(len(items) // 8, COLUMNS_RECORDS_MIN - 1)
    return [each for at in range(0, len(items), step) for each in work(shape, prefix, items[at : at + step])]


def _columns(size: int) -> ModuleType | None:
    global _records_before_import
    if size < COLUMNS_RECORDS_MIN:
        return None
    _records_before_import -= size
    if _records_before_import > 0:
        return None
    from turnfold.schemas import columns

    return columns
