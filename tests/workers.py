"""A pipeline on the tests' Kafka: its topics, worker processes, and raw access to what they write."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from turnfold.local.process import Child, free_port
from turnfold.schemas.codec import CODECS
from turnfold.schemas.json_form import event_from_dict
from turnfold.schemas.log import events_of
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.group import read_progress
from turnfold.streams.kafka.reading import read_topic
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.kafka.topics import create_topics
from turnfold.streams.sources.reading import read_file

ROOT = Path(__file__).resolve().parents[1]
TURNFOLD = (sys.executable, "-m", "turnfold.streams.cli")


def eventually(condition, timeout_s=90, what=None):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {timeout_s} s: {what or condition}"
        time.sleep(0.03)
    return value


class Worker(Child):
    """`turnfold worker`, with `.kill()`, `.stop()`, `.pid`, `.exit_status` and `.output()`."""

    def __init__(self, flags, state_dir, options=(), env=None, command=TURNFOLD, port=None):
        self.state_dir, self.port = state_dir, port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        arguments = ["worker", *flags, "--state-dir", state_dir, "--port", str(self.port), *options]
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
        super().__init__("the worker", [*command, *arguments], state_dir.with_suffix(".log"), environment)

    def get(self, path):
        """The body, or None for an error status or no answer."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=10) as answer:
                return answer.read().decode()
        except OSError:
            return None

    def ready(self):
        self.wait_until(lambda: self.get("/readyz") is not None)
        return self

    def metric(self, series):
        """The value of a series such as `turnfold_events_total{fate="admitted"}`."""
        lines = (line.rpartition(" ") for line in eventually(lambda: self.get("/metrics")).splitlines())
        return next(float(value) for name, _, value in lines if name == series)

    def logs(self):
        return [json.loads(line) for line in self.output().splitlines() if line.startswith("{")]


class Pipeline(ExitStack):
    """Leaving the `with` block kills its workers. Few shards keep topic creation quick."""

    def __init__(self, settings, folder, partitions=2, shards=4, outputs=2, **options):
        super().__init__()
        self.settings, self.folder, self.cluster = settings, folder, Cluster(settings)
        self.flags = ["--brokers", settings.brokers, "--prefix", settings.prefix]
        self.flags += ["--registry", settings.registry] if settings.registry else []
        self.flags += [f"-X{name}={value}" for name, value in settings.kafka.items()]
        self.workers = []
        create_topics(self.cluster, partitions, shards, output_partitions=outputs, **options)

    def worker(self, *options, name="worker", env=None, command=TURNFOLD, brokers=None, port=None):
        """Starts one, on the state folder of that name. `.ready()` waits for it."""
        flags = ["--brokers", brokers, *self.flags[2:]] if brokers else self.flags
        self.workers.append(
            self.enter_context(Worker(flags, self.folder / name, options, env, command, port))
        )
        return self.workers[-1]

    def run(self, *arguments, input=None):
        """A command of the CLI against this pipeline."""
        command = [*TURNFOLD, *map(str, arguments), *self.flags]
        return subprocess.run(command, input=input, capture_output=True, text=True, timeout=200)

    @cached_property
    def producer(self):
        return self.cluster.producer({"linger.ms": 1})

    def produce(self, value, key=None, **options):
        """One record on `events`, just as it is given. Follow it with `settle` or `flush`."""
        self.producer.produce(self.cluster.topic("events"), value, key, **options)

    def send(self, events, **options):
        """Typed events or their JSON form, unchecked. `partition=` and `headers=` pass through."""
        typed = [event_from_dict(event) if isinstance(event, dict) else event for event in events]
        self.send_encoded(typed, CODECS["events"].encode(typed), **options)

    def send_file(self, path, **options):
        self.send((event for batch in read_file(path) for event in batch.events), **options)

    def send_encoded(self, events, values, **options):
        for index, (event, value) in enumerate(zip(events, values, strict=True)):
            self.produce(value, event.conversation_id, **options)
            if index % 50_000 == 49_999:
                self.flush()
        self.flush()

    def flush(self):
        assert self.producer.flush(60) == 0

    def settle(self, timeout_s=90):
        """Waits until the workers have committed all of `events`, forwarded records included."""
        self.flush()

        def drained():
            assert any(worker.exit_status is None for worker in self.workers), self.workers[-1].output()
            progress = read_progress(self.cluster)
            ends = self.cluster.ends(self.cluster.topic("events"))
            return all((progress[n].offset or 0) >= ends[n] for n in progress)

        eventually(drained, timeout_s, "the workers commit all of `events`")
        return self

    def records(self, name):
        """The committed Kafka records of a topic of the current generation, partition by partition."""
        topic = self.cluster.topic(name, read_control(self.cluster).generation.number)
        runs = sorted(read_topic(self.cluster, topic), key=lambda run: run[0])
        return [record for _, records in runs for record in records]

    def read(self, name):
        """Their decoded values, without tombstones. `log` gives events."""
        values = [record.value() for record in self.records(name) if record.value() is not None]
        schemas = Schemas(self.cluster, read_control(self.cluster))
        return events_of(values, schemas) if name == "log" else CODECS[name].decode(values, schemas)
