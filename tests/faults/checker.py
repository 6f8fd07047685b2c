"""Holds what a reader saw, and what a store holds, against the acknowledged input and a replay of it."""

import itertools
import shutil
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from turnfold.schemas.codec import CODECS
from turnfold.schemas.keys import decode_key
from turnfold.schemas.log import decode_entries
from turnfold.streams.history.verify.comparison import compare
from turnfold.streams.kafka.cluster import FOLDED_TOPICS
from turnfold.streams.kafka.reading import read_topic
from turnfold.tables.ranking import Ranking
from turnfold.tables.store import Store

TOPICS = ("log", "dead-letters", *FOLDED_TOPICS)
COUNTS = "table.counts"
KINDS = ("lost", "doubled", "reordered", "wrong")


@dataclass
class Findings:
    counts: Counter = field(default_factory=Counter)
    examples: list = field(default_factory=list)

    def note(self, kind, count, where):
        if count:
            self.counts[kind] += count
            self.examples.append(f"{where}: {count} {kind}")

    def compare(self, expected, found, where):
        """Two sequences, in which no item should come twice."""
        wanted, seen = set(expected), dict.fromkeys(found)
        self.note("lost", len(wanted - seen.keys()), where)
        self.note("doubled", len(found) - len(seen), where)
        self.note("wrong", len(seen.keys() - wanted), where)
        places = {item: place for place, item in enumerate(expected)}
        order = [places[item] for item in seen if item in places]
        self.note("reordered", sum(a > b for a, b in itertools.pairwise(order)), where)

    def __str__(self):
        return ", ".join(f"{self.counts[kind]} {kind}" for kind in KINDS)


def read_all(cluster, topics=TOPICS):
    """Every committed record, by topic."""
    return {
        name: [record for _, run in read_topic(cluster, cluster.topic(name)) for record in run]
        for name in topics
    }


def _grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def _compare_groups(findings, expected, found, where):
    for key in expected.keys() | found.keys():
        findings.compare(expected.get(key, []), found.get(key, []), f"{where} of {key}")


def check_records(findings, sent, records, reader):
    """`records` is what one reader saw, by topic."""
    assert all(record.acknowledged for record in sent), "Kafka did not acknowledge all of the input"
    entries = decode_entries([record.value() for record in records["log"]])
    admissible = dict.fromkeys((each.conversation_id, each.value) for each in sent if each.valid)
    logged = _grouped((entry.conversation_id, entry.event) for entry in entries)
    _compare_groups(findings, _grouped(admissible), logged, f"{reader}: log")
    gapless = {name: list(range(1, len(events) + 1)) for name, events in logged.items()}
    seqs = _grouped((entry.conversation_id, entry.seq) for entry in entries)
    _compare_groups(findings, gapless, seqs, f"{reader}: seqs")

    # Dead letters are written where they are read, so a growth may swap two of them.
    letters = CODECS["dead-letters"].decode([record.value() for record in records["dead-letters"]])
    bad = sorted(each.value for each in sent if not each.valid)
    findings.compare(bad, sorted(letter.value for letter in letters), f"{reader}: dead letters")

    for difference in compare(records, Ranking()):
        kind = difference.kind if difference.kind in KINDS else "wrong"
        findings.note(kind, 1, f"{reader}: {difference}")
    if COUNTS in records:
        counted = {decode_key(record.key())[0]: int(record.value()) for record in records[COUNTS]}
        for name, events in logged.items():
            excess = counted.get(name, 0) - len(events)
            findings.note("doubled" if excess > 0 else "lost", abs(excess), f"{reader}: count of {name}")


@dataclass
class Disk:
    """What a state folder held at one moment."""

    name: str
    positions: dict
    entries: dict
    counts: dict

    @classmethod
    def of(cls, state_dir, shards):
        """Reads a copy, so that the worker finds its folder as it left it."""
        disk = cls(state_dir.name, {}, {}, {})
        with tempfile.TemporaryDirectory() as scratch:
            if (state_dir / "rocksdb").exists():
                shutil.copytree(state_dir / "rocksdb", scratch, dirs_exist_ok=True)
            store = Store(Path(scratch), 16 << 20, 16 << 20)
            for shard in range(shards):
                disk.positions["log", shard] = store.position(shard)
                disk.positions[COUNTS, shard] = store.position(shard, "counts")
                for name in store.conversations(shard):
                    disk.entries[name] = store.entries(shard, name)
                    disk.counts[name] = store.row(shard, (name, "counts", b'"events"'))
            store.close(keep=False)
        return disk

    def before_position(self, records, topic):
        return (
            (decode_key(record.key())[0], record.value())
            for record in records.get(topic, ())
            if record.offset() < self.positions[topic, record.partition()]
        )


def check_disk(findings, disk, records):
    """A store holds the committed log up to its own position: no less, and nothing else."""
    where = f"store {disk.name}"
    _compare_groups(findings, _grouped(disk.before_position(records, "log")), disk.entries, where)
    counts = dict(disk.before_position(records, COUNTS))
    findings.note(
        "wrong", sum(counts.get(name) != row for name, row in disk.counts.items()), f"{where}: rows"
    )
