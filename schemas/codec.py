"""Turns each topic's typed records into Kafka values and back."""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

import fastavro
import msgspec
from msgspec import Struct

from turnfold.schemas import batches, outputs
from turnfold.schemas.control import Setting
from turnfold.schemas.events import Event
from turnfold.schemas.fit import VALUE_BYTES_MAX, fitted
from turnfold.schemas.framing import (
    CONFLUENT_HEADER_BYTES,
    SINGLE_OBJECT_HEADER_BYTES,
    canonical_form,
    describe,
    header_of,
    single_object_header,
)
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.rows import read_row, write_row
from turnfold.schemas.shapes import Shape, shapes_of, short_name
from turnfold.schemas.validation import EVENT_BYTES_MAX, too_large
from turnfold.schemas.writers import Writer, writer_of

T = TypeVar("T", bound=Struct)

Writers = Callable[[bytes], str | None]
"""Gives the schema that a value's header names, or None if there is none. What it raises passes through."""

_TOO_LARGE = object()


class Codec(Generic[T]):
    """One topic's schema and structs. Safe to share between threads."""

    def __init__(self, name: str, structs: Sequence[type[T]], value_bytes_max: int | None = None) -> None:
        self.name = name
        self.structs = tuple(structs)
        self._value_bytes_max = value_bytes_max

    @cached_property
    def schema_text(self) -> str:
        return Path(__file__).with_name(f"{self.name}.avsc").read_text(encoding="utf-8")

    @cached_property
    def header(self) -> bytes:
        """The single-object header of this release's schema."""
        return single_object_header(self.schema_text)

    @cached_property
    def shapes(self) -> dict[type[Struct], Shape]:
        return {shape.struct: shape for shape in shapes_of(self.schema_text, self.structs)}

    def encode(self, records: Sequence[T], header: bytes | None = None) -> list[bytes]:
        """One value for each record. An output or dead letter that is too large for Kafka is cut."""
        framing = header or self.header

        def write(struct: type[Struct], group: Sequence[Any]) -> list[bytes]:
            shape = self.shapes[struct]
            return batches.write(shape, framing + shape.branch, group)

        if len(self.structs) > 1:
            return _by_group(list(map(type, records)), records, write)
        values = write(self.structs[0], records)
        if values and max(map(len, values)) > VALUE_BYTES_MAX:
            return [self._fit(record, value, framing) for record, value in zip(records, values, strict=True)]
        return values

    def decode(self, values: Sequence[bytes | None], writers: Writers | None = None) -> list[T | Rejected]:
        """A record, or why there is none, for each value. One bad value costs only itself."""
        limit = self._value_bytes_max or sys.maxsize
        # A value's first bytes tell its schema and, in a schema of ours, its shape.
        single, confluent = SINGLE_OBJECT_HEADER_BYTES, CONFLUENT_HEADER_BYTES
        if len(self.structs) > 1:
            single, confluent = single + 1, confluent + 1
        prefixes = [
            value and (value[: single if value[0] else confluent] if len(value) <= limit else _TOO_LARGE)
            for value in values
        ]

        def read(prefix: Any, group: Sequence[Any]) -> list[Any]:
            if prefix is _TOO_LARGE:
                return [too_large(len(each)) for each in group]
            return self._read(prefix, group, writers)

        return _by_group(prefixes, values, read)

    def from_avro(self, row: dict[str, Any]) -> T:
        """The struct of a record that fastavro read with this schema as the reader's. Raises Rejected.

        Read it with `return_record_name` and `return_record_name_override`, which name a union's record.
        """
        struct = self.structs[0]
        if len(self.structs) > 1:
            row = dict(row)
            name, body = row.pop(self._reader_schema["fields"][0]["name"])
            struct, row = self._struct_by_name[short_name(name)], row | body
        return msgspec.convert(row, struct)

    def _read(self, prefix: bytes | None, values: Sequence[bytes], writers: Writers | None) -> list[Any]:
        try:
            header = header_of(prefix)
        except Rejected as rejected:
            return [rejected.with_traceback(None)] * len(values)
        assert prefix
        shape = self._shape_by_branch.get(prefix[len(header) :])
        if shape and header == self.header:
            return batches.read(shape, prefix, values)
        writer = self._writer(header, writers)
        if isinstance(writer, Rejected):
            return [writer] * len(values)
        if shape and writer.canonical_form == self._canonical_form:
            return batches.read(shape, prefix, values)
        return [self._resolve(value, len(header), writer) for value in values]

    def _writer(self, header: bytes, writers: Writers | None) -> Writer | Rejected:
        text = self.schema_text if header == self.header else writers(header) if writers else None
        if text is None:
            return Rejected("undecodable", f"the value's header names an unknown schema: {describe(header)}")
        return writer_of(text)

    def _resolve(self, value: bytes, start: int, writer: Writer) -> T | Rejected:
        try:
            return self.from_avro(read_row(value, start, writer.schema, self._reader_schema))
        except Rejected as rejected:
            return rejected.with_traceback(None)

    def _fit(self, record: T, value: bytes, header: bytes) -> bytes:
        if len(value) <= VALUE_BYTES_MAX or not isinstance(record, outputs.Output | outputs.DeadLetter):
            return value
        schema = self.shapes[type(record)].schema
        return fitted(record, lambda cut: write_row(schema, header, cut))

    @cached_property
    def _shape_by_branch(self) -> dict[bytes, Shape]:
        return {shape.branch: shape for shape in self.shapes.values()}

    @cached_property
    def _struct_by_name(self) -> dict[str, type[T]]:
        return {struct.__name__: struct for struct in self.structs}

    @cached_property
    def _canonical_form(self) -> str:
        return canonical_form(self.schema_text)

    @cached_property
    def _reader_schema(self) -> Any:
        return fastavro.parse_schema(json.loads(self.schema_text))


def _by_group(
    keys: Sequence[Hashable], items: Sequence[Any], work: Callable[[Any, Sequence[Any]], list[Any]]
) -> list[Any]:
    """Calls `work` once on the items of each key, and returns its results in the items' order."""
    if not keys:
        return []
    if keys[0] == keys[-1] and keys.count(keys[0]) == len(keys):
        return work(keys[0], items)
    groups: defaultdict[Hashable, list[Any]] = defaultdict(list)
    for key, item in zip(keys, items, strict=True):
        groups[key].append(item)
    results = {key: iter(work(key, group)) for key, group in groups.items()}
    return list(map(next, map(results.__getitem__, keys)))


EVENTS: Codec[Event] = Codec("events", get_args(Event), EVENT_BYTES_MAX)
LOG = Codec("log", [outputs.LogEntry])
CONTROL: Codec[Setting] = Codec("control", get_args(Setting))

CODECS: dict[str, Codec[Any]] = {
    codec.name: codec
    for codec in (
        EVENTS,
        LOG,
        Codec("state", [outputs.StateChange]),
        Codec("conflicts", [outputs.Conflict]),
        Codec("provenance", [outputs.Provenance]),
        Codec("transcript", [outputs.TranscriptRecord]),
        Codec("turns", [outputs.Turn]),
        Codec("conversations", [outputs.Summary]),
        Codec("dead-letters", [outputs.DeadLetter]),
        CONTROL,
    )
}
