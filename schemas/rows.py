"""Reads and writes one record at a time, with fastavro. Its verdict on a value is the one that counts."""

import re
from io import BytesIO
from typing import Any, cast

from fastavro import schemaless_reader, schemaless_writer
from fastavro.read import SchemaResolutionError
from msgspec import Struct, to_builtins

from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import quoted, unknown

_UNKNOWN_SYMBOL = re.compile(r"(\w+) not found in reader symbol list [\w.]*?(\w+), known symbols: (.*)")


READS_MAX = 1024 * 1024
"""Bounds the time and memory of one record. A value of no more bytes than this cannot reach it."""


class _TooManyItems(Exception):
    pass


class _Rationed(BytesIO):
    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > READS_MAX:
            raise _TooManyItems
        return super().read(size)


class _UnknownIndex(IndexError):
    pass


class _Choices(list[Any]):
    """A union's branches or an enum's symbols. In a plain list, a corrupt index of -1 picks the last."""

    def __getitem__(self, index: Any) -> Any:
        count = list.__len__(self)
        if 0 <= index < count:
            return list.__getitem__(self, index)
        raise _UnknownIndex(f"holds the unknown index {index}; expected 0 to {count - 1}")

    def __len__(self) -> int:
        return 0  # fastavro's compiled code adds this to a negative index before it asks.


def spelled_out(parsed: Any, for_reading: bool) -> Any:
    """A parsed schema with each name replaced by its type. One for reading refuses unknown indexes."""
    named = parsed["__named_schemas"]
    choices = _Choices if for_reading else list

    def spell(schema: Any) -> Any:
        if isinstance(schema, str):
            return spell(named[schema]) if schema in named else schema
        if isinstance(schema, list):
            return choices(map(spell, schema))
        inner = {key: spell(schema[key]) for key in schema.keys() & {"items", "values"}}
        if "symbols" in schema:
            inner["symbols"] = choices(schema["symbols"])
        if "fields" in schema:
            inner["fields"] = [field | {"type": spell(field["type"])} for field in schema["fields"]]
        return schema | inner

    return spell(parsed) | {"__named_schemas": {}}


def write_row(schema: Any, prefix: bytes, record: Struct) -> bytes:
    stream = BytesIO()
    schemaless_writer(
        stream, schema, to_builtins(record, builtin_types=(bytes,)), disable_tuple_notation=True
    )
    return prefix + stream.getvalue()


def read_row(value: bytes, start: int, schema: Any, reader_schema: Any = None) -> Any:
    """The record that fills `value` from `start` on. Raises Rejected.

    With a `reader_schema`, a union of several records comes as a pair of name and fields.
    """
    stream = BytesIO(value) if len(value) <= READS_MAX else _Rationed(value)
    stream.seek(start)
    named = reader_schema is not None
    try:
        row = schemaless_reader(stream, schema, reader_schema, named, named)
    except _TooManyItems:
        raise Rejected("too_large", "the record's lists hold too many items, or a count is wrong") from None
    except SchemaResolutionError as error:
        raise _unresolved(error) from None
    except Exception as error:  # fastavro raises whatever the bytes happen to cause
        place = _unreadable_field(value, start, schema)
        raise Rejected("undecodable", f"{place} {_cause(error)}") from None
    if left := len(value) - stream.tell():
        raise Rejected("undecodable", f"{left:,} trailing bytes follow the record")
    return row


def read_long(value: bytes, start: int) -> int | None:
    """The number at `start`, whatever follows it."""
    try:
        return cast(int, schemaless_reader(BytesIO(value[start : start + 10]), "long"))
    except EOFError:
        return None


def _unreadable_field(value: bytes, start: int, schema: Any) -> str:
    stream = BytesIO(value)
    stream.seek(start)
    for field in schema["fields"]:
        try:
            schemaless_reader(stream, schema | {"fields": [field]})
        except Exception:
            return f"the field {quoted(field['name'])}"
    return "the record"


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "is not valid UTF-8"
    if isinstance(error, _UnknownIndex):
        return str(error)
    return "is cut short, or has a wrong length"


def _unresolved(error: Exception) -> Rejected:
    """fastavro's message spells out whole schemas, so keep the part that names the difference."""
    cause = str(error)
    if symbol_and_enum := _UNKNOWN_SYMBOL.match(cause):
        symbol, enum, known = symbol_and_enum.groups()
        return unknown(enum, symbol, re.findall(r"\w+", known))
    if cause.startswith("schema mismatch"):
        return Rejected("invalid", "the record's body, or a field's type, is unknown to this release")
    return Rejected("undecodable", f"the writer's schema is not compatible: {quoted(cause)}")
