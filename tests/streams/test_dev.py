import json
import os
import re
import signal
import socket
import subprocess
import urllib.request

import psutil

from tests.workers import TURNFOLD, eventually
from tests.workloads import write_jsonl
from turnfold.local.discovery import running_brokers
from turnfold.local.process import LOOPBACK, Child, free_port
from turnfold.streams.cli.dev import SAMPLE

# A file's events are admitted at their own times, and the pipeline's at the broker's. An event with no
# time borrows that one, and so does a turn that it ends.
ADMISSION_TIMES = {"admitted_at", "ended_at"}


def turnfold(*arguments, **options):
    return subprocess.run([*TURNFOLD, *map(str, arguments)], capture_output=True, text=True, **options)


def snapshots(done, status=0):
    assert done.returncode == status, done.stderr

    def kept(fields):
        return {name: value for name, value in fields.items() if name not in ADMISSION_TIMES}

    return [json.loads(line, object_hook=kept) for line in done.stdout.splitlines()]


def on(settings):
    return "--brokers", settings.brokers, "--prefix", settings.prefix


def claim(event_id, state):
    body = {"type": "claim", "kind": "state_change", "authority": "runtime", "state": state}
    envelope = {"conversation_id": "c", "event_id": event_id, "observed_at": 1_700_000_000_000}
    return {**envelope, **body, "subject": {"type": "job", "id": "1"}}


def test_it_serves_until_ctrl_c_and_its_folder_is_there_at_the_next_start(tmp_path):
    folder = tmp_path / "kept"
    with Child("dev", [*TURNFOLD, "dev", "--dir", folder, "--port", "0"], tmp_path / "output") as dev:
        dev.wait_until(lambda: "Ctrl-C" in dev.output())
        assert "acme/api#412" in dev.output()
        address = re.search(r"http://\S+", dev.output())[0]
        with urllib.request.urlopen(address) as page:
            assert page.headers.get_content_type() == "text/html"

        write_jsonl(tmp_path / "more.jsonl", [claim("e1", "done")])
        assert turnfold("send", "more.jsonl", cwd=tmp_path).returncode == 0
        assert turnfold("status", "--wait", cwd=tmp_path).returncode == 0
        twin = turnfold("dev", "--once", "--dir", folder)
        assert (twin.returncode, "is in use by another" in twin.stderr) == (2, True)

        family = psutil.Process(dev.pid).children(recursive=True)
        servers = [member for member in family if member.name() != "sh" and member.ppid() == dev.pid]
        os.kill(dev.pid, signal.SIGINT)
        assert dev.wait() == 0
    assert len(servers) == 2
    assert not any(server.is_running() for server in servers)
    assert running_brokers() is None

    again = turnfold("dev", "--once", "--json", "--dir", folder)
    assert "Sent" not in again.stderr
    assert snapshots(again) == snapshots(turnfold("replay", "--json", SAMPLE, tmp_path / "more.jsonl"))


def test_the_sample_never_goes_to_a_cluster_that_only_a_variable_names(pipeline):
    named = {"TURNFOLD_BROKERS": pipeline.settings.brokers, "TURNFOLD_PREFIX": pipeline.settings.prefix}
    done = turnfold("dev", "--once", env=os.environ | named | {"TURNFOLD_KAFKA_SECURITY_PROTOCOL": "SSL"})
    assert (done.returncode, "stale reply" in done.stdout) == (0, True), done.stderr
    assert done.stderr.endswith("with the inspector: turnfold dev\n")
    assert pipeline.records("events") == []


def test_a_bad_line_and_a_reused_id_are_reported_and_the_rest_is_shown(settings, tmp_path):
    file = write_jsonl(
        tmp_path / "mixed.jsonl", [claim("e1", "open"), {"type": "claim"}, claim("e1", "shut")]
    )
    done = turnfold("dev", file, "--once", "--json", *on(settings))
    assert [each["subjects"][0]["states"] for each in snapshots(done, status=1)] == [["open"]]
    assert f"{file}:2: " in done.stderr
    assert re.search('dead letter of c: .*"e1"', done.stderr)


def test_a_port_in_use_is_one_line(settings):
    with socket.create_server((LOOPBACK, port := free_port())):
        done = turnfold("dev", "--port", port, *on(settings))
    assert done.returncode == 2
    assert re.fullmatch(f"turnfold: port {port} is in use; .*\n", done.stderr)


def test_it_ends_with_the_cause_when_its_worker_dies(settings, tmp_path):
    with Child("dev", [*TURNFOLD, "dev", "--port", "0", *on(settings)], tmp_path / "output") as dev:
        family = psutil.Process(dev.pid).children
        eventually(lambda: [child for child in family() if "worker" in child.cmdline()])[0].kill()
        assert dev.wait() == 2
        assert "turnfold: the worker ended with status -9" in dev.output()


def test_it_agrees_with_replay_on_every_recording_and_webhook(settings, shared):
    folders = ("opencode-stream", "opencode-export", "kilo-stream", "github-webhooks")
    files = sorted(path for name in folders for path in (shared / "data" / name).rglob("*") if path.is_file())
    replayed = snapshots(turnfold("replay", "--json", *files))
    assert len(replayed) > 50
    assert snapshots(turnfold("dev", "--once", "--json", *files, *files, *on(settings))) == replayed
