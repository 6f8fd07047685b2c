import json
import os
import pty
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.streams.history.samples import NOON, claim, conversation, printed, prompt, story, traffic, turnfold
from turnfold.streams import TurnfoldError, replay
from turnfold.streams.history import folding, sorting


def test_snapshots_are_ordered_by_id_across_files(saved):
    names = ["b", "é", "B", "a\0", "\U0001f600", "\uffff", "a"]
    files = [saved(conversation(name, claim("open"))) for name in names]
    snapshots = printed(turnfold("replay", *files, "--json"))
    assert [snapshot["conversation_id"] for snapshot in snapshots] == sorted(names)


def test_a_conversation_goes_on_in_the_next_file(saved):
    whole = printed(turnfold("replay", saved(story()), "--json"))
    assert printed(turnfold("replay", saved(story()[:8]), saved(story()[5:]), "--json")) == whole


@pytest.mark.parametrize("as_of", [0, 1, 5, 99])
def test_as_of_a_seq_is_the_replay_of_that_many_events(saved, as_of):
    [snapshot] = printed(turnfold("replay", saved(story()), "--as-of", as_of, "--json"))
    assert snapshot["watermark"] == min(as_of, 13)
    assert list(replay(saved(story()[:as_of]))) == ([snapshot] if as_of else [])


@pytest.mark.parametrize(
    "as_of",
    [
        "2026-09-21T14:13:23Z",
        NOON + 3000,
        "2026-09-21 16:13:23+02:00",
        datetime.fromtimestamp(NOON / 1000 + 3, UTC),
    ],
)
def test_as_of_a_time_keeps_the_longest_start_admitted_by_then(saved, as_of):
    late = NOON + 9000
    events = conversation(
        "c",
        claim("a"),
        claim("a", event_id="e1", observed_at=late),  # A repeat is not admitted, so it ends nothing.
        claim("b"),
        claim("c", observed_at=None),
        claim("d", observed_at=NOON, admitted_at=late),
        claim("e", observed_at=NOON),
    )
    [snapshot] = replay(saved(events), as_of=as_of)
    assert [each["state"] for each in snapshot["claims"]] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("as_of", "cause"),
    [
        ("2026-09-21T14:02", "no time zone"),
        ("noon", "not a time"),
        ("-1", "not a seq"),
        (NOON // 1000, "epoch seconds"),
    ],
)
def test_a_bad_point_is_refused_by_name(saved, as_of, cause):
    result = turnfold("replay", saved(story()), f"--as-of={as_of}")
    assert (result.exit_code, cause in result.stderr) == (2, True)
    with pytest.raises(TurnfoldError, match=cause):
        replay(saved(story()), as_of=as_of)


@pytest.mark.parametrize("options", [[], ["--as-of", 1]])
def test_rejections_name_their_lines_wherever_the_replay_stops(saved, options):
    first = saved(conversation("c", claim("open"), claim("merged"), claim("x", "nobody")))
    second = saved(conversation("c", claim("open"), claim("closed")))
    result = turnfold("replay", first, second, "--json", *options)
    assert len(printed(result, status=1)) == 1
    unknown, reused = result.stderr.splitlines()
    assert unknown.startswith(f"{first}:3: unknown authority")
    assert reused.startswith(f"{second}:2: ")
    assert "id_reused" in reused


def test_the_python_call_warns_of_rejections_or_hands_them_over(saved):
    file, rejections = saved(conversation("c", claim("open"), claim("x", "nobody"))), []
    with pytest.warns(UserWarning, match=":2: unknown authority"):
        list(replay(file))
    assert len(list(replay(file, on_rejection=rejections.append))) == 1
    assert [rejection.line for rejection in rejections] == [2]


def test_one_conversation_can_be_picked_and_an_unknown_one_is_named(saved):
    file = saved([*story("c1"), *story("c2")])
    [snapshot] = printed(turnfold("replay", file, "--conversation", "c2", "--json"))
    assert snapshot["conversation_id"] == "c2"
    result = turnfold("replay", file, "--conversation", "c3")
    assert result.exit_code == 2
    assert 'no conversation "c3" in the files; they hold "c1", "c2"' in result.stderr


def test_other_authorities_give_other_states(saved):
    [snapshot] = replay(saved(story()), authorities=["automation", "source_control", "runtime"])
    assert snapshot["subjects"][1]["states"] == ["closed"]


@pytest.mark.parametrize("as_of", [[], ["--as-of", 20]])
def test_spilling_to_disk_changes_nothing(saved, monkeypatch, as_of):
    events = traffic(seed=2, tangles=10)
    files = [saved(events[start : start + 400]) for start in range(0, len(events), 400)]
    in_memory = turnfold("replay", *files, "--json", *as_of)
    monkeypatch.setattr(sorting, "HELD_BYTES_MAX", 250_000)
    monkeypatch.setattr(sorting, "BATCH_BYTES", 5000)
    monkeypatch.setattr(folding, "HELD_BYTES_MAX", 40_000)
    spilled = turnfold("replay", *files, "--json", *as_of)
    assert (printed(spilled, 1), spilled.stderr) == (printed(in_memory, 1), in_memory.stderr)


def test_a_person_sees_outcomes_states_conflicts_and_stale_replies(saved):
    text = " ".join(turnfold("replay", saved(story())).stdout.split())
    for expected in (
        "needs attention 1 open conflict 1 stale reply",
        "completed 1 4.0s large Is it merged?",
        "stale reply a1: pull_request acme/app#7 changed under it",
        "Ship it APIError: overloaded can be retried",
        "check_run 9 conflict: failure vs success",
        "pull_request acme/app#7 merged source_control",
    ):
        assert expected in text


def test_many_conversations_get_a_line_each(saved):
    lines = turnfold("replay", saved(e for n in range(30) for e in story(f"c{n:02}"))).stdout.splitlines()
    assert lines[29].startswith("c29")
    assert lines[29].endswith("1 completed  1 failed  2 subjects")


@pytest.mark.parametrize(
    "command",
    [["replay", "--transcript"], ["explain", "--message", "a"], ["diff", "--authorities", "human"]],
    ids=lambda command: command[0],
)
def test_text_of_producers_cannot_drive_the_terminal(saved, command):
    text = "[bold]:smile:[/oops]\x1b[2J\x9b\r"
    error = {"name": text, "message": text}
    ended = {"type": "message", "message_id": "a", "role": "assistant", "model": text, "error": error}
    events = conversation(text, claim(text, subject={"type": text, "id": text}), *prompt(text, text), ended)
    shown = turnfold(*command, saved(events), "--conversation", text).stdout
    assert "[bold]:smile:[/oops]\\x1b[2J\\x9b" in shown
    assert shown.replace("\n", "").isprintable()


def test_times_beyond_the_calendar_are_shown(saved):
    result = turnfold("replay", saved(conversation("c", claim("open", observed_at=2**63 - 1))))
    assert f"{2**63 - 1} ms" in result.stdout


def test_progress_goes_to_a_terminal_and_stays_out_of_the_results(saved):
    script = (
        "from turnfold.streams.cli import main, render_progress; render_progress.QUIET_S = 0; main.main()"
    )
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", script, "replay", saved(story()), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"13 records" in shown
    assert json.loads(done.stdout)["watermark"] == 13


def test_a_small_replay_imports_nothing_heavy(saved):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "turnfold.streams.cli",
        "replay",
        saved(story()),
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"pyarrow", "confluent_kafka", "faust", "rich", "fastavro", "rocksdict", "sqlite3"}
