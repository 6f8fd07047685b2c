"""Real recordings and webhooks, where they are at hand."""

import json

import pytest

from tests.streams.sources.files import fold, outcomes, read
from turnfold.streams.errors import TurnfoldError


def test_every_file_is_read_and_a_second_reading_adds_nothing(shared):
    paths = sorted(path for path in shared.glob("data/[gko]*/**/*") if path.is_file())
    assert len(paths) > 80
    assert all(read(path).events for path in paths)
    assert fold(*paths, *paths, conversation_id="hooks") == fold(*paths, conversation_id="hooks")


def test_an_export_keeps_every_message_and_part(shared):
    for path in shared.glob("data/opencode-export/*/*.json"):
        messages = json.loads(path.read_bytes())["messages"]
        (state,) = fold(path).values()
        rows = [
            (row["message_id"], [part["part_id"] for part in row["parts"]]) for row in state["transcript"]
        ]
        assert rows == [(each["info"]["id"], [part["id"] for part in each["parts"]]) for each in messages]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sse-global.raw", ["failed"]),
        ("abort.sse", ["stopped"]),
        ("error-402.sse", ["failed"]),
        ("plain.sse", ["completed"]),
        ("session-explicit-abort.jsonl", ["completed", "stopped"]),
        ("revert.json", ["completed", "completed"]),
    ],
)
def test_turns_end_as_they_did(shared, name, expected):
    (state,) = fold(*shared.glob(f"data/**/{name}")).values()
    assert outcomes(state) == expected


def test_containers_of_other_records_are_refused_by_name(shared):
    for path in shared.glob("data/avro/*.avro"):
        with pytest.raises(TurnfoldError, match="Weather"):
            read(path)
