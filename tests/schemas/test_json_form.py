import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from tests.schemas.samples import CLAIM, DELTA, MESSAGE
from turnfold.schemas.events import Delta, Revert
from turnfold.schemas.json_form import TIME_FIELDS, event_from_dict, event_from_json, parse_time, to_json
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import EVENT_BYTES_MAX

START = b'{"type": "revert", "conversation_id": "c", "event_id": "e", '


def changed(event, **fields):
    return json.loads(to_json(event)) | fields


def rejection(read, given):
    with pytest.raises(Rejected) as caught:
        read(given)
    return caught.value


@pytest.fixture(params=["line", "dict"])
def read(request):
    return (
        event_from_dict if request.param == "dict" else lambda obj: event_from_json(json.dumps(obj).encode())
    )


@pytest.mark.parametrize("event", [DELTA, CLAIM, MESSAGE])
def test_a_printed_log_reads_back_without_its_seq(read, event):
    admitted = replace(event, admitted_at=5)
    assert read(changed(replace(admitted, seq=9))) == admitted


def test_null_is_absent_and_unknown_fields_are_ignored(read):
    noisy = changed(DELTA, offset=None, seq=None, source=None, created_at="never", extra={"deep": [1]})
    assert read(noisy) == replace(DELTA, offset=None)


@pytest.mark.parametrize(
    ("written", "meant"), [("observedAt", "observed_at"), ("Version", "version"), ("verison", "version")]
)
def test_a_misspelt_field_is_refused_unless_the_right_one_is_there_too(read, written, meant):
    both = changed(CLAIM, **{written: 5, meant: 7})
    assert getattr(read(both), meant) == 7
    del both[meant]
    assert rejection(read, both).reason == f'unknown field "{written}"; expected "{meant}"'


@pytest.mark.parametrize("field", TIME_FIELDS)
def test_every_time_may_be_iso_8601_but_needs_a_zone(read, field):
    assert getattr(read(changed(MESSAGE, **{field: "1970-01-01T02:00:01.5+02:00"})), field) == 1500
    assert getattr(read(changed(MESSAGE, **{field: 1500.0})), field) == 1500
    reason = rejection(read, changed(MESSAGE, **{field: "2026-01-01T10:00"})).reason
    assert reason.startswith(f'"{field}": "2026-01-01T10:00" has no time zone')


@pytest.mark.parametrize(
    "text",
    ["2026-01-01T00:00:00Z", "2026-01-01t00:00:00.000999z", " 2026-01-01 01:00:00+01", "20251231T1900-0500"],
)
def test_spellings_of_one_instant_agree(text):
    assert parse_time(text) == 1_767_225_600_000


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ([], "an event is a JSON object, not a list"),
        (changed(DELTA, type=None), 'missing field "type"'),
        (changed(DELTA, type="__class__"), 'unknown type "__class__"; expected one of claim, message'),
        (changed(DELTA, text=None), 'missing field "text"'),
        (changed(DELTA, text=["secret"]), '"text" is a list; expected text'),
        (changed(DELTA, offset=True), '"offset" is a boolean; expected a whole number'),
        (changed(DELTA, offset=1.5), '"offset" is a fractional number'),
        (changed(DELTA, offset=2**63), '"offset" is out of range'),
        (changed(DELTA, observed_at="yesterday"), '"observed_at": "yesterday" is not a time'),
        (changed(CLAIM, kind="\x1b" + "k" * 99), 'unknown kind "\\u001b' + "k" * 59 + '..."'),
        (changed(CLAIM, subject={"type": "pr"}), 'missing field "subject.id"'),
        (changed(CLAIM, attachments=[{"id": 1}]), '"attachments[0].id" is a number'),
        (changed(MESSAGE, error="secret"), '"error" is text; expected an object'),
    ],
)
def test_a_mistyped_event_is_told_its_field_and_never_its_text(read, given, reason):
    rejected = rejection(read, given)
    assert (rejected.code, rejected.reason[: len(reason)]) == ("invalid", reason)
    assert "secret" not in rejected.reason


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (b'"source": "x"', "not valid JSON"),
        (b'"source": "x"} {}', "not valid JSON"),
        (b'"source": "\xff"}', "UTF-8"),
        (b'"source": "\\ud83d"}', "not valid JSON"),
        (b'"x": ' + b"[" * 1_000_000, "nested too deeply"),
    ],
    ids=["cut", "two", "bytes", "surrogate", "nested"],
)
def test_what_is_not_json_is_undecodable(rest, cause):
    rejected = rejection(event_from_json, START + rest)
    assert (rejected.code, cause in rejected.reason) == ("undecodable", True)


def test_half_a_surrogate_pair_is_refused_before_it_reaches_an_encoder():
    assert (
        '"source" holds half' in rejection(event_from_dict, changed(Revert("c", "e"), source="\ud83d")).reason
    )


def test_the_size_limit_counts_the_events_bytes_and_not_its_escapes(read):
    fitting = Delta("c", "e", "m", "p", "\n" * (EVENT_BYTES_MAX - 100))
    assert read(changed(fitting)) == fitting
    assert rejection(read, changed(DELTA, text="x" * EVENT_BYTES_MAX)).code == "too_large"


def test_reading_json_imports_no_avro_library():
    script = (
        "import sys, turnfold.schemas.json_form; sys.exit(bool({'fastavro', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
