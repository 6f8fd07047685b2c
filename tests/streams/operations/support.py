"""What the tests of the operators' commands share."""

import itertools
import os
import signal
import subprocess

from click.testing import CliRunner
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from tests import workloads
from tests.streams.operations import launcher
from tests.workers import ROOT, eventually
from turnfold.streams.cli.main import main
from turnfold.streams.kafka.topics import read_configs
from turnfold.streams.operations.status import wait_until_drained


def run(pipeline, *arguments, status=0, input=None):
    """A command's output and errors. It runs in this process, which spares a second of imports."""
    result = CliRunner().invoke(main, [*map(str, arguments), *pipeline.flags], input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def launch(pipeline, env, *arguments):
    command = [*launcher.COMMAND, *map(str, arguments), *pipeline.flags]
    return subprocess.run(
        command, env=os.environ | env, cwd=ROOT, capture_output=True, text=True, timeout=120
    )


def run_and_kill(pipeline, step, *arguments):
    """Steps: `order`, `tombstones`, and a rebuild's `records` and `commit`."""
    result = launch(pipeline, {launcher.DIE_AFTER: step}, *arguments)
    assert result.returncode == -signal.SIGKILL, result.stdout + result.stderr


def drain(pipeline):
    wait_until_drained(pipeline.cluster, timeout_s=90)


def verify(pipeline):
    drain(pipeline)
    assert "No difference" in run(pipeline, "verify", "--processes", 1)


def some_events(count, workload="claims", seed=1):
    return list(itertools.islice(workloads.events(workload, seed, 12), count))


def claim(conversation_id, event_id, state="open", **fields):
    return {
        **{"type": "claim", "conversation_id": conversation_id, "event_id": event_id, "state": state},
        **{"kind": "current_state_assertion", "authority": "runtime", "observed_at": 1000},
        "subject": {"type": "pull_request", "id": "acme/app#1"},
        **fields,
    }


def set_configs(cluster, topics, values):
    """Returns once the broker has them."""
    entries = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        for name, value in values.items()
    ]
    resources = [ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries) for topic in topics]
    for answer in cluster.admin.incremental_alter_configs(resources).values():
        answer.result()
    eventually(
        lambda: all(values.items() <= found.items() for found in read_configs(cluster, topics).values())
    )
