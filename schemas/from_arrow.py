"""Turns Arrow arrays into structs, a column at a time, in loops that run in C."""

from collections import deque
from collections.abc import Callable
from functools import cache
from itertools import pairwise, repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa
from msgspec import inspect

from turnfold.schemas.shapes import Schema, Shape, kind_of

Reader = Callable[[Any], list[Any]]

REPEATING = frozenset(
    {"conversation_id", "message_id", "part_id", "part_type", "authority", "state", "type", "id", "model"}
)
"""Fields with few distinct strings in a batch. Records share those, which spares the CPU's cache."""
SHARING_RECORDS_MIN = 500


@cache
def reader_of(shape: Shape) -> Reader:
    """What turns an Arrow array of records into the shape's structs. Fields that they lack are not read."""
    return _reader(shape.schema, inspect.type_info(shape.struct))


def _reader(schema: Schema, python: Any) -> Reader:
    """What turns an Arrow array of this Avro type into a list of this Python type."""
    match kind_of(schema):
        case "union":
            return _optional_reader(schema[1], python.types[0])
        case "record":
            return _struct_reader(schema, python)
        case "array":
            collection = list if isinstance(python, inspect.ListType) else tuple
            return _collection_reader(_reader(schema["items"], python.item_type), collection)
        case "enum":
            symbols: dict[int | None, str | None] = {None: None, **dict(enumerate(schema["symbols"]))}
            return lambda array: list(map(symbols.__getitem__, array.to_pylist()))
        case "bytes":
            return lambda array: array.view(pa.binary()).to_pylist()
        case _:
            return lambda array: array.to_pylist()


def _optional_reader(schema: Schema, python: Any) -> Reader:
    read_present = _reader(schema, python)

    def read_nested(array: Any) -> list[Any]:
        if not array.null_count:
            return read_present(array)
        present = iter(read_present(array.drop_null()))
        return [next(present) if valid else None for valid in array.is_valid().to_pylist()]

    return read_nested if kind_of(schema) in ("record", "array") else read_present


def _collection_reader(read_items: Reader, collection: type) -> Reader:
    def read_collections(array: Any) -> list[Any]:
        items, offsets = collection(read_items(array.values)), array.offsets.to_pylist()
        return [items[start:end] for start, end in pairwise(offsets)]

    return read_collections


def _repeats(name: str, avro_types: dict[str, Schema]) -> bool:
    return name in REPEATING and avro_types[name] in ("string", ["null", "string"])


def _read_shared(array: Any) -> Any:
    if len(array) < SHARING_RECORDS_MIN:
        return array.to_pylist()
    encoded = array.dictionary_encode(null_encoding="encode")
    strings, indexes = encoded.dictionary.to_pylist(), memoryview(encoded.indices.buffers()[1]).cast("i")
    return list(itemgetter(*indexes[: len(array)])(strings))


def _struct_reader(schema: Schema, python: Any) -> Reader:
    avro_types = {field["name"]: field["type"] for field in schema["fields"]}
    readers = {
        field.name: _read_shared
        if _repeats(field.name, avro_types)
        else _reader(avro_types[field.name], field.type)
        for field in python.fields
        if field.name in avro_types
    }
    positional = python.cls.__match_args__
    keyword_only = [name for name in readers if name not in positional]

    def read_structs(array: Any) -> list[Any]:
        def column(name: str) -> list[Any] | None:
            child = array.field(name)
            return None if child.null_count == len(array) else readers[name](child)

        records = list(map(python.cls, *(column(name) or repeat(None, len(array)) for name in positional)))
        for name in keyword_only:
            if values := column(name):
                deque(map(setattr, records, repeat(name), values), maxlen=0)
        return records

    return read_structs
