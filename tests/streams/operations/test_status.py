import json
import os
import signal
import time
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import NewPartitions

from tests.faults.traffic import Traffic
from tests.streams.operations.support import claim, run, set_configs, some_events
from tests.workers import eventually
from turnfold.schemas.control import Generation, Layout
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.control import read_control, write_control
from turnfold.streams.operations.status import read_status, wait_until_drained
from turnfold.streams.operations.warnings import replication_faults


def test_with_no_worker_it_shows_the_lag_and_a_wait_says_why_it_gave_up(pipeline):
    pipeline.send([claim("c", f"e{n}") for n in range(5)], partition=1)

    status = json.loads(run(pipeline, "status", "--json"))

    assert [(p["state"], p["lag_records"]) for p in status["partitions"]] == [("unowned", 0), ("unowned", 5)]
    assert status["warnings"] == ["no worker is in the group; start `turnfold worker`"]
    with pytest.raises(TurnfoldError, match=r"5 records in partition 1 \(no worker"):
        wait_until_drained(pipeline.cluster, timeout_s=0.1)


def test_waiting_covers_forwarding_and_ends_under_traffic_and_a_silent_owner_is_named(pipeline):
    topic = pipeline.cluster.topic("events")
    pipeline.cluster.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    eventually(lambda: pipeline.cluster.partitions(topic) == 3)
    events = some_events(3000)
    pipeline.send(events, partition=2)
    worker = pipeline.worker()

    with Traffic(pipeline.cluster).flowing(400):
        shown = run(pipeline, "status", "--wait")
        logged = {event.event_id for event in pipeline.read("log")}

    assert logged >= {event["event_id"] for event in events}
    assert [line.split()[:3] for line in shown.splitlines() if worker.url in line] == [
        ["0", worker.url, "serving"],
        ["1", worker.url, "serving"],
        ["2", worker.url, "relaying"],
    ]
    assert "has 3 partitions, of which 2 own shards" in shown
    assert "`turnfold topics grow 4`" in shown
    os.kill(worker.pid, signal.SIGSTOP)
    assert {each.state for each in read_status(pipeline.cluster).partitions} <= {"assigned", "unowned"}


def test_each_unsafe_setting_gets_a_warning_that_says_what_to_do(pipeline):
    cluster = pipeline.cluster
    set_configs(cluster, [cluster.topic("log")], {"cleanup.policy": "compact,delete"})
    set_configs(cluster, [cluster.topic("state")], {"unclean.leader.election.enable": "true"})
    set_configs(cluster, [cluster.topic("events")], {"message.timestamp.type": "CreateTime"})
    write_control(
        cluster,
        Generation(0, read_control(cluster).generation.authorities, "0-older"),
        Layout(4, 2, 2, growing_to=4, phase="hold"),
    )
    expected = [
        ".log: records can expire, and must not; set cleanup.policy=compact",
        ".state: a stale replica can become leader",
        ".events: admission times come from producers' clocks",
        "the rules in force are 0-older",
        "run `turnfold topics grow 4` again",
    ]

    eventually(lambda: len(read_status(cluster).warnings) == 1 + len(expected))

    shown = run(pipeline, "status")
    assert [text for text in expected if text not in shown] == []


def test_lag_past_half_the_retention_gets_a_warning(pipeline):
    topic = pipeline.cluster.topic("events")
    set_configs(pipeline.cluster, [topic], {"message.timestamp.type": "CreateTime"})
    now_ms = round(time.time() * 1000)
    for partition, days in enumerate([3, 4]):
        pipeline.send([claim("c", "e")], partition=partition, timestamp=now_ms - days * 86_400_000)

    assert "the lag of partition 1 is past half the retention" in run(pipeline, "status")


@pytest.mark.parametrize(
    ("replicas", "in_sync", "required", "fault"),
    [
        (3, 3, 2, None),
        (1, 1, 1, "only 1 of 3 brokers"),
        (3, 3, 1, "set min.insync.replicas=2"),
        (3, 1, 2, "too few replicas are in sync"),
        (3, 2, 2, "a replica is out of sync"),
    ],
)
def test_weak_replication_is_named(replicas, in_sync, required, fault):
    topic = SimpleNamespace(partitions={0: SimpleNamespace(replicas=range(replicas), isrs=range(in_sync))})

    faults = list(replication_faults(topic, {"min.insync.replicas": str(required)}, brokers=3))

    assert [fault in line for line in faults] == ([True] if fault else [])
