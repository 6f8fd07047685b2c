"""Records, schemas and values for the codec tests."""

import json
from io import BytesIO

import fastavro
from hypothesis import strategies as st
from msgspec import to_builtins

from turnfold.schemas.batches import COLUMNS_RECORDS_MIN
from turnfold.schemas.codec import EVENTS
from turnfold.schemas.events import Attachment, Claim, Delta, Error, Message, Subject
from turnfold.schemas.framing import single_object_header

LARGE = 2 * COLUMNS_RECORDS_MIN
"""Enough records of one type to go through Arrow."""

DELTA = Delta("c", "e1", "m", "p", "secret é", 3, observed_at=1_790_000_000_000)
CLAIM = Claim(
    "c",
    "e2",
    "state_change",
    "runtime",
    Subject("pr", "7"),
    "open",
    2,
    None,
    "t",
    [Attachment("a", "b", "c")],
)
MESSAGE = Message("c", "e3", "m", "assistant", error=Error("Boom", "why"), synthetic=False, cost=0.5)

_LEAVES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "double": st.floats(allow_nan=False),
    "string": st.text(max_size=6),
    "bytes": st.binary(max_size=6),
}


def data_of(schema):
    """A strategy for plain data of a schema whose names are spelled out."""
    if isinstance(schema, str):
        return _LEAVES[schema]
    if isinstance(schema, list):
        return st.one_of(*map(data_of, schema))
    if schema["type"] == "record":
        return st.fixed_dictionaries({field["name"]: data_of(field["type"]) for field in schema["fields"]})
    if schema["type"] == "array":
        return st.lists(data_of(schema["items"]), max_size=2)
    return st.sampled_from(schema["symbols"])


def events_schema():
    """A copy to change, and its bodies by name."""
    schema = json.loads(EVENTS.schema_text)
    return schema, {body["name"]: body for body in schema["fields"][0]["type"]}


def avro_datum(event, **extra):
    """An event as fastavro and Confluent's serializer take it."""
    fields = {**to_builtins(event), **extra}
    return {**fields, "body": (f"turnfold.{fields['type'].title()}", fields)}


def written_with(schema, event, header=None, **extra):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, avro_datum(event, **extra))
    return (header or single_object_header(json.dumps(schema))) + stream.getvalue()


def older_schema():
    """Lacks optional fields that are here today, and has its fields in another order."""
    schema, bodies = events_schema()
    schema["fields"] = [field for field in reversed(schema["fields"]) if field["name"] != "occurred_at"]
    bodies["Delta"]["fields"].pop()
    return schema


def newer_schema():
    schema, bodies = events_schema()
    schema["fields"].append({"name": "trace", "type": ["null", "string"], "default": None})
    bodies["Delta"]["fields"].insert(
        0, {"name": "odds", "type": {"type": "array", "items": "double"}, "default": []}
    )
    return schema
