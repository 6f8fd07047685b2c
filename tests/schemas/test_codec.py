import json
import subprocess
import sys
from io import BytesIO

import avro.io
import avro.schema
import msgspec
import pytest
from hypothesis import given, settings, strategies as st

from tests.schemas.samples import CLAIM, DELTA, LARGE, MESSAGE, data_of
from turnfold.schemas import columns
from turnfold.schemas.batches import COLUMNS_RECORDS_MAX
from turnfold.schemas.codec import CODECS, EVENTS
from turnfold.schemas.events import Delta, Revert
from turnfold.schemas.framing import confluent_header, header_of, reframe, single_object_header
from turnfold.schemas.log import encode_entries, events_of
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import EVENT_BYTES_MAX

SHAPES = [(codec, shape) for codec in CODECS.values() for shape in codec.shapes.values()]
VALUES = EVENTS.encode([DELTA, CLAIM, MESSAGE])
GOOD = VALUES[0]
REVERT = EVENTS.encode([Revert("c", "e")])[0]
BODY = len(EVENTS.header)


def verdicts(value, neighbour=GOOD):
    """What a value gives alone, and in the middle of a large batch."""
    batch = EVENTS.decode([neighbour] * LARGE + [value] + [neighbour] * LARGE)
    among = batch.pop(LARGE)
    assert batch == EVENTS.decode([neighbour]) * 2 * LARGE
    return EVENTS.decode([value])[0], among


@pytest.mark.parametrize(("codec", "shape"), SHAPES, ids=[shape.struct.__name__ for _, shape in SHAPES])
@settings(max_examples=15)
@given(data=st.data())
def test_both_libraries_write_the_same_bytes_and_read_the_same_records(codec, shape, data):
    plain = data.draw(st.lists(data_of(shape.schema), min_size=1, max_size=4))
    records = msgspec.convert(plain, list[shape.struct])
    values, prefix = codec.encode(records), codec.header + shape.branch

    assert codec.decode(values) == records
    assert columns.write(shape, prefix, records) == values
    assert columns.read(shape, prefix, values) == records


def test_apaches_own_library_reads_what_is_written():
    reader = avro.io.DatumReader(avro.schema.parse(EVENTS.schema_text))
    found = reader.read(avro.io.BinaryDecoder(BytesIO(EVENTS.encode([CLAIM] * LARGE)[-1][BODY:])))
    assert (found["event_id"], found["body"]["subject"]) == ("e2", {"type": "pr", "id": "7"})


def test_the_single_object_header_is_the_one_that_java_writes(shared):
    folder = shared / "data/avro/messageV1"
    written = (folder / "test_message.bin").read_bytes()
    assert header_of(written) == single_object_header((folder / "test_schema.avsc").read_text())


@pytest.mark.parametrize("schema_id", [1, 0x807F, 0x0100807F, 2**31 - 1])  # Some are NaNs if read as floats.
def test_mixed_types_and_headers_keep_their_order(schema_id):
    header = confluent_header(schema_id)
    events = [
        msgspec.structs.replace(e, event_id=str(n)) for n in range(LARGE) for e in (DELTA, CLAIM, MESSAGE)
    ]
    framed, plain = EVENTS.encode(events, header), EVENTS.encode(events)
    assert [reframe(value, EVENTS.header) for value in framed] == plain

    mixed = [value for pair in zip(framed, plain, strict=True) for value in pair]
    decoded = EVENTS.decode(mixed, {header: EVENTS.schema_text}.get)
    assert decoded[::2] == decoded[1::2] == events


BAD = {
    "the record has no value": None,
    "the value is empty": b"",
    "looks like JSON": b'{"type": "delta"}',
    "starts with the byte ff": b"\xff" * 20,
    "ends inside its header": GOOD[:7],
    "unknown schema: fingerprint 0000000000000000": GOOD[:2] + bytes(8) + GOOD[BODY:],
    "unknown schema: registry id 7": reframe(GOOD, confluent_header(7)),
    '"body" is cut short': EVENTS.header,
    "1 trailing bytes": GOOD + b"\0",
    f"{len(GOOD)} trailing bytes": GOOD + GOOD,
    '"admitted_at" is cut short': GOOD[:-1],
    '"text" is not valid UTF-8': GOOD.replace("é".encode(), b"\xff\xff"),
    '"message_id" is cut short, or has a wrong length': GOOD[: BODY + 1] + b"\xfe" + b"\xff" * 8 + b"\x01",
    '"body" holds the unknown index 8': GOOD[:BODY] + b"\x10" + GOOD[BODY + 1 :],
    '"body" holds the unknown index -1': REVERT[:BODY] + b"\x01" + REVERT[BODY + 1 :],
    '"kind" holds the unknown index 3; expected 0 to 2': VALUES[1][: BODY + 1]
    + b"\x06"
    + VALUES[1][BODY + 2 :],
    '"kind" holds the unknown index -1': VALUES[1][: BODY + 1] + b"\x01" + VALUES[1][BODY + 2 :],
    '"admitted_at" holds the unknown index -2': GOOD[:-1] + b"\x03",
    '"attachments" is cut short': VALUES[1].replace(b"\x02\x02\x02a", b"\x02" + b"\xfe" * 8 + b"\x01\x02a"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_value_is_rejected_by_name_and_costs_only_itself(cause):
    for verdict in (*verdicts(BAD[cause]), *verdicts(BAD[cause], VALUES[1])):
        assert verdict.code == "undecodable"
        assert cause in verdict.reason
        assert "secret" not in verdict.reason


def test_two_values_that_only_together_make_two_records_are_both_rejected():
    decoded = EVENTS.decode([GOOD] * LARGE + [GOOD[:20], GOOD[:11] + GOOD[20:] + GOOD[11:]])
    assert [isinstance(each, Rejected) for each in decoded] == [False] * LARGE + [True, True]


@settings(max_examples=300)
@given(st.sampled_from(VALUES), st.integers(BODY, 60), st.integers(0, 2), st.binary(max_size=3))
def test_the_verdict_on_a_damaged_value_does_not_depend_on_its_batch(value, at, removed, inserted):
    alone, among = verdicts(value[:at] + inserted + value[at + removed :], value)
    assert repr(alone) == repr(among)


def test_a_value_of_8_mib_is_read_and_one_byte_more_is_not():
    def of_size(size):
        (value,) = EVENTS.encode([Delta("c", "e", "m", "p", "x" * (size - 28))])
        assert len(value) == size
        return value

    assert all(isinstance(each, Delta) for each in verdicts(of_size(EVENT_BYTES_MAX)))
    assert [each.code for each in verdicts(of_size(EVENT_BYTES_MAX + 1))] == ["too_large"] * 2


def test_a_wrong_count_before_megabytes_of_zeros_is_given_up_early():
    value = BAD['"attachments" is cut short'] + bytes(EVENT_BYTES_MAX - 1000)
    assert [each.code for each in verdicts(value, VALUES[1])] == ["too_large"] * 2


def test_a_batch_beyond_arrows_limit_is_done_in_parts(monkeypatch):
    monkeypatch.setattr(columns, "BATCH_BYTES_MAX", 100 * len(GOOD))
    assert EVENTS.decode(EVENTS.encode([DELTA] * 500)) == [DELTA] * 500


def test_a_batch_that_is_read_and_written_in_parts_keeps_its_order():
    deltas = [Delta("c", str(number), "m", "p", "text") for number in range(2 * COLUMNS_RECORDS_MAX + 1)]
    values, numbers = EVENTS.encode(deltas), range(len(deltas))
    logged = events_of(encode_entries(["c"] * len(deltas), numbers, numbers, numbers, numbers, values))
    assert EVENTS.decode(values) == deltas
    assert [(event.seq, event.event_id) for event in logged] == [(number, str(number)) for number in numbers]


def test_arrow_is_imported_only_for_real_work_and_pandas_never():
    script = """
import json, sys
from tests.schemas.samples import CLAIM, MESSAGE, EVENTS, Message
for count in 100, 10_000:
    EVENTS.decode(EVENTS.encode([CLAIM, MESSAGE, Message("c", "e", "m", "user")] * count))
    print(json.dumps(sorted({"pyarrow", "pandas"} & sys.modules.keys())))
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert list(map(json.loads, lines)) == [[], ["pyarrow"]]
