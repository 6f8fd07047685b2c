import random
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime

import duckdb
import pandas
import polars
import pytest

from tests.streams.history.samples import (
    NOON,
    assert_export_shows,
    claim,
    conversation,
    exported,
    printed,
    prompt,
    reply,
    story,
    traffic,
    turnfold,
)
from turnfold.streams.history.export import parquet
from turnfold.streams.history.export.folder import TABLE_NAMES, locked_folder

KILLED_AT = """
import os, signal, sys
from turnfold.streams.cli.main import main
from turnfold.streams.history.export import folder, parquet, run

owner, name = sys.argv.pop(1).rsplit(".", 1)
original = getattr(eval(owner), name)
def then_die(*arguments):
    original(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
setattr(eval(owner), name, then_die)
main()
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def export(folder, *files):
    result = turnfold("export", folder, *files, "--json")
    assert result.exit_code in (0, 1), result.stderr
    return {line["table"]: (line["added"], line["removed"]) for line in printed(result, result.exit_code)}


def inodes(folder):
    return {f"{name}/{f.name}": f.stat().st_ino for name in TABLE_NAMES for f in (folder / name).iterdir()}


def test_a_turn_has_its_outcome_duration_and_cost_in_real_types(saved, out):
    export(out, saved(story()))
    columns = "turn_id, outcome, error.name, model, duration_ms, retries, output_tokens, cost, started_at"
    found = duckdb.sql(f"SELECT {columns} FROM '{out}/turns/*.parquet' ORDER BY sort_key").to_arrow_table()
    first, second = (tuple(row.values()) for row in found.to_pylist())
    started = datetime.fromtimestamp(NOON / 1000 + 2, UTC)
    assert first == ("u1", "completed", None, "acme/large", 4000, 0, 40, 0.25, started)
    assert second[:4] == ("u2", "failed", "APIError", "acme/small")


@pytest.mark.parametrize("events", [[], story()], ids=["empty", "filled"])
def test_duckdb_polars_and_pandas_read_the_folders_as_they_are(saved, out, events):
    added = export(out, saved(events))
    for name in TABLE_NAMES:
        frames = (
            duckdb.sql(f"FROM '{out}/{name}/*.parquet'").df(),
            polars.read_parquet(out / name),
            pandas.read_parquet(out / name),
        )
        assert [len(frame) for frame in frames] == [added[name][0]] * 3
        assert all("conversation_id" in frame.columns for frame in frames)
        assert bool(added[name][0]) == bool(events)


def test_incremental_exports_hold_the_rows_of_a_full_one(saved, out, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 100_000)
    monkeypatch.setattr(parquet, "ROW_GROUPS_MAX", 2)
    events, removed = traffic(seed=3, sessions=1500), 0
    for end in (*sorted(random.Random(3).sample(range(len(events)), 3)), None):
        file = saved(events[:end])
        removed += export(out, file)["turns"][1]
        assert_export_shows(out, printed(turnfold("replay", file, "--json"), status=1))
    export(tmp_path / "full", file)
    assert exported(out) == exported(tmp_path / "full")
    assert removed, "some turn changed between two exports"


def test_a_file_of_later_events_goes_on_from_the_export(saved, out, tmp_path):
    export(out, saved(story()[:4]))
    export(out, saved(story()[4:]))
    export(tmp_path / "full", saved(story()))
    assert exported(out) == exported(tmp_path / "full")


def test_only_files_whose_rows_changed_are_rewritten(saved, out):
    export(out, saved(story("done")))
    export(out, saved(story("going")[:4]))
    before = inodes(out)
    assert set(export(out, saved(story("done"))).values()) == {(0, 0)}
    assert inodes(out) == before
    export(out, saved(story("going")))
    changed = [name for name, inode in before.items() if inodes(out).get(name) != inode]
    assert sorted(name[: name.index("-")] for name in changed) == ["messages/000002", "turns/000002"]


def test_a_time_beyond_the_calendar_fails_no_query_and_is_kept(saved, out):
    odd = NOON * 1_000_000
    events = conversation("c", claim("a", observed_at=odd), reply("a", None, completed_at=odd), claim("b"))
    export(out, saved(events[:2]))
    assert turnfold("export", out, saved(events)).exit_code == 0
    found = duckdb.sql(f"SELECT year(observed_at), odd_times FROM '{out}/events/*.parquet' WHERE seq = 1")
    assert found.fetchall() == [(None, f'{{"admitted_at":{odd},"observed_at":{odd}}}')]
    assert [row["after"] for row in exported(out)["state_changes"]] == [["a"]]


@pytest.mark.parametrize("size", [999_000, 1_100_000, 8_000_000])
def test_large_events_are_exported_whole(saved, out, size):
    text = "x" * size
    file = saved(conversation("c", *prompt("u1", text), *prompt("u2", "go"), *prompt("u3", text)))
    export(out, file)
    assert_export_shows(out, printed(turnfold("replay", file, "--json")))
    assert sum(len(row["text"] or "") for row in exported(out)["events"]) == 2 * size + 2


@pytest.mark.parametrize("step", ["parquet.TableWriter._close", "run.remove_rows", "folder._sync"])
def test_a_killed_run_leaves_the_earlier_export_whole(saved, out, tmp_path, step):
    export(out, saved(story()[:4]))
    before, file = exported(out), saved(story())
    killed = subprocess.run([sys.executable, "-c", KILLED_AT, step, "export", out, file])
    assert killed.returncode == -signal.SIGKILL
    assert exported(out) == before
    export(out, file)
    export(tmp_path / "full", file)
    assert exported(out) == exported(tmp_path / "full")
    assert len(list(out.glob(".run-*"))) == 1


def test_a_folder_that_cannot_be_continued_is_refused_and_left_alone(saved, out, tmp_path):
    def refusal(folder, *options):
        result = turnfold("export", folder, saved(story()), *options)
        assert result.exit_code == 2
        return result.stderr

    export(out, saved(story()))
    before = exported(out)
    assert "other rules or authorities" in refusal(out, "--authorities", "runtime")
    assert "the export's folder comes first" in refusal(saved(story()))
    assert "without its symbolic links" in refusal(shutil.copytree(out, tmp_path / "copy"))
    with locked_folder(out):
        assert "another export is writing" in refusal(out)
    assert exported(out) == before
    max((out / "turns").iterdir()).unlink()
    assert "is gone" in refusal(out)
    (out / "manifest.json").write_text("{")
    assert "cannot be read" in refusal(out)
