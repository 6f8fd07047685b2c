from collections import Counter

import pytest

from tests.faults.checker import Disk, Findings, check_records, read_all
from tests.faults.traffic import Traffic
from tests.streams.operations.support import drain
from tests.workers import Pipeline, eventually
from turnfold.streams.kafka.group import read_owners

RESTORED, ADMITTED = "turnfold_restored_entries_total", 'turnfold_events_total{fate="admitted"}'


@pytest.mark.parametrize(
    ("restarted", "static"),
    [
        ("a", False),
        pytest.param("abc", False, marks=pytest.mark.long),
        pytest.param("abc", True, marks=pytest.mark.long),
    ],
)
def test_nothing_is_lost_and_no_worker_reads_what_its_disk_holds(settings, tmp_path, restarted, static):
    with Pipeline(settings, tmp_path, partitions=3, shards=3, outputs=1) as pipeline:
        restored, admitted = Counter(), Counter()

        def start(name, port=None):
            return pipeline.worker(*(["--instance-id", name] if static else []), name=name, port=port)

        def balanced():
            urls = {worker.url for worker in workers.values()}
            owners = set(read_owners(pipeline.cluster).values())
            return owners == urls and all(
                worker.metric("turnfold_partitions") == 1 for worker in workers.values()
            )

        def stop(name):
            restored[name] += workers[name].metric(RESTORED)
            admitted[name] += workers[name].metric(ADMITTED)
            workers[name].stop()

        workers = {name: start(name) for name in "abc"}
        eventually(balanced)
        traffic = Traffic(pipeline.cluster)
        traffic.send(3000)
        drain(pipeline)
        with traffic.flowing(300):
            for name in restarted:
                stop(name)
                workers[name] = start(name, workers[name].port)
                eventually(balanced)
        drain(pipeline)

        findings = Findings()
        check_records(findings, traffic.sent, read_all(pipeline.cluster), "after the restarts")
        assert not findings.counts, findings.examples
        for name in restarted:
            stop(name)
            on_disk = sum(map(len, Disk.of(workers[name].state_dir, 3).entries.values()))
            assert 0 < restored[name] + admitted[name] <= on_disk
        assert not static or restored.total() == 0


@pytest.mark.long
def test_a_static_member_that_returns_at_another_address_is_found_there(pipeline):
    pipeline.worker("--instance-id", "a").ready().stop()

    moved = pipeline.worker("--instance-id", "a")

    eventually(lambda: set(read_owners(pipeline.cluster).values()) == {moved.url})
