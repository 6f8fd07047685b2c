"""What the tests of single failures share."""

import json
from functools import cached_property

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec

from tests.faults.checker import Disk, Findings, check_disk, check_records, read_all
from tests.faults.launcher import COMMAND, Trap
from tests.faults.traffic import Traffic
from tests.workers import Pipeline, eventually
from turnfold.streams.kafka.group import read_progress
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.reading import Reader

SHARDS = 2
SESSION = "-Xsession.timeout.ms=2000"


class Scene(Pipeline):
    """Two partitions with a shard each. Workers go through the proxy, and the test's own clients do not."""

    def __init__(self, kafka, settings, folder):
        super().__init__(settings, folder, partitions=2, shards=SHARDS, outputs=1)
        self.kafka = kafka

    @cached_property
    def traffic(self):
        return Traffic(self.cluster)

    def start(self, *options, name="worker", **how):
        how = {"command": COMMAND, "brokers": self.kafka.brokers} | how
        return self.worker(SESSION, *options, name=name, **how)

    def flow(self, count=100):
        self.traffic.send(count)
        return self.settle()

    def trap(self, worker, step, action):
        return Trap(worker.state_dir).arm(step, action)

    def spring(self, worker, step, action):
        """Sends until the worker is caught at that step."""
        trap = self.trap(worker, step, action)
        self.traffic.send(50)
        eventually(trap.sprung, what=f"the worker reaches {step}")
        return trap

    def admitted_up_to(self, partition):
        return read_progress(self.cluster)[partition].offset or 0

    def visible_entries(self):
        """How much of the log a `read_committed` consumer gets now, with no wait for open transactions."""
        log = self.cluster.topic("log")
        latest = {TopicPartition(log, shard): OffsetSpec.latest() for shard in range(SHARDS)}
        answers = self.cluster.admin.list_offsets(latest, isolation_level=IsolationLevel.READ_COMMITTED)
        stable = {asked.partition: answer.result().offset for asked, answer in answers.items()}
        with Reader(self.cluster, log, dict.fromkeys(stable, 0)) as reader:
            return sum(len(records) for _, records in reader.until(stable))

    def findings(self):
        """Of all the traffic so far. It stops the workers, none of which may have ended by itself."""
        self.settle()
        latest = {worker.state_dir: worker for worker in self.workers}.values()
        for worker in latest:
            worker.check()
        findings, records = Findings(), read_all(self.cluster)
        check_records(findings, self.traffic.sent, records, "reader")
        for worker in latest:
            worker.stop()
            assert worker.exit_status == 0, worker.output()
            check_disk(findings, Disk.of(worker.state_dir, SHARDS), records)
        return findings

    def assert_exactly_once(self):
        self.flow()
        assert self.findings().examples == []


def ended(worker):
    """The last line of a worker that stops with a cause, and no traceback."""
    eventually(lambda: worker.exit_status is not None, what="the worker stops")
    assert worker.exit_status == 2 and "Traceback" not in worker.output(), worker.output()
    return worker.output().splitlines()[-1]


def said(worker, words):
    return any(words in json.dumps(line) for line in worker.logs())


def conversation_on(partition):
    return next(name for number in range(99) if partition_of(name := f"c{number}", 2) == partition)


def note(conversation_id, event_id, **fields):
    """A claim that competes with nothing."""
    claim = {"type": "claim", "kind": "historical_observation", "authority": "human"}
    return {"conversation_id": conversation_id, "event_id": event_id, **claim, **fields}


def watermark_at(worker, conversation_id):
    """By the HTTP API, or None if it gives no snapshot."""
    body = worker.get(f"/v1/conversations/{conversation_id}")
    return body and json.loads(body)["watermark"]
