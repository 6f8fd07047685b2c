"""Replay, explain, diff and export of the log, on real Kafka."""

import json
import random
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.streams.history.samples import (
    PR,
    assert_export_shows,
    exported,
    printed,
    states_by,
    states_of,
    story,
    traffic,
    turnfold,
)
from turnfold.schemas.control import Erasure, Generation
from turnfold.streams import replay
from turnfold.streams.history import topic
from turnfold.streams.history.export import from_topic
from turnfold.streams.kafka.control import write_control
from turnfold.streams.sources.reading import read_file
from turnfold.tables.ranking import Ranking


@pytest.fixture(scope="module")
def logged(history):
    """What `tail log --json` prints, as a file."""
    path = history.folder / "log.jsonl"
    path.write_bytes(turnfold("tail", "log", "--json", *history.flags).stdout_bytes)
    return path


def without_times(snapshots):
    """What does not depend on when events were admitted."""
    return [
        (
            s["conversation_id"],
            s["watermark"],
            [(turn["turn_id"], turn["outcome"]) for turn in s["turns"]],
            states_of(s),
        )
        for s in snapshots
        if not s["conversation_id"].startswith("tangle")
    ]


def test_the_log_and_the_sent_files_agree(history, saved):
    from_files = printed(turnfold("replay", saved(history.events), "--json"), status=1)
    from_log = printed(turnfold("replay", "--json", *history.flags))
    assert without_times(from_log) == without_times(from_files)
    assert [s["watermark"] for s in from_log] == [s["watermark"] for s in from_files]


def test_the_log_its_printed_form_and_the_export_agree_at_any_point(history, logged, tmp_path, monkeypatch):
    monkeypatch.setattr(topic, "BATCH_BYTES", 50_000)
    assert turnfold("export", tmp_path, *history.flags).exit_code == 0
    assert_export_shows(tmp_path, list(replay(logged)))
    changes = sorted(exported(tmp_path)["state_changes"], key=lambda row: row["seq"])
    rng = random.Random(1)
    for point in (None, *rng.sample(range(1, 40), 2), 300, rng.choice(changes)["admitted_at"]):
        snapshots = list(replay(settings=history.settings, as_of=point))
        assert snapshots == list(replay(logged, as_of=point))
        for snapshot in snapshots:
            own = [row for row in changes if row["conversation_id"] == snapshot["conversation_id"]]
            assert states_by(row for row in own if row["seq"] <= snapshot["watermark"]) == states_of(snapshot)


def test_a_script_with_no_main_guard_replays_and_exports_on_several_processes(history, logged, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"""
import json, pathlib
from turnfold.streams import Settings, replay
from turnfold.streams.history import topic
from turnfold.streams.history.export.from_topic import export_topic
topic.JOB_ENTRIES = 1000
settings = Settings({history.settings.brokers!r}, {history.settings.prefix!r})
print(json.dumps(list(replay(settings=settings, processes=2))))
export_topic(pathlib.Path({str(tmp_path / "out")!r}), topic.TopicSource(settings, processes=2))
"""
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == list(replay(logged))
    assert_export_shows(tmp_path / "out", json.loads(done.stdout))


def test_one_conversation_is_read_from_one_shard_and_no_group_is_joined(history, logged):
    assert len(topic.TopicSource(history.settings, "c1").ends) == 1
    for command in (["replay"], ["explain", "--subject", *PR.values()], ["diff", "--authorities", "runtime"]):
        options = [*command, "--conversation", "c1", "--json"]
        from_log = turnfold(*options, *history.flags)
        assert from_log.stdout == turnfold(*options, logged).stdout != ""
    groups = history.cluster.admin.list_consumer_groups().result().valid
    prefix = history.settings.prefix
    assert [group.group_id for group in groups if group.group_id.startswith(prefix)] == [prefix]


def test_an_unknown_conversation_or_prefix_is_named(history):
    result = turnfold("replay", "--conversation", "c", *history.flags)
    assert (result.exit_code, 'there is no conversation "c"' in result.stderr) == (2, True)
    result = turnfold("replay", *history.flags, "--prefix", "elsewhere")
    assert (result.exit_code, "elsewhere.control does not exist" in result.stderr) == (2, True)


def test_an_export_follows_traffic_erasure_and_new_rules(pipeline, history, saved, tmp_path, monkeypatch):
    def export(folder=tmp_path / "out"):
        result = turnfold("export", folder, *pipeline.flags)
        assert result.exit_code == 0, result.stderr
        return result

    def stored_ids():
        files = (tmp_path / "out").rglob("*.parquet")
        return {name for file in files for name in pq.read_table(file)["conversation_id"].to_pylist()}

    assert printed(turnfold("replay", "--json", *pipeline.flags)) == []
    export()
    worker, events = (
        pipeline.worker(),
        [*story("secret"), *story("racing"), *traffic(seed=4, sessions=600, tangles=20)],
    )
    for half in events[:500], events[500:]:
        pipeline.send(half)
        pipeline.settle()
        summary = export().stdout
    worker.stop()
    assert "outdated" in summary
    export(tmp_path / "full")
    assert exported(tmp_path / "out") == exported(tmp_path / "full")

    assert "secret" in stored_ids()
    write_control(pipeline.cluster, Erasure("secret", 0, False))
    export()
    assert "secret" not in stored_ids()
    assert "secret" not in (tmp_path / "out/manifest.json").read_text()
    assert_export_shows(tmp_path / "out", list(replay(settings=pipeline.settings)))
    assert "was erased" in turnfold("replay", "--conversation", "secret", *pipeline.flags).stderr

    ranking = Ranking(["source_control", "runtime"])
    write_control(pipeline.cluster, Generation(1, ranking.authorities, ranking.reducer_version))
    write = from_topic._write

    def erased_meanwhile(job):
        write_control(pipeline.cluster, Erasure("racing", 0, False))
        return write(job)

    monkeypatch.setattr(from_topic, "_write", erased_meanwhile)
    assert "written anew" in export().stderr
    assert "racing" not in stored_ids()
    assert_export_shows(tmp_path / "out", list(replay(settings=pipeline.settings)))
    assert {row["reducer_version"] for row in exported(tmp_path / "out")["state_changes"]} == {
        ranking.reducer_version
    }

    for other in history.flags, [saved(story())]:
        result = turnfold("export", tmp_path / "out", *other)
        assert result.exit_code == 2
        assert f"holds an export of {pipeline.cluster.topic('log')}" in result.stderr


def test_every_recording_agrees_between_files_log_and_export(shared, pipeline, tmp_path):
    folders = ("opencode-export", "opencode-stream", "kilo-stream", "github-webhooks")
    files = sorted(path for name in folders for path in (shared / "data" / name).rglob("*") if path.is_file())
    pipeline.worker()
    pipeline.send(event for file in files for batch in read_file(file) for event in batch.events)
    pipeline.settle()
    for point in (None, *random.Random(2).sample(range(1, 120), 2)):
        from_log = list(replay(settings=pipeline.settings, as_of=point))
        assert without_times(from_log) == without_times(replay(*files, as_of=point))
    assert turnfold("export", tmp_path / "log", *pipeline.flags).exit_code == 0
    assert_export_shows(tmp_path / "log", list(replay(settings=pipeline.settings)))
    assert turnfold("export", tmp_path / "files", *files).exit_code == 0
    assert_export_shows(tmp_path / "files", list(replay(*files)))
