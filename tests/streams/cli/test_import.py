import json

from click.testing import CliRunner

from tests.streams.sources.files import Files, fold, fold_events
from tests.streams.sources.test_dumps import as_csv, row
from turnfold.streams.cli.main import main

CLAIM = {"type": "claim", "kind": "current_state_assertion", "authority": "runtime"}
SUBJECT = {"type": "job", "id": "1"}


def dry_run(path, *options):
    return CliRunner().invoke(main, ["import", str(path), "--dry-run", *options])


def test_an_import_equals_a_replay_in_order_and_a_second_changes_nothing(pipeline, tmp_path):
    files = Files(tmp_path)
    states = [("z", None, "new"), ("y", 9000, "done"), ("x", 5000, "running"), ("w", None, "lost")]
    bodies = [CLAIM | {"subject": SUBJECT, "state": state} for *_, state in states]
    pairs = list(zip(states, bodies, strict=True))
    rows = [row(id, number, ts, body=json.dumps(body)) for number, ((id, ts, _), body) in enumerate(pairs)]
    events = [
        {"conversation_id": "c", "event_id": id, "observed_at": ts, **body} for (id, ts, _), body in pairs
    ]
    dump = files.write(as_csv(rows[::-1]))
    foreign = files.write([row("v", body=bodies[0] | {"authority": "oracle"}, conversation_id="other")])
    pipeline.worker()

    first = pipeline.run("import", dump, foreign)
    assert (first.returncode, first.stdout) == (1, "Sent 4 events; 1 rejected\n")
    assert first.stderr.startswith(f'{foreign}:1: unknown authority "oracle"')
    assert pipeline.run("import", dump).returncode == 0

    log = pipeline.settle().read("log")
    assert [(each.event_id, each.admitted_at) for each in log] == [
        ("z", 0),
        ("y", 9000),
        ("x", 5000),
        ("w", 9000),
    ]
    assert fold_events(log) == fold(files.write(events))
    assert pipeline.read("dead-letters") == []


def test_a_time_with_no_zone_needs_the_option(tmp_path):
    dump = Files(tmp_path).write(as_csv([row("a", "2026-03-01 10:00:00")]))
    refused = dry_run(dump)
    assert (refused.exit_code, "--timezone" in refused.stderr) == (1, True)
    assert json.loads(dry_run(dump, "--timezone", "Asia/Tokyo", "--json").stdout)["checked"] == 1
    assert "unknown zone" in dry_run(dump, "--timezone", "Mars").stderr


def test_an_empty_file_is_said_to_be_empty(tmp_path):
    result = dry_run(Files(tmp_path).write("\n\n"))
    assert (result.exit_code, result.stderr.endswith(" is empty\n")) == (0, True)
