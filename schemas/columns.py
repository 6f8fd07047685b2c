"""Reads and writes whole batches of one shape, with pyruhvro and Arrow. Nothing else imports pyruhvro.

A batch succeeds or fails as one, and a failure names no record: `rows` does that.
"""

import json
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import pyarrow as pa
import pyruhvro
from msgspec import Struct

from turnfold.schemas.framing import CONFLUENT_MARKER, header_of
from turnfold.schemas.from_arrow import reader_of
from turnfold.schemas.rows import READS_MAX
from turnfold.schemas.shapes import Schema, Shape, kind_of
from turnfold.schemas.to_arrow import array_of, transposed

BATCH_BYTES_MAX = 256 * 1024 * 1024
"""Well under the 2 GiB that Arrow's offsets can address."""

# pyruhvro ignores trailing bytes. So values are read as one array, with this after each: a record that
# is too long or too short reads something else in its place. No producer can guess it.
_SEAL = os.urandom(8)


class BatchFailed(Exception):
    """Some record is not what its shape says, or it or the batch is too large."""


def read(shape: Shape, prefix: bytes, values: Sequence[bytes]) -> list[Any]:
    """The structs of `values`, which all start with `prefix`."""
    largest = max(map(len, values))
    if largest > READS_MAX or largest * len(values) > BATCH_BYTES_MAX:
        raise BatchFailed
    datum = b"".join((_long(len(values)), _SEAL.join(values), _SEAL, b"\0"))
    try:
        records = pyruhvro.deserialize_array([datum], _schema_to_read(shape, prefix)).column(0).values
        if records.field("_seal").buffers()[1].to_pybytes() != _SEAL * len(values):
            raise BatchFailed
        return reader_of(shape)(records)
    except (ValueError, KeyError) as error:
        raise BatchFailed from error


def write(shape: Shape, prefix: bytes, records: Sequence[Struct]) -> list[bytes]:
    return write_columns(shape, prefix, transposed(records))


def write_columns(shape: Shape, prefix: bytes, columns: Mapping[str, Sequence[Any]]) -> list[bytes]:
    """Like `write`, for records that come as one sequence for each field."""
    fields = shape.schema["fields"]
    size = len(columns[fields[0]["name"]])
    arrays = {
        name: pa.Array.from_buffers(arrow_type, size, [None, pa.py_buffer(raw * size)])
        for name, _, arrow_type, raw in _prefix_fields(prefix)
    }
    try:
        arrays |= {field["name"]: array_of(field["type"], columns[field["name"]]) for field in fields}
        batch = pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays))
        if batch.get_total_buffer_size() > BATCH_BYTES_MAX:
            raise BatchFailed
        (values,) = pyruhvro.serialize_record_batch(batch, _schema_to_write(shape, prefix), 1)
    except (TypeError, ValueError, KeyError, struct.error) as error:
        raise BatchFailed from error
    written: list[bytes] = values.to_pylist()
    return written


def _prefix_fields(prefix: bytes) -> Iterator[tuple[str, str, Any, bytes]]:
    """Numbers whose Avro encoding is `prefix`, so that no value is copied to add or strip it."""
    header = header_of(prefix)
    if header.startswith(CONFLUENT_MARKER):
        yield "_marker", "long", pa.int64(), struct.pack("q", 0)
        yield "_schema", "float", pa.float32(), header[1:]
    else:
        yield "_marker", "long", pa.int64(), struct.pack("q", -98)
        yield "_schema", "double", pa.float64(), header[2:]
    if branch := prefix[len(header) :]:
        yield "_branch", "long", pa.int64(), struct.pack("q", branch[0] // 2)


def _framed(shape: Shape, prefix: bytes, *after: Schema) -> Schema:
    before = [{"name": name, "type": avro_type} for name, avro_type, _, _ in _prefix_fields(prefix)]
    return _plain({"type": "record", "fields": [*before, *shape.schema["fields"], *after]}, count())


@lru_cache(maxsize=256)
def _schema_to_write(shape: Shape, prefix: bytes) -> str:
    return json.dumps(_framed(shape, prefix))


@lru_cache(maxsize=256)
def _schema_to_read(shape: Shape, prefix: bytes) -> str:
    records = {"type": "array", "items": _framed(shape, prefix, {"name": "_seal", "type": "double"})}
    return json.dumps({"type": "record", "name": "Batch", "fields": [{"name": "records", "type": records}]})


def _plain(schema: Schema, numbers: Iterator[int]) -> Schema:
    """The same bytes in the types that pyruhvro is fast for. Its `string` takes any bytes unchecked."""
    match kind_of(schema):
        case "union":
            return [_plain(branch, numbers) for branch in schema]
        case "record":
            fields = [
                {"name": each["name"], "type": _plain(each["type"], numbers)} for each in schema["fields"]
            ]
            return {"type": "record", "name": f"Record{next(numbers)}", "fields": fields}
        case "array":
            return {"type": "array", "items": _plain(schema["items"], numbers)}
        case kind:
            return {"enum": "long", "int": "long", "bytes": "string"}.get(kind, kind)


def _long(number: int) -> bytes:
    """A positive number in Avro's encoding."""
    groups = [(2 * number >> shift) & 0x7F for shift in range(0, number.bit_length() + 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
