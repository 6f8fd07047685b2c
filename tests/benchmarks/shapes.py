"""A worker and `replay` on inputs of awkward shapes, and each command from start to exit.

    python -m tests.benchmarks.shapes [SHAPE]... [commands] [--events N]

Rates are given against ordinary sessions in the same run. With ten times `--events` none should fall.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import psutil

from tests import workloads
from tests.benchmarks.history import run
from tests.workers import Pipeline
from turnfold.local.kafka import LocalKafka
from turnfold.streams.cli.dev import SAMPLE
from turnfold.streams.settings import Settings

SEED = 7
LARGE_BYTES = 2_000_000


def sessions(events):
    return islice(workloads.events("sessions", SEED), events)


def one_conversation(events):
    in_turn = islice(workloads.events("sessions", SEED, 1), events)
    return (event | {"conversation_id": "huge"} for event in in_turn)


def tiny_conversations(events):
    """Three events each."""
    claims = islice(workloads.events("claims", SEED), events)
    return (event | {"conversation_id": f"c{index // 3}"} for index, event in enumerate(unique(claims)))


def many_subjects(events):
    """One conversation with 10,000."""
    for index, event in enumerate(unique(islice(workloads.events("claims", SEED), events))):
        yield event | {"conversation_id": "wide", "subject": {"type": "check", "id": str(index % 10_000)}}


def large_events(events):
    """2 MB each, and as many bytes in all as the other shapes, roughly."""
    rng = random.Random(SEED)
    for index in range(events // 4000):
        part = {"type": "part", "message_id": f"m{index}", "part_id": "p", "part_type": "tool"}
        envelope = {"conversation_id": f"c{index % 10}", "observed_at": index}
        yield envelope | {
            "event_id": f"m{index}",
            "type": "message",
            "message_id": f"m{index}",
            "role": "user",
        }
        yield (
            envelope
            | part
            | {"event_id": f"p{index}", "data": json.dumps(rng.randbytes(LARGE_BYTES // 2).hex())}
        )


def shuffled(events):
    everything = list(sessions(events))
    random.Random(SEED).shuffle(everything)
    return everything


def unique(events):
    return (event | {"event_id": f"e{number}"} for event, number in zip(events, count()))


SHAPES = {
    "sessions": sessions,
    "one-conversation": one_conversation,
    "tiny-conversations": tiny_conversations,
    "many-subjects": many_subjects,
    "large-events": large_events,
    "shuffled": shuffled,
    "wrong-partitioner": sessions,
    "sent-again": sessions,
}


def drain(pipeline):
    """Seconds from the worker's readiness to its last commit, and its memory then."""
    worker = pipeline.worker().ready()
    began = time.perf_counter()
    pipeline.settle(timeout_s=3600)
    cost = time.perf_counter() - began, psutil.Process(worker.pid).memory_info().rss / 1e6
    worker.stop()
    return cost


def time_shape(pipeline, name, file):
    if name == "sent-again":
        pipeline.send_file(file)
        drain(pipeline)
    pipeline.send_file(file, **({"partition": 0} if name == "wrong-partitioner" else {}))
    return *drain(pipeline), run("replay", "--json", file).seconds


def time_commands(pipeline, folder):
    subject = "--conversation", "add-rate-limiter", "--subject", "pull_request", "acme/api#412"
    offline = {
        "--help": (),
        "replay": (SAMPLE,),
        "explain": (SAMPLE, *subject),
        "diff": (SAMPLE, "--authorities", "human,delegated_task,automation,runtime,source_control"),
        "export": (folder / "from-file", SAMPLE),
    }
    online = {
        "topics create": (),
        "send": (SAMPLE,),
        "status --wait": (),
        "tail state": (),
        "replay": (),
        "explain": subject,
        "export": (folder / "from-log",),
        "verify": (),
    }
    pipeline.worker().ready()
    for where, commands, flags in ("no Kafka", offline, []), ("Kafka", online, pipeline.flags):
        for name, arguments in commands.items():
            seconds = statistics.median(run(*name.split(), *arguments, *flags).seconds for _ in range(3))
            print(f"turnfold {name:14}{where:10}{seconds:6.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="SHAPE", help=", ".join([*SHAPES, "commands"]))
    parser.add_argument("--events", type=int, default=300_000)
    options = parser.parse_args()
    names, usual = dict.fromkeys(["sessions", *(options.names or [*SHAPES, "commands"])]), None
    print(
        f"{'':20}{'events':>10}{'MB':>6}{'worker, s':>11}{'ratio':>7}{'MB':>6}{'replay, s':>11}{'ratio':>7}"
    )
    with LocalKafka() as kafka:
        for name in names:
            with tempfile.TemporaryDirectory() as scratch:
                folder, settings = Path(scratch), Settings(kafka.brokers, prefix=name)
                with Pipeline(settings, folder, partitions=6, shards=24, outputs=6) as pipeline:
                    if name == "commands":
                        time_commands(pipeline, folder)
                        continue
                    events = list(SHAPES[name](options.events))
                    file = workloads.write_jsonl(folder / "events.jsonl", events)
                    worker_s, worker_mb, replay_s = time_shape(pipeline, name, file)
                usual = usual or (worker_s, replay_s)
                print(
                    f"{name:20}{len(events):10,}{file.stat().st_size / 1e6:6.0f}"
                    f"{worker_s:11.2f}{worker_s / usual[0]:7.2f}{worker_mb:6.0f}"
                    f"{replay_s:11.2f}{replay_s / usual[1]:7.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
