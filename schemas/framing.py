"""The header before every Avro value: Avro's single-object encoding, or Confluent's wire format."""

import json
from functools import lru_cache

from fastavro.schema import fingerprint, to_parsing_canonical_form

from turnfold.schemas.rejection import Rejected

SINGLE_OBJECT_MARKER = b"\xc3\x01"
SINGLE_OBJECT_HEADER_BYTES = 10
CONFLUENT_MARKER = b"\x00"
CONFLUENT_HEADER_BYTES = 5


def header_of(value: bytes | None) -> bytes:
    """The bytes that name the writer's schema. Raises Rejected if the value starts with neither header."""
    if not value:
        raise Rejected("undecodable", "the record has no value" if value is None else "the value is empty")
    if value.startswith(SINGLE_OBJECT_MARKER):
        size = SINGLE_OBJECT_HEADER_BYTES
    elif value.startswith(CONFLUENT_MARKER):
        size = CONFLUENT_HEADER_BYTES
    else:
        found = "looks like JSON" if value.startswith(b"{") else f"starts with the byte {value[0]:02x}"
        raise Rejected(
            "undecodable",
            f"the value {found}; expected Avro after a single-object header (c3 01) or a Confluent one (00)",
        )
    if len(value) < size:
        raise Rejected("undecodable", f"the value ends inside its header of {size} bytes")
    return value[:size]


@lru_cache(maxsize=256)
def single_object_header(schema_text: str) -> bytes:
    return SINGLE_OBJECT_MARKER + bytes.fromhex(fingerprint(canonical_form(schema_text), "CRC-64-AVRO"))


def confluent_header(schema_id: int) -> bytes:
    return CONFLUENT_MARKER + schema_id.to_bytes(4)


def schema_id_of(header: bytes) -> int | None:
    """The registry's id in a Confluent header. None for a single-object header."""
    return int.from_bytes(header[1:]) if header.startswith(CONFLUENT_MARKER) else None


def reframe(value: bytes, header: bytes) -> bytes:
    """The same record under another header for the same schema."""
    return header + value[len(header_of(value)) :]


def canonical_form(schema_text: str) -> str:
    """The schema without what has no bearing on its bytes: docs, defaults, aliases, logical types."""
    return to_parsing_canonical_form(json.loads(schema_text))


def describe(header: bytes) -> str:
    schema_id = schema_id_of(header)
    return f"fingerprint {header[2:].hex()}" if schema_id is None else f"registry id {schema_id}"
