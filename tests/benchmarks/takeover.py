"""How long output pauses when a worker goes: `python -m tests.benchmarks.takeover`.

Two workers with default settings share the default topics. Kills come with a transaction open, which is the
worst moment. The pause ends when a `read_committed` reader has, from every shard, an event sent since.
"""

import itertools
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import click

from tests.faults.launcher import COMMAND, Trap
from tests.faults.scene import note
from tests.faults.traffic import in_background
from tests.workers import Pipeline, eventually
from turnfold.local.kafka import LocalKafka
from turnfold.schemas.codec import CODECS
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.topics import DEFAULT_LAYOUT
from turnfold.streams.settings import Settings

GOALS_S = {"restarted": 10, "gone": 20, "stopped": 2}
MEANINGS = {
    "restarted": "killed, and restarted at once",
    "gone": "killed, and never returns",
    "stopped": "stopped with SIGTERM",
}
PROBE_INTERVAL_S = 0.05
PROBES = list({partition_of(name, DEFAULT_LAYOUT.shards): name for name in map(str, range(1000))}.values())
"""A conversation in each shard."""


def probing(pipeline):
    stopping = threading.Event()

    def probe():
        for number in itertools.count():
            if stopping.wait(PROBE_INTERVAL_S):
                return
            pipeline.send(note(name, str(number)) for name in PROBES)

    return in_background(probe, stopping)


def seconds_until_output(reader, since):
    silent = set(PROBES)
    while silent:
        assert time.time() - since < 120, "output never resumed"
        for _, records in reader.poll(0.05):
            summaries = CODECS["conversations"].decode([record.value() for record in records])
            silent -= {each.conversation_id for each in summaries if each.updated_at > since * 1000}
    return time.time() - since


def pause_s(pipeline, reader, victim, case):
    if case == "stopped":
        os.kill(victim.pid, signal.SIGTERM)
        # Until it exits it may still commit, and that is no handover.
        began, _ = time.time(), victim.wait()
        return time.time() - began + seconds_until_output(reader, time.time())
    Trap(victim.state_dir).arm("offsets_sent", "kill")
    victim.wait()
    killed_at = time.time()
    if case == "restarted":
        start(pipeline, victim.state_dir.name)
    return seconds_until_output(reader, killed_at)


def start(pipeline, name):
    return pipeline.worker(name=name, command=COMMAND)


def measure(pipeline, cases):
    topic, survivor = pipeline.cluster.topic("conversations"), start(pipeline, "survivor")
    start(pipeline, "victim")
    with probing(pipeline), Reader(pipeline.cluster, topic, pipeline.cluster.ends(topic)) as reader:
        for case in cases:
            if pipeline.workers[-1].exit_status is not None:
                start(pipeline, "victim")
            workers = survivor, pipeline.workers[-1]
            eventually(lambda both=workers: all(each.metric("turnfold_partitions") == 3 for each in both))
            seconds_until_output(reader, time.time())
            yield case, pause_s(pipeline, reader, workers[1], case)


@click.command()
@click.option("--repeats", default=3, show_default=True)
@click.option("--case", "cases", multiple=True, type=click.Choice(list(GOALS_S)), help="Default: all.")
def main(repeats, cases):
    """Prints each pause against its goal, and exits with 1 if one is longer."""
    pauses, layout = {case: [] for case in cases or GOALS_S}, DEFAULT_LAYOUT
    with LocalKafka() as kafka, tempfile.TemporaryDirectory() as folder:
        counts = layout.partitions, layout.shards, layout.output_partitions
        with Pipeline(Settings(kafka.brokers), Path(folder), *counts) as pipeline:
            for case, seconds in measure(pipeline, repeats * list(pauses)):
                pauses[case].append(seconds)
    for case, seconds in pauses.items():
        print(
            f"{MEANINGS[case]:30} median {statistics.median(seconds):5.2f} s, longest {max(seconds):5.2f} s: "
            f"{max(seconds) / GOALS_S[case]:.2f} of the {GOALS_S[case]} s allowed"
        )
    sys.exit(any(max(seconds) > GOALS_S[case] for case, seconds in pauses.items()))


if __name__ == "__main__":
    main()
