import json

import pytest
from msgspec.structs import replace

from tests.schemas.samples import CLAIM, DELTA, LARGE, newer_schema, written_with
from turnfold.schemas.codec import EVENTS, LOG
from turnfold.schemas.framing import confluent_header, header_of
from turnfold.schemas.log import LOG_FORMAT, NewerLogFormat, decode_entries, encode_entries, events_of
from turnfold.schemas.outputs import LogEntry
from turnfold.schemas.rejection import Rejected


def logged(values, header=None):
    count = len(values)
    return encode_entries(
        ["c"] * count, range(1, count + 1), [500] * count, [3] * count, [70] * count, values, header
    )


@pytest.mark.parametrize("header", [None, confluent_header(12)])
@pytest.mark.parametrize("count", [0, 1, LARGE])
def test_entries_give_back_the_producers_bytes_with_no_registry(count, header):
    events = [DELTA, replace(CLAIM, admitted_at=1, authority="since dropped")] * count
    values = EVENTS.encode(events)
    entries = logged(values, header)

    assert decode_entries(entries) == [
        LogEntry(LOG_FORMAT, "c", n, 500, 3, 70, v) for n, v in enumerate(values, 1)
    ]
    assert events_of(entries) == [replace(event, seq=n, admitted_at=500) for n, event in enumerate(events, 1)]


def test_another_writers_event_is_read_with_its_kept_schema_and_never_skipped():
    value = written_with(newer_schema(), DELTA)
    kept = {header_of(value): json.dumps(newer_schema())}
    assert events_of(logged([value]), kept.get) == [replace(DELTA, seq=1, admitted_at=500)]
    with pytest.raises(Rejected, match="seq 1 cannot be read"):
        events_of(logged([value]))


@pytest.mark.parametrize("read", [decode_entries, events_of])
def test_a_newer_format_stops_the_reader_whatever_its_layout(read):
    entries = logged(EVENTS.encode([DELTA] * LARGE))
    same_layout = LOG.encode([replace(decode_entries(entries)[0], format=LOG_FORMAT + 1)])[0]
    other_layout = b"\xc3\x01" + bytes(8) + bytes([2 * (LOG_FORMAT + 1)]) + b"\xff"
    for newer in same_layout, other_layout:
        with pytest.raises(NewerLogFormat, match=f"format {LOG_FORMAT + 1}"):
            read([*entries, newer])
    for damaged in entries[0][:-1], LOG.header, b"":
        with pytest.raises(Rejected):
            read([*entries, damaged])
