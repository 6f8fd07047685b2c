"""What races: how each engine's topics are made, its events sent and its worker started."""

import io
import json
import subprocess
import sys
import venv
from abc import ABC, abstractmethod
from pathlib import Path

import fastavro
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.java import compiled
from turnfold.local.java import cached, classpath, java
from turnfold.local.kafka import KAFKA_VERSION

SOURCES = Path(__file__).with_name("peers")
SCHEMAS = SOURCES / "schemas.json"
PARTITIONS = 6
QUIX = ("quixstreams==3.28.1", "fastavro==1.16.0")

Command = list[str | Path]


class Entrant(ABC):
    name: str

    def __init__(self, brokers: str) -> None:
        self.brokers = brokers
        self.prefix = self.name.split()[0].lower()

    @abstractmethod
    def load(self, prefix: str, file: Path) -> None:
        """Creates the topics of a prefix, and sends a JSON Lines file to its `events`."""

    @abstractmethod
    def worker(self, state: Path) -> Command:
        """Installs or compiles what the worker needs, so that the command itself only runs it."""


class Turnfold(Entrant):
    """Through its command line, with default settings."""

    name = "turnfold"

    def _command(self, prefix: str, *arguments: str | Path) -> Command:
        program = Path(sys.executable).with_name("turnfold")
        return [program, *arguments, "--brokers", self.brokers, "--prefix", prefix]

    def load(self, prefix: str, file: Path) -> None:
        for arguments in ("topics", "create", "--partitions", str(PARTITIONS)), ("send", file):
            done = subprocess.run(self._command(prefix, *arguments), capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(done.stderr)

    def worker(self, state: Path) -> Command:
        return self._command(self.prefix, "worker", "--state-dir", state, "--port", "0")


class Peer(Entrant):
    """Runs the smaller job that peers/job.py describes."""

    def load(self, prefix: str, file: Path) -> None:
        admin = AdminClient({"bootstrap.servers": self.brokers})
        names = ("events", "log", "state", "transcript")
        topics = [NewTopic(f"{prefix}.{name}", PARTITIONS, 1) for name in names]
        for created in admin.create_topics(topics).values():
            created.result()
        schema = fastavro.parse_schema(json.loads(SCHEMAS.read_bytes())["event"])
        batching = {"compression.type": "lz4", "linger.ms": 50}
        producer = Producer({"bootstrap.servers": self.brokers, "partitioner": "murmur2", **batching})
        with file.open("rb") as lines:
            for count, event in enumerate(map(json.loads, lines)):
                value = io.BytesIO()
                fastavro.schemaless_writer(value, schema, {**event, "body": (event["type"].title(), event)})
                producer.produce(f"{prefix}.events", value.getvalue(), event["conversation_id"])
                if count % 50_000 == 0:
                    producer.flush()
        producer.flush()


class KafkaStreams(Peer):
    name = "Kafka Streams"

    def worker(self, state: Path) -> Command:
        jars = classpath(f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}", "org.apache.avro:avro:1.12.2")
        classes = compiled(SOURCES / "KafkaStreamsPeer.java", jars)
        jvm = [java(), "-Xmx2g", "-XX:+UseParallelGC", "-cp", classes]
        return [*jvm, "KafkaStreamsPeer", SCHEMAS, self.brokers, self.prefix, state]


class QuixStreams(Peer):
    name = "Quix Streams"

    def worker(self, state: Path) -> Command:
        def install(folder: Path) -> None:
            # Its own environment: it needs another confluent-kafka than turnfold does.
            venv.create(folder, with_pip=True, symlinks=True)
            pip = [folder / "bin" / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, "install", *QUIX], check=True)

        python = cached("quix", f"{QUIX} {sys.base_prefix} {sys.version}", install) / "bin" / "python"
        return [python, SOURCES / "quix_peer.py", self.brokers, self.prefix, state]


PEERS = {"streams": KafkaStreams, "quix": QuixStreams}
