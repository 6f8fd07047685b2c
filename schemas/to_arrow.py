"""Turns Python values into Arrow arrays, a column at a time, in loops that run in C.

It fills the buffers itself because `pyarrow.array` imports pandas wherever that is installed, which costs
half a second and 60 MB. A value of the wrong type raises TypeError, KeyError or struct.error.
"""

import struct
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, compress, repeat
from operator import is_not
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import astuple

from turnfold.schemas.shapes import Schema, kind_of

_BINARY_DIGITS = bytes.maketrans(b"\0\1", b"01")
_LEAF_TYPES = {"string": pa.string(), "bytes": pa.string(), "boolean": pa.bool_(), "double": pa.float64()}


def transposed(records: Sequence[Struct]) -> dict[str, Sequence[Any]]:
    """One column for each field of these structs, which are of one type."""
    names = records[0].__struct_fields__
    cells = list(chain.from_iterable(map(astuple, records)))
    return {name: cells[index :: len(names)] for index, name in enumerate(names)}


def array_of(schema: Schema, values: Sequence[Any]) -> Any:
    """Enums become their indexes, and bytes pass as strings."""
    size = len(values)
    if not size:
        return pa.nulls(0, _arrow_type(schema))
    match kind_of(schema):
        case "union":
            return _optional(schema[1], values)
        case "record":
            columns = transposed(values)
            children = {
                each["name"]: array_of(each["type"], columns[each["name"]]) for each in schema["fields"]
            }
            return pa.StructArray.from_arrays(list(children.values()), list(children))
        case "array":
            items = array_of(schema["items"], list(chain.from_iterable(values)))
            return pa.Array.from_buffers(
                pa.list_(items.type), size, [None, _offsets(values)], children=[items]
            )
        case "string":
            text = "".join(values)
            return (
                _strings(values, text.encode()) if text.isascii() else _bytes(list(map(str.encode, values)))
            )
        case "bytes":
            return _bytes(values)
        case "enum":
            indexes = {symbol: index for index, symbol in enumerate(schema["symbols"])}
            buffer = _packed("q", size, map(indexes.__getitem__, values))
        case "boolean":
            buffer = _bitmap(bytes(values))
        case kind:
            buffer = _packed("d" if kind == "double" else "q", size, values)
    return pa.Array.from_buffers(_arrow_type(schema), size, [None, buffer])


def _optional(schema: Schema, values: Sequence[Any]) -> Any:
    present = bytes(map(is_not, values, repeat(None)))
    if 1 not in present:
        return pa.nulls(len(values), _arrow_type(schema))
    if 0 not in present:
        return array_of(schema, values)
    places = _packed("q", len(values) + 1, accumulate(present, initial=0))
    indexes = pa.Array.from_buffers(pa.int64(), len(values), [_bitmap(present), places])
    return array_of(schema, list(compress(values, present))).take(indexes)


def _bytes(values: Sequence[bytes]) -> Any:
    return _strings(values, b"".join(values))


def _strings(values: Sequence[Any], joined: bytes) -> Any:
    return pa.Array.from_buffers(pa.string(), len(values), [None, _offsets(values), pa.py_buffer(joined)])


def _offsets(values: Sequence[Any]) -> Any:
    return _packed("i", len(values) + 1, accumulate(map(len, values), initial=0))


def _packed(code: str, size: int, numbers: Iterable[Any]) -> Any:
    return pa.py_buffer(struct.Struct(f"{size}{code}").pack(*numbers))


def _bitmap(flags: bytes) -> Any:
    bits = int(flags[::-1].translate(_BINARY_DIGITS), 2)
    return pa.py_buffer(bits.to_bytes(len(flags) // 8 + 1, "little"))


def _arrow_type(schema: Schema) -> Any:
    match kind_of(schema):
        case "union":
            return _arrow_type(schema[1])
        case "record":
            return pa.struct([(field["name"], _arrow_type(field["type"])) for field in schema["fields"]])
        case "array":
            return pa.list_(_arrow_type(schema["items"]))
        case kind:
            return _LEAF_TYPES.get(kind, pa.int64())
