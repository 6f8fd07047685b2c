"""Runs Interop.java, a client that has only kafka-clients and Apache Avro."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import turnfold.schemas
from tests.java import compiled
from turnfold.local.java import QUICK_START, classpath, java
from turnfold.local.kafka import KAFKA_VERSION

JARS = (f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}", "org.apache.avro:avro:1.12.2")
SCHEMAS = Path(turnfold.schemas.__file__).parent


def command(mode, settings, properties=()):
    classes = compiled(Path(__file__).with_name("Interop.java"), classpath(*JARS))
    arguments = [mode, SCHEMAS, settings.prefix, f"bootstrap.servers={settings.brokers}", *properties]
    return [java(), "-Xmx128m", *QUICK_START, "-cp", classes, "Interop", *arguments]


@contextmanager
def java_producer(settings, *properties):
    """Gives a function that sends one event's JSON form. By the block's end Kafka has acknowledged all.

    `properties` are the Java producer's own, such as "metadata.max.age.ms=1000".
    """
    with subprocess.Popen(
        command("produce", settings, properties), stdin=subprocess.PIPE, bufsize=0
    ) as process:
        try:
            yield lambda event: process.stdin.write(json.dumps(event).encode() + b"\n")
        except BaseException:
            process.kill()
            raise
    assert process.returncode == 0, "the Java producer failed"


def read_in_java(settings):
    return json.loads(subprocess.check_output(command("read", settings), timeout=120))
