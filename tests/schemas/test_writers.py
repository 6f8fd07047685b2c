import json

import pytest
from msgspec.structs import replace

from tests.schemas.samples import (
    CLAIM,
    DELTA,
    MESSAGE,
    events_schema,
    newer_schema,
    older_schema,
    written_with,
)
from turnfold.schemas.codec import EVENTS
from turnfold.schemas.framing import confluent_header

HEADER = confluent_header(9)
HUGE_COUNT = b"\xfe" + b"\xff" * 7 + b"\x01"


def decoded(schema, value):
    text = schema if isinstance(schema, str) else json.dumps(schema)
    return EVENTS.decode([value], lambda header: text)[0]


def with_first_field(kind):
    schema, _ = events_schema()
    schema["fields"].insert(0, {"name": "extra", "type": kind})
    return schema


def record(name, *kinds):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": f"f{n}", "type": k} for n, k in enumerate(kinds)],
    }


def array(items):
    return {"type": "array", "items": items}


def doubling(levels):
    return record(f"R{levels}", doubling(levels - 1), f"R{levels - 1}") if levels else record("R0", "null")


@pytest.mark.parametrize("event", [DELTA, CLAIM, MESSAGE])
def test_an_older_and_a_newer_writers_events_are_read(event):
    older, newer = older_schema(), newer_schema()
    assert decoded(newer, written_with(newer, event, HEADER, trace="t", odds=[0.5])) == event
    assert decoded(older, written_with(older, event)) == (
        replace(event, offset=None) if event is DELTA else event
    )


def test_a_time_stays_a_number_whatever_its_logical_type():
    schema = newer_schema()
    schema["fields"][3]["type"][1] = {"type": "long", "logicalType": "timestamp-millis"}
    assert decoded(schema, written_with(schema, DELTA)) == DELTA


def test_a_newer_enum_value_or_body_is_rejected_but_its_writers_other_events_are_read():
    schema, bodies = events_schema()
    bodies["Message"]["fields"][1]["type"] |= {"symbols": ["system", "user", "assistant"], "default": "user"}
    schema["fields"][0]["type"].insert(0, record("Heartbeat"))

    assert decoded(schema, written_with(schema, MESSAGE)) == MESSAGE
    role = decoded(schema, written_with(schema, MESSAGE, role="system"))
    assert (role.code, role.reason) == ("invalid", 'unknown Role "system"; expected one of user, assistant')
    body = decoded(schema, written_with(schema, MESSAGE, type="heartbeat"))
    assert (body.code, "body" in body.reason) == ("invalid", True)


def test_another_topics_record_is_rejected():
    schema = {**record("Order", "long"), "namespace": "shop"}
    assert "not compatible" in decoded(schema, HEADER + b"\x02").reason


HOSTILE = [
    ("is not Avro", 'syntax = "proto3";'),
    ("is not Avro", "[" * 100_000),
    ("is over 1 MiB", " " * 2**20 + "{}"),
    ("is not a record", '"string"'),
    ("takes no bytes", with_first_field(array("null"))),
    ("takes no bytes", with_first_field(array(record("Empty")))),
    ("is not Avro", with_first_field(array({"type": "fixed", "name": "Nothing", "size": 0}))),
    ("recursive", with_first_field(record("Loop", "Loop"))),
    ("over 2,000 types", with_first_field(doubling(13))),
    ('"extra" is cut short', with_first_field(array("double"))),
    ('"extra" is cut short', with_first_field({"type": "map", "values": ["null", "long"]})),
    ('"extra" is cut short', with_first_field({"type": "fixed", "name": "Vast", "size": 2**40})),
]


@pytest.mark.parametrize(("cause", "schema"), HOSTILE, ids=[cause for cause, _ in HOSTILE])
def test_a_hostile_schema_with_a_huge_count_is_rejected_at_once(cause, schema):
    assert cause in decoded(schema, HEADER + HUGE_COUNT + bytes(100)).reason


def test_an_outage_behind_the_writers_is_not_taken_for_a_bad_record():
    def writers(header):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        EVENTS.decode([HEADER + b"\x02"], writers)
