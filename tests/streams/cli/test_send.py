import json
import subprocess

from click.testing import CliRunner

from tests.streams.sources.bus import event, turn
from tests.streams.sources.files import Files, fold, fold_events, native, outcomes, texts
from tests.workers import TURNFOLD, eventually
from turnfold.streams.cli.main import main


def test_files_reach_the_log_once_and_tell_the_story_of_their_replay(pipeline, tmp_path):
    files = Files(tmp_path)
    recording = files.write([*turn(2), event("server.heartbeat"), *turn(1)])
    claim = native("b", type="claim", kind="historical_observation", authority="oracle")
    mixed = files.write([native("a", admitted_at=5), claim, {}])
    pipeline.worker()

    first = pipeline.run("send", recording, mixed)
    assert (first.returncode, first.stdout) == (
        1,
        "Sent 21 events; 2 rejected; 1 skipped (server.heartbeat 1)\n",
    )
    assert sorted(line.split(": ")[0] for line in first.stderr.splitlines()) == [f"{mixed}:2", f"{mixed}:3"]
    again = pipeline.run("send", "-", "--json", input=recording.read_text())
    assert (again.returncode, json.loads(again.stdout)["sent"]) == (0, 20)

    log = pipeline.settle().read("log")
    assert (len(log), pipeline.read("dead-letters")) == (21, [])
    assert min(each.admitted_at for each in log) > 10**12
    live, replayed = fold_events(log)["s"], fold(recording)["s"]
    assert [row["message_id"] for row in live["transcript"]] == ["u1", "a1", "u2", "a2"]
    assert (texts(live), outcomes(live)) == (texts(replayed), outcomes(replayed))


def test_standard_input_is_sent_before_it_ends(pipeline):
    with subprocess.Popen([*TURNFOLD, "send", "-", *pipeline.flags], stdin=subprocess.PIPE) as sender:
        sender.stdin.write(json.dumps(native("a")).encode() + b"\n")
        sender.stdin.flush()
        assert eventually(lambda: pipeline.read("events"))[0].event_id == "a"
    assert sender.returncode == 0


def test_a_missing_file_is_named_before_anything_is_sent(tmp_path):
    result = CliRunner().invoke(main, ["send", str(Files(tmp_path).write([native("a")])), "gone.jsonl"])
    assert (result.exit_code, result.stderr) == (2, "turnfold: gone.jsonl: no such file\n")
