"""How fast each format is read, against a bare `json.loads` of as many lines.

python -m tests.benchmarks.sources [EVENTS]
"""

import csv
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import fastavro

from tests import workloads
from tests.streams.sources import bus
from turnfold.schemas.codec import EVENTS
from turnfold.schemas.events import Envelope
from turnfold.streams.sources.dumps.ordering import History
from turnfold.streams.sources.dumps.reading import load_dump
from turnfold.streams.sources.dumps.times import TimeSpelling
from turnfold.streams.sources.reading import read_file


def write_files(folder, count):
    events = list(itertools.islice(workloads.events("sessions", seed=1), count))
    stream = list(itertools.islice(itertools.chain.from_iterable(map(bus.turn, itertools.count())), count))
    workloads.write_jsonl(folder / "events.jsonl", events)
    workloads.write_jsonl(folder / "opencode.jsonl", stream)
    (folder / "events.json").write_text(json.dumps(events))
    (folder / "opencode.sse").write_text("".join(f"data: {json.dumps(e)}\n\n" for e in bus.with_ids(stream)))
    with (folder / "events.avro").open("wb") as file:
        rows = (each | {"body": (f"turnfold.{each['type'].title()}", each)} for each in events)
        fastavro.writer(file, json.loads(EVENTS.schema_text), rows, codec="deflate")
    with (folder / "dump.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["conversation_id", "id", "created_at", "ts", "turn_seq", "body"])
        for each in events:
            body = json.dumps(
                {key: value for key, value in each.items() if key not in Envelope.__struct_fields__}
            )
            at = each["observed_at"]
            writer.writerow([each["conversation_id"], each["event_id"], at, at, 0, body])


def read(path):
    return sum(len(batch.events) for batch in read_file(path))


def order(path):
    with History() as history:
        rows = sum(len(batch.events) for batch in load_dump(history, path, TimeSpelling()))
        assert sum(len(batch.events) for batch in history.batches()) > 0.9 * rows
    return rows


def bare(path):
    with path.open("rb") as file:
        return sum(1 for line in file if json.loads(line))


def main(count=200_000):
    jobs = [(bare, "events.jsonl"), (read, "events.jsonl"), (read, "events.json"), (read, "events.avro")]
    jobs += [(read, "opencode.jsonl"), (read, "opencode.sse"), (order, "events.jsonl"), (order, "dump.csv")]
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), count)
        baseline = None
        for job, name in jobs:
            start = time.process_time()
            assert job(Path(folder, name)) == count, name
            spent = time.process_time() - start
            baseline = baseline or spent
            print(f"{job.__name__:6}{name:16}{spent / count * 1e6:6.2f} µs an event{spent / baseline:7.2f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
