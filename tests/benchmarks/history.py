"""Replay and export: against a bare `json.loads`, against the live worker, and at ten times the size.

    python -m tests.benchmarks.history [files] [log] [--events N]... [--workload NAME] [--dir DIR]

Each command is timed from start to exit, on one process. `--dir` keeps the inputs for the next run.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import psutil

from tests import workloads
from tests.workers import TURNFOLD, Pipeline
from turnfold.local.kafka import LocalKafka
from turnfold.streams.settings import Settings

BLOCK_EVENTS = 1_000_000
"""A larger input is copies of this many events, under other conversation ids."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float = 0


def run(*arguments):
    """The peak is that of the largest process. It is sampled, since the kernel's starts at its parent's."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([*TURNFOLD, *map(str, arguments)], stdout=subprocess.DEVNULL)
    cpu = sum(os.times()[2:4])
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, *(each.memory_info().rss for each in (process, *process.children())))
        time.sleep(0.05)
    assert process.returncode == 0, arguments
    return Cost(time.perf_counter() - began, sum(os.times()[2:4]) - cpu, peak / 2**20)


def blocks(folder, workload, count):
    """Files that hold `count` events between them."""
    size = min(count, BLOCK_EVENTS)
    paths = [folder / f"{workload}-{size}-{number}.jsonl" for number in range(count // size)]
    for number, path in enumerate(paths):
        if path.exists():
            continue
        draft = folder / "draft"
        if number == 0:
            workloads.write_jsonl(draft, islice(workloads.events(workload, seed=1), size))
        else:
            with paths[0].open("rb") as first, draft.open("wb") as copy:
                copy.writelines(line.replace(b'"ses_', b'"s%02d_' % number, 1) for line in first)
        draft.replace(path)
    return paths


def bare_json(paths):
    began, cpu = time.perf_counter(), time.process_time()
    for path in paths:
        with path.open(encoding="utf-8") as file:
            for line in file:
                json.loads(line)
    return Cost(time.perf_counter() - began, time.process_time() - cpu)


def replay_and_export(folder, *source):
    shutil.rmtree(folder / "export", ignore_errors=True)
    return {
        "replay": run("replay", "--json", "--processes", 1, *source),
        "export": run("export", folder / "export", "--processes", 1, *source),
    }


def from_files(folder, paths):
    return {"json.loads": bare_json(paths), **replay_and_export(folder, *paths)}


def from_log(folder, paths):
    with LocalKafka() as kafka, tempfile.TemporaryDirectory() as state:
        with Pipeline(Settings(kafka.brokers), Path(state), partitions=6, shards=24, outputs=6) as pipeline:
            for path in paths:
                pipeline.send_file(path)
            worker = pipeline.worker().ready()
            process = psutil.Process(worker.pid)
            began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
            pipeline.settle(timeout_s=3600)
            live = Cost(time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu)
        return {
            "live worker": live,
            **replay_and_export(folder, *pipeline.flags),
            "verify": run("verify", "--processes", 1, *pipeline.flags),
            "replay, every core": run("replay", "--json", *pipeline.flags),
        }


def report(title, count, costs, smallest):
    peer_name, peer = next(iter(costs.items()))
    print(f"\n{title}, {count:,} events")
    ratios = f"{'/ ' + peer_name:>15}{'/ smallest':>12}"
    print(f"{'':20}{'seconds':>9}{'CPU':>8}{'events/s':>11}{'peak MB':>9}{ratios}")
    for name, cost in costs.items():
        print(
            f"{name:20}{cost.seconds:9.2f}{cost.cpu_seconds:8.2f}{count / cost.seconds:11,.0f}"
            f"{f'{cost.peak_mb:.0f}' if cost.peak_mb else '':>9}"
            f"{cost.seconds / peer.seconds:15.2f}{cost.seconds / smallest[name].seconds:12.2f}",
            flush=True,
        )


def main():
    sources = {"files": from_files, "log": from_log}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="*", metavar="files|log")
    parser.add_argument("--events", type=int, action="append", help="default: 1,000,000 and 10,000,000")
    parser.add_argument("--workload", choices=workloads.WORKLOADS, default="sessions")
    parser.add_argument("--dir", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.dir or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in options.sources or sources:
            smallest = None
            for count in sorted(options.events or [BLOCK_EVENTS, 10 * BLOCK_EVENTS]):
                costs = sources[name](folder, blocks(folder, options.workload, count))
                smallest = smallest or costs
                report(f"From {name}", count, costs, smallest)


if __name__ == "__main__":
    main()
