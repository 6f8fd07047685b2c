import json
import subprocess

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.workers import TURNFOLD, eventually
from turnfold.local.process import free_port
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.topics import create_topics, existing_topics


def test_the_defaults_are_six_partitions_and_24_shards(settings):
    cluster = Cluster(settings)
    assert all(report.created for report in create_topics(cluster))
    counts = existing_topics(cluster)
    assert [counts[cluster.topic(name)] for name in ("events", "log", "state", "control")] == [6, 24, 6, 1]


def test_creating_again_changes_nothing_and_reports_what_differs(pipeline):
    before = read_control(pipeline.cluster)
    assert pipeline.run("topics", "create").returncode == 0
    expiring = ConfigEntry("cleanup.policy", "delete", incremental_operation=AlterConfigOpType.SET)
    log = ConfigResource("topic", pipeline.cluster.topic("log"), incremental_configs=[expiring])
    pipeline.cluster.admin.incremental_alter_configs([log])[log].result()
    eventually(lambda: any(report.differences for report in create_topics(pipeline.cluster)))

    done = pipeline.run("topics", "create", "--shards", 8, "--json")
    differences = [text for line in done.stdout.splitlines() for text in json.loads(line)["differences"]]
    assert done.returncode == 1
    assert differences == [
        "cleanup.policy is delete, not compact",
        "in use with 4 shards, which cannot change",
    ]
    assert read_control(pipeline.cluster) == before


def test_partitions_must_divide_the_shards(settings):
    with pytest.raises(
        TurnfoldError, match="5 partitions do not divide 24 shards; use one of 1, 2, 3, 4, 6, 8, 12, 24"
    ):
        create_topics(Cluster(settings), partitions=5)
    assert existing_topics(Cluster(settings)) == {}


def test_an_unreachable_broker_gives_one_line():
    address = f"127.0.0.1:{free_port()}"
    done = subprocess.run(
        [*TURNFOLD, "topics", "create", "--brokers", address], capture_output=True, text=True
    )
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert f"cannot reach Kafka at {address}" in line
