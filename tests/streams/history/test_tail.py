import json
import subprocess

import pytest

from tests.streams.history.samples import PR, conversation, printed, prompt, turnfold
from tests.workers import TURNFOLD


def test_json_has_the_fields_of_each_topic(history):
    def tail(topic):
        return printed(turnfold("tail", topic, "--conversation", "c1", "--json", *history.flags))

    assert [(event["seq"], "admitted_at" in event) for event in tail("log")] == [
        (n, True) for n in range(1, 14)
    ]
    merged = {"subject": PR, "before": ["open"], "after": ["merged"], "event_id": "e5", "seq": 5}
    assert merged.items() <= tail("state")[1].items()
    assert [(each["status"], each["event_ids"]) for each in tail("conflicts")] == [("opened", ["e11", "e12"])]
    assert [each["stale_subjects"] for each in tail("provenance")] == [[PR], []]


@pytest.mark.parametrize(
    ("topic", "expected"),
    [
        ("events", 'u2/p text "Ship it"'),
        ("log", "c1     5  claim       pull_request acme/app#7 merged"),
        ("state", "pull_request acme/app#7 open → merged (e5, by "),
        ("conflicts", "opened      check_run 9 failure vs success"),
        ("provenance", "stale       a1 built on seq 3 (inferred) before pull_request acme/app#7 changed"),
        ("transcript", "tombstone"),
        ("turns", 'failed      u2 acme/small APIError "overloaded" (can be retried)'),
        ("conversations", "open conflicts: 1"),
        ("dead-letters", "[id_reused]"),
        ("control", '"shards":4'),
    ],
)
def test_a_person_gets_one_line_for_each_record(history, topic, expected):
    lines = turnfold("tail", topic, *history.flags).stdout.splitlines()
    assert len(lines) == len(history.records(topic))
    assert any(expected in line for line in lines)
    assert all(map(str.isprintable, lines))


def test_an_unknown_topic_gets_the_known_ones(history):
    result = turnfold("tail", "states", *history.flags)
    assert (result.exit_code, "expected one of events, log, state" in result.stderr) == (2, True)


def test_follow_prints_each_record_as_it_comes(pipeline):
    command = [*TURNFOLD, "tail", "events", "--follow", "--json", *pipeline.flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as tail:
        try:
            for event in conversation("c", *prompt("u", "hello")):
                pipeline.send([event])
                assert json.loads(tail.stdout.readline()) == event
        finally:
            tail.kill()
