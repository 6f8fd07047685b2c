import gzip
import itertools
import json
import os
import sys
import tracemalloc
from types import SimpleNamespace

import pytest
from hypothesis import given, strategies as st

from tests.streams.sources.files import jsonl, native, read
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.sources.batch import Rejection
from turnfold.streams.sources.documents import split_documents
from turnfold.streams.sources.layout import split_records
from turnfold.streams.sources.reading import read_file
from turnfold.streams.sources.records import RECORD_BYTES_MAX

EVENTS = [native("a"), native("b", source='}]"\\'), native("c")]
LINES = jsonl(*EVENTS)
LAYOUTS = {
    "lines": (LINES, [1, 2, 3]),
    "no last newline": (LINES.strip(), [1, 2, 3]),
    "windows": ("\ufeff" + LINES.replace("\n", "\r\n\r\n"), [1, 3, 5]),
    "old mac": (LINES.replace("\n", "\r"), [1, 2, 3]),
    "joined with marks": ("".join("\ufeff" + jsonl(event) for event in EVENTS), [1, 2, 3]),
    "indented": ("\n  " + LINES.replace("\n", " \n\t"), [2, 3, 4]),
    "array": (json.dumps(EVENTS), [1, 1, 1]),
    "array of lines": ("[\n" + ",\n".join(map(json.dumps, EVENTS)) + "\n]", [2, 3, 4]),
    "pretty array": (json.dumps(EVENTS, indent=2), [2, 8, 15]),
    "pretty objects": ("\n".join(json.dumps(event, indent=0) for event in EVENTS), [1, 7, 14]),
    "event stream": ("".join(f": ping\nid: 7\nevent: x\ndata:{jsonl(e)}\n" for e in EVENTS), [4, 9, 14]),
    "event stream, no gaps": ("".join(f"data: {jsonl(event)}" for event in EVENTS), [1, 2, 3]),
    "data on many lines": (
        "".join(
            "data: " + json.dumps(event, indent=1).replace("\n", "\ndata: ") + "\n\n" for event in EVENTS
        ),
        [1, 8, 16],
    ),
}


def records(chunks, split=split_records):
    return list(itertools.chain.from_iterable(split(iter(chunks))))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_events_and_its_own_lines(files, layout):
    text, lines = LAYOUTS[layout]
    result = files.read(text)
    assert (result.events, result.lines, result.rejections) == (files.read(LINES).events, lines, {})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_does_not_matter_how_the_bytes_arrive(layout):
    data = LAYOUTS[layout][0].encode()
    whole = [(line, json.loads(text)) for line, text in records([data])]
    for size in (1, 2, 7):
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        assert [(line, json.loads(text)) for line, text in records(chunks)] == whole


AWKWARD = st.text('"\\{}[],\n é')
VALUES = st.recursive(AWKWARD, lambda inner: st.lists(inner) | st.dictionaries(AWKWARD, inner), max_leaves=5)


@given(
    st.lists(st.dictionaries(AWKWARD, VALUES, max_size=3)), st.sampled_from([None, 0, 2]), st.integers(1, 40)
)
def test_an_array_is_cut_where_a_parser_would_cut_it(objects, indent, size):
    data = json.dumps(objects, indent=indent).encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert [json.loads(text) for _, text in records(chunks, split_documents)] == objects


@pytest.mark.parametrize(
    "broken",
    [
        "{",
        "[",
        "]",
        "[1, 2]",
        "null",
        "oops",
        '{"a":',
        '{"a": [',
        '{"a": "cut',
        '{"info":',
        '[{"a":',
        "{}",
        '{"type": "nonsense"}',
        pytest.param("[" * 100_000, id="deep"),
        pytest.param('{"a":' * 9999, id="deeper"),
    ],
)
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_broken_line_costs_only_itself(files, broken, place):
    lines = LINES.splitlines()
    lines.insert(place, broken)
    result = files.read("\n".join(lines))
    assert (result.ids, list(result.rejections)) == (["a", "b", "c"], [place + 1])


@pytest.mark.parametrize("broken", ["7", '"x]"', "[]", '{"a" 1}', '{"a": "cut\n  }', "[" * 5000 + "]" * 5000])
def test_a_broken_element_costs_only_itself(files, broken):
    result = files.read(f"[\n  {json.dumps(EVENTS[0])},\n  {broken},\n  {json.dumps(EVENTS[2])}\n]")
    assert (result.ids, list(result.rejections)) == (["a", "c"], [3])


def test_an_event_cut_short_in_a_stream_costs_only_itself(files):
    result = files.read('data: {"type": "sig\n' + "".join(f"data: {jsonl(event)}" for event in EVENTS))
    assert (result.ids, list(result.rejections)) == (["a", "b", "c"], [1])


@pytest.mark.parametrize("cut", [1, 20])
def test_an_array_that_ends_early_says_so(files, cut):
    result = files.read(json.dumps(EVENTS)[:-cut])
    assert result.ids[:2] == ["a", "b"]
    assert "the file ends" in result.rejections[1]


@pytest.mark.parametrize("start", [b'{"text": "', b'[{"text": "', b'data: {"text": "'])
def test_a_huge_record_is_refused_without_being_held(start):
    megabyte = b"x" * 2**20
    end = b'"}]' if start.startswith(b"[") else b'"}'
    tracemalloc.start()
    found = records(itertools.chain([start], itertools.repeat(megabyte, 100), [end + b"\n" + LINES.encode()]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "8 MiB" in str(found[0][1])
    assert [line for line, _ in found] == [1, 2, 3, 4]
    assert peak < 1.5 * RECORD_BYTES_MAX


def test_a_record_of_endless_brackets_is_given_up(files):
    result = files.read('[{"a": [' + "[]," * 600_000 + "\n" + LINES)
    assert result.ids == ["a", "b", "c"]
    assert "objects and arrays" in result.rejections[1]


def test_an_event_over_the_limit_is_refused_by_name(files):
    result = files.read([native("big", source="x" * 9 * 2**20), native("a")])
    assert result.ids == ["a"]
    assert "8 MiB" in result.rejections[1]


def test_deep_nesting_is_refused_by_name(files):
    deep = "[" * 20_000 + "]" * 20_000
    result = files.read(f'{{"type": "session.idle", "properties": {deep}}}\n' + LINES)
    assert "nested too deeply" in result.rejections[1]


def test_a_native_event_is_not_given_a_conversation(files):
    result = files.read([{"event_id": "a", "type": "revert"}], conversation_id="given")
    assert "conversation_id" in result.rejections[1]


def test_authorities_are_checked_only_when_given(files):
    claim = native("a", type="claim", kind="historical_observation", authority="oracle")
    assert files.read([claim]).ids == ["a"]
    assert "oracle" in files.read([claim], authorities=["human"]).rejections[1]


def test_a_named_format_refuses_other_shapes(files):
    both = [native("a"), {"type": "session.idle", "properties": {"sessionID": "s"}}]
    assert files.read(both).rejections == {}
    assert list(files.read(both, format="turnfold").rejections) == [2]
    assert list(files.read(both, format="kilo").rejections) == [1]
    assert list(files.read(both, format="github").rejections) == [1, 2]


def test_a_line_that_is_not_utf8_is_named(files):
    result = files.read(LINES.encode().replace(b'"a"', b'"\xe9"'))
    assert result.ids == ["b", "c"]
    assert "UTF-8" in result.rejections[1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (LINES.encode("utf-16"), "UTF-16"),
        (LINES.encode("utf-16-le"), "not UTF-8"),
        (gzip.compress(b"{}"), "gzip"),
    ],
    ids=["utf-16", "utf-16 unmarked", "gzip"],
)
def test_a_file_that_is_not_text_is_named(files, data, cause):
    with pytest.raises(TurnfoldError, match=cause):
        files.read(data)


def test_a_directory_and_a_missing_file_are_named(tmp_path):
    with pytest.raises(TurnfoldError, match="is a directory"):
        read(tmp_path)
    with pytest.raises(TurnfoldError, match="gone: no such file"):
        read(tmp_path / "gone")


def test_a_pipe_is_read_as_it_arrives(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as out, os.fdopen(writing, "wb", buffering=0) as into:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=out))
        batches = read_file("-")
        for event, frame in zip(EVENTS, ["{}", "data: {}", "{}"], strict=True):
            into.write(frame.format(jsonl(event)).encode())
            assert [each.event_id for each in next(batches).events] == [event["event_id"]]


def test_a_rejection_is_one_harmless_line():
    assert str(Rejection("a\nb", 3, "é \x1b[2J\u202e")) == "a\\nb:3: é \\x1b[2J\\u202e"
