"""Derived ids: the same for the same event, however it is recorded, and different for any other."""

import json

import pytest

from tests.streams.sources.bus import delta, in_cloud, part, prompt, reply, status, turn, with_ids, with_times
from tests.streams.sources.files import outcomes, texts
from turnfold.streams.sources.identity import Recent, digest

STREAM = turn(1) + turn(2)
recordings = pytest.mark.parametrize("record", [list, with_ids, with_times, in_cloud])


def story(state):
    return texts(state), outcomes(state), state["busy"]


@recordings
def test_a_longer_copy_admits_only_what_is_new(files, record):
    whole = record(STREAM)
    expected = files.fold(whole)
    assert expected["watermark"] == len(STREAM)
    for cut in range(1, len(whole) + 1):
        assert files.fold(whole[:cut], whole) == expected


@recordings
def test_a_reconnect_loses_nothing(files, record):
    whole = record(STREAM)
    for cut in range(1, len(whole)):
        state = files.fold(whole[:cut], whole[cut:])
        assert (state["watermark"], story(state)) == (len(whole), story(files.fold(whole)))


@pytest.mark.parametrize("record", [with_ids, with_times, in_cloud])
def test_overlapping_recordings_tell_one_story(files, record):
    whole = record(STREAM)
    for start in range(1, len(whole)):
        assert story(files.fold(whole, whole[start:])) == (["ééé"] * 2, ["completed"] * 2, False)


@pytest.mark.parametrize("record", [with_ids, in_cloud])
def test_a_stream_that_replays_itself_moves_no_offset(files, record):
    whole = record(turn(1)[:6])
    assert texts(files.fold(whole[:5] + whole)) == ["éé"]


def test_ids_do_not_depend_on_name_whitespace_or_key_order(files):
    pretty = json.dumps(STREAM, indent=3, sort_keys=True, ensure_ascii=False)
    assert files.read(pretty, name="one.json").ids == files.read(STREAM, name="two.jsonl").ids


def test_identical_deltas_and_signals_stay_apart(files):
    stream = [reply("a", 1), delta("ha"), delta("ha"), *[status("busy"), status("idle")] * 2, status("busy")]
    state = files.fold(stream)
    assert (texts(state), state["watermark"], state["busy"]) == (["haha"], len(stream), True)


def test_a_part_may_change_back_and_start_over(files):
    stream = [reply("a", 1), part("x"), delta("y"), part("long"), part("x"), delta("y")]
    assert texts(files.fold(stream)) == ["xy"]


def test_a_message_that_is_sent_again_unchanged_is_a_repeat(files):
    assert files.fold([prompt("u", 1), prompt("u", 1, summary={"diffs": []})])["watermark"] == 1


def test_a_sources_own_id_is_kept(files):
    assert files.read(with_ids(STREAM)).ids == [f"evt_{number}" for number in range(len(STREAM))]


def test_derived_ids_never_change(files):
    """Logs hold these. New ones would admit every recording again."""
    assert [digest("a", {"b": 1}), *files.read(turn(1)).ids[:5]] == [
        "aed55152c9f75d7c090e3ef6",
        "oc-4786ee4c704d1e4b73b25a94",
        "oc-366ecf8ad4aa02d1706cb2ea",
        "oc-69687f206c77ee6317863ee8",
        "oc-63d9df3b79ae6cd6d6857908",
        "oc-94ed79060c24c9388be41192",
    ]


def test_memory_keeps_what_is_used_and_forgets_the_rest():
    recent = Recent(size=10)
    for number in range(100):
        recent.put(number, "value")
        assert recent.get(0) == "value"
    assert (recent.get(1), recent.get(95)) == (None, "value")
