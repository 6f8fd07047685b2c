import csv
import io
import json
import random
from zoneinfo import ZoneInfo

import pytest

from turnfold.schemas.events import Error, Subject
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.sources.dumps.ordering import History
from turnfold.streams.sources.dumps.reading import load_dump
from turnfold.streams.sources.dumps.times import TimeSpelling

AT_US = 1772359200_000_000
HEADER = "conversation_id,id,created_at,ts,turn_seq,type"


def row(id, created_at=1, ts=1, turn_seq=1, **fields):
    order = {"id": id, "created_at": created_at, "ts": ts, "turn_seq": turn_seq}
    return {"conversation_id": "c", **order, "type": "revert", **fields}


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({column: None for each in rows for column in each}), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.fixture
def load(files):
    def load(*contents, **options):
        with History() as history:
            paths = map(files.write, contents)
            batches = [
                batch for path in paths for batch in load_dump(history, path, TimeSpelling(), **options)
            ]
            ordered = list(history.batches())
        rejections = {each.line: each.reason for batch in batches + ordered for each in batch.rejections}
        return [event for batch in ordered for event in batch.events], rejections

    return load


@pytest.mark.parametrize("write", [list, json.dumps, as_csv])
def test_rows_sort_by_created_at_ts_turn_seq_and_id_across_files(load, write):
    rows = [row("z", 1, 9), row("y", 2, 1, 9), row("x", 2, 2, 2), row(9, 2, 2, 10), row(10, 2, 2, 10)]
    rows += [row("a", 2, 2, 10), row("0", 2, 2, None), row("1", 2, None), row("2", None, 3)]
    rows += [row("m2", "2026-03-01 10:00:00.000001+00", 2), row("m1", "2026-03-01 11:00:00.000002+01", 1)]
    shuffled = random.Random(1).sample(rows, len(rows))
    events, rejections = load(write(shuffled[:5]), write(shuffled[5:]))
    assert ([event.event_id for event in events], rejections) == ([str(each["id"]) for each in rows], {})


def test_admitted_at_is_its_own_else_ts_else_created_at_but_not_before_the_latest(load):
    rows = [row("a", 1, None), row("b", 2, 50), row("c", 3, 20, admitted_at=30), row("d", 5, None)]
    events, _ = load([*rows, row("b", 4, 99), row("e", 70, None), row("f", None, None, conversation_id="d")])
    assert [(each.observed_at, each.admitted_at) for each in events] == [
        *[(None, 1), (50, 50), (20, 30), (None, 50), (None, 70), (None, 0)]
    ]


def test_an_id_with_other_content_is_rejected_at_its_line(load):
    events, rejections = load([row("a", 2, message_id="m"), row("a", 1)])
    assert (events[0].message_id, len(events)) == (None, 1)
    assert "id_reused" in rejections[1]


def test_a_printed_log_keeps_its_order(load):
    printed = [{"conversation_id": "c", "event_id": f"e{n}", "type": "revert", "seq": n} for n in (10, 9)]
    events, _ = load([each | {"admitted_at": 20 - each["seq"]} for each in printed])
    assert [(each.event_id, each.admitted_at) for each in events] == [("e9", 11), ("e10", 10)]


def test_flat_columns_fill_nested_and_typed_fields(load):
    claim = row("a", type="CLAIM", kind="state_change", authority="human", state="open", version="12.0")
    message = row(
        "b", 7, type="message", message_id=4, role="user", synthetic="t", cost="0.5", error_name="E"
    )
    (first, second), _ = load(as_csv([claim | {"subject_type": "pr", "subject_id": 7}, message]))
    assert (first.subject, first.version) == (Subject("pr", "7"), 12)
    assert (second.message_id, second.created_at, second.synthetic, second.cost) == ("4", 7, True, 0.5)
    assert second.error == Error("E")


@pytest.mark.parametrize("column", ["body", "payload"])
def test_a_json_column_may_hold_the_event(load, column):
    body = {"type": "message", "message_id": "m", "role": "user", "completed_at": "2026-03-01T10:00:00Z"}
    (event,), _ = load(as_csv([row("a", 5, 6, type=None, **{column: json.dumps(body)})]))
    assert (event.created_at, event.completed_at, event.observed_at) == (None, AT_US // 1000, 6)
    assert load([row("a", 5, 6, **{column: body})]) == ([event], {})


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_csv_as_people_save_it_gives_the_same_events(load, delimiter):
    clean = as_csv(
        [row("a", type="delta", message_id="m", part_id="p", text=' x,;"\n|')], delimiter=delimiter
    )
    header, rest = clean.split("\r\n", 1)
    header = header.replace("conversation_id", " Conversation ID").replace("turn_seq", "turnSeq").upper()
    events, rejections = load(f"\ufeffEvents of March\r\n\r\n{header}\r\n{delimiter * 3}\r\n{rest}\r\n")
    assert (events, rejections) == load(clean)
    assert events[0].text == ' x,;"\n|'


@pytest.mark.parametrize("null", ["", "NULL", "\\N"])
def test_nulls_as_databases_spell_them(load, null):
    part = row("a", 1, null, null, type="part", message_id="m", part_id="p", part_type="tool", text=null)
    (event, delta), _ = load(as_csv([part, part | {"id": "b", "type": "delta"}]))
    assert (event.observed_at, event.text, delta.text) == (None, None, null)


@pytest.mark.parametrize("column", HEADER.split(","))
def test_a_missing_column_is_named(load, column):
    with pytest.raises(TurnfoldError, match=f":1: missing column in the CSV header: {column};"):
        load(as_csv([{name: value for name, value in row("a").items() if name != column}]))


def test_a_delta_is_not_emptied_for_want_of_its_column(load):
    _, rejections = load(as_csv([row("a", type="delta", message_id="m", part_id="p")]))
    assert '"text"' in rejections[2]


def test_a_cost_must_be_finite(load):
    _, rejections = load(as_csv([row("a", type="message", message_id="m", role="user", cost="NaN")]))
    assert '"cost": "NaN" is not a number' in rejections[2]


def test_the_caller_may_name_the_conversation(load):
    (event,), _ = load("id,created_at,ts,turn_seq,type\na,1,1,1,revert", conversation_id="given")
    assert event.conversation_id == "given"


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ("c,x,1,2026-03-01 10:00:00,1,revert", '"ts": "2026-03-01 10:00:00" has no time zone'),
        ("c,x,01/02/2026,1,1,revert", '"created_at": "01/02/2026" is not a time'),
        ("c,x,1,1772359200,1,revert", "--epoch-unit"),
        ("c,x,1,1.77236E+12,1,revert", "not a time"),
        ("c,x,1,1,1.5,revert", "turn_seq"),
        ("c,x,1,1,1.000,revert", "turn_seq"),
        ("c,,1,1,1,revert", '"id"'),
        ("c,x,,,,revert", "to be ordered by"),
        ("c,x,1,1,1", "5 cells"),
        ("c,x,1,1,1,revert,more", "7 cells"),
        ('c,"x"y,1,1,1,revert', "not valid CSV"),
        ("c,\udce9,1,1,1,revert", "UTF-8"),
    ],
)
def test_a_broken_row_is_named_and_costs_only_itself(load, broken, cause):
    text = f'{HEADER}\nc,"two\nlines",1,1,1,revert\n{broken}\nc,b,2,2,2,revert\n'
    events, rejections = load(text.encode(errors="surrogateescape"))
    assert (len(events), list(rejections)) == (2, [4])
    assert cause in rejections[4]


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-01T10:00:00Z", "2026-03-01 10:00:00+00", "2026-03-01 10:00:00 UTC", "2026-03-01t10:00z"),
        *("2026-03-01 12:00:00.0000000 +02:00", "2026-03-01 02:00:00.000 -0800", "1772359200000"),
        *("2026-03-01 11:00:00 +0100 CET", "1772359200000.0"),
    ],
)
def test_times_as_databases_spell_them(text):
    assert TimeSpelling().microseconds(text) == AT_US


def test_a_zone_and_a_unit_may_be_given():
    spelling = TimeSpelling(ZoneInfo("Europe/Berlin"), "s")
    assert spelling.microseconds("2026-03-01 11:00:00") == spelling.microseconds("1772359200.0") == AT_US
    with pytest.raises(ValueError, match="ambiguous"):
        spelling.microseconds("2026-10-25 02:30:00")
