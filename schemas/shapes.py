"""Pairs a topic's schema with its structs.

A schema whose first field is a union of records has one shape for each of them. Once the union's one
byte is known, the rest of a value is a flat record, which reads much faster than the union does.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import fastavro
from msgspec import Struct

from turnfold.schemas.rows import spelled_out

Schema = Any
"""Parsed Avro: a type's name, a list for a union, or a dict."""


@dataclass(frozen=True, eq=False)
class Shape:
    struct: type[Struct]
    branch: bytes
    """The union's index as it stands after the header. Empty where the schema has no union."""
    schema: Schema
    """The flat record that follows, with every named type spelled out."""
    reading_schema: Schema
    """The same, in the form that `read_row` needs."""


def shapes_of(schema_text: str, structs: Sequence[type[Struct]]) -> list[Shape]:
    """A record of the union is paired with the struct of the same name."""
    parsed = fastavro.parse_schema(json.loads(schema_text))
    plain, reading = spelled_out(parsed, for_reading=False), spelled_out(parsed, for_reading=True)
    if len(structs) == 1:
        return [Shape(structs[0], b"", plain, reading)]
    by_name = {struct.__name__: struct for struct in structs}
    names = [short_name(body["name"]) for body in plain["fields"][0]["type"]]
    return [
        Shape(by_name[name], bytes([2 * index]), _flattened(plain, index), _flattened(reading, index))
        for index, name in enumerate(names)
    ]


def _flattened(record: Schema, index: int) -> Schema:
    union, *shared = record["fields"]
    return record | {"fields": union["type"][index]["fields"] + shared}


def short_name(name: str) -> str:
    return name.rpartition(".")[2]


def kind_of(schema: Schema) -> str:
    return "union" if isinstance(schema, list) else schema if isinstance(schema, str) else schema["type"]
