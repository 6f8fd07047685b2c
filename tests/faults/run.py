"""The seeded fault run: `python -m tests.faults.run`."""

import contextlib
import itertools
import random
import shutil
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import click

from tests.faults.checker import COUNTS, TOPICS, Findings, check_disk, check_records, read_all
from tests.faults.fleet import WORKERS, Fleet
from tests.faults.proxy import proxied_kafka
from tests.faults.traffic import Traffic, in_background
from tests.workers import Pipeline, eventually
from turnfold.schemas.log import decode_entries
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.topics import existing_topics
from turnfold.streams.settings import Settings

PARTITIONS, SHARDS = 4, 8
EVENTS_PER_S = 200
WATCHED = (*TOPICS, COUNTS)


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)
    findings: Findings = field(default_factory=Findings)
    complaints: list = field(default_factory=list)
    """Workers that ended without being killed, and commands that failed."""
    records: int = 0
    delay_s_max: float = 0

    def note_delays(self, log_records):
        """From an event's arrival in Kafka to a reader's sight of it."""
        for entry in decode_entries([record.value() for record in log_records]):
            self.delay_s_max = max(self.delay_s_max, time.time() - entry.admitted_at / 1000)

    @property
    def clean(self):
        return not (self.findings.counts or self.complaints)

    def add(self, other):
        self.faults += other.faults
        self.findings.counts += other.findings.counts
        self.complaints += other.complaints
        self.records += other.records
        self.delay_s_max = max(self.delay_s_max, other.delay_s_max)

    def __str__(self):
        counts = (
            f"{self.faults.total()} faults, {self.records} records, none later than {self.delay_s_max:.0f} s"
        )
        return f"{counts}: {self.findings}, {len(self.complaints)} other failures"


@contextlib.contextmanager
def watching(cluster, outcome):
    """A reader that runs through the faults, and has caught up when the block ends."""
    records, stopping = {name: [] for name in WATCHED}, threading.Event()
    with contextlib.ExitStack() as stack:
        readers = {}
        for name in WATCHED:
            topic = cluster.topic(name)
            readers[name] = stack.enter_context(Reader(cluster, topic, dict.fromkeys(cluster.ends(topic), 0)))

        def watch():
            while not stopping.wait(0.1):
                for name, reader in readers.items():
                    records[name] += (new := [record for _, run in reader.poll(0) for record in run])
                    if name == "log":
                        outcome.note_delays(new)

        with in_background(watch, stopping):
            yield records
        for name, reader in readers.items():
            records[name] += [record for _, run in reader.until(cluster.ends(reader.topic)) for record in run]


def shuffled(kinds, rng):
    """Every kind once before any comes again. A pipeline grows only once."""
    kinds = list(kinds)
    while kinds:
        yield from rng.sample(kinds, len(kinds))
        kinds = [kind for kind in kinds if kind != "grow"]


def inflict(fleet, schedule, count, say):
    """Counts only the faults that really happened."""
    faults = Counter()
    for kind in itertools.islice(schedule, 3 * count):
        happened = bool(fleet.faults[kind]())
        faults[kind] += happened
        say(kind if happened else f"{kind} found no moment")
        fleet.pause()
        if faults.total() == count or fleet.complaints:
            break
    else:
        fleet.complaints.append(f"only {faults.total()} of {count} faults found their moment")
    fleet.calm()
    return faults


def run_seed(kafka, folder, seed, faults, kinds=None, sabotage=None, say=lambda line: None):
    """The seed fixes the input and the order of the faults. Their timing is the machine's."""
    outcome, rng = Outcome(), random.Random(seed)
    settings = Settings(kafka.direct_brokers, f"faults-{seed}-{uuid.uuid4().hex[:6]}")
    with Pipeline(settings, folder, PARTITIONS, SHARDS, team=[COUNTS]) as pipeline:
        fleet, traffic = Fleet(kafka, pipeline, SHARDS, rng, sabotage), Traffic(pipeline.cluster, seed)
        if not set(kinds or ()) <= fleet.faults.keys():
            raise click.UsageError(f"the kinds of fault are {', '.join(fleet.faults)}")
        schedule = shuffled(kinds or fleet.faults, random.Random(seed))
        for worker in [fleet.start() for _ in range(WORKERS)]:
            worker.ready()
        with watching(pipeline.cluster, outcome) as live:
            with traffic.flowing(EVENTS_PER_S):
                eventually(lambda: live["log"], what="the first commit")
                outcome.faults = inflict(fleet, schedule, faults, say)
            pipeline.settle()
            fleet.stop_all()
        after = read_all(pipeline.cluster, WATCHED)
        check_records(outcome.findings, traffic.sent, live, "live reader")
        check_records(outcome.findings, traffic.sent, after, "later reader")
        for disk in fleet.disks:
            check_disk(outcome.findings, disk, after)
        outcome.complaints, outcome.records = fleet.complaints, len(traffic.sent)
        _delete_topics(pipeline.cluster)
    return outcome


def _delete_topics(cluster):
    """A broker that restarts would otherwise recover every earlier seed's partitions."""
    for answer in cluster.admin.delete_topics(list(existing_topics(cluster))).values():
        answer.result()


@click.command()
@click.option("--seed", "seeds", type=int, multiple=True, help="Repeat for several. Default: 1 to 10.")
@click.option("--faults", default=20, show_default=True, help="For each seed.")
@click.option("--only", "kinds", multiple=True, metavar="KIND", help="Use only these kinds of fault.")
@click.option(
    "--sabotage",
    type=click.Choice(["offsets_early", "offsets_late"]),
    help="Commit the offsets outside the transaction, so that the run must fail.",
)
@click.option("--verbose", "-v", is_flag=True, help="Print each fault as it happens.")
def main(seeds, faults, kinds, sabotage, verbose):
    """Runs three workers on three brokers under faults, and exits with 1 if a promise was broken."""
    total = Outcome()

    def say(line):
        if verbose:
            print(f"  {time.strftime('%H:%M:%S', time.gmtime())} {line}", flush=True)

    with proxied_kafka(nodes=3) as kafka:
        for seed in seeds or range(1, 11):
            began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix=f"faults-{seed}-"))
            say(f"seed {seed} logs to {folder}")
            total.add(outcome := run_seed(kafka, folder, seed, faults, kinds, sabotage, say))
            print(f"seed {seed}: {outcome} ({time.monotonic() - began:.0f} s)", flush=True)
            if outcome.clean:
                shutil.rmtree(folder)
            else:
                details = *outcome.complaints, *outcome.findings.examples[:10], f"the logs are in {folder}"
                print(*(f"  {line}" for line in details), sep="\n")
    print(
        *(f"{count:5} {kind}" for kind, count in sorted(total.faults.items())), f"in all, {total}", sep="\n"
    )
    sys.exit(not total.clean)


if __name__ == "__main__":
    main()
