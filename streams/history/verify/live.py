"""Verifies a cluster whose workers go on.

A commit writes its log entries and its outputs in one transaction. So once the log was read to some
end, the outputs' ends lie beyond the records of all those entries; and once the outputs were read,
the log's next end lies beyond the entries of all those records.
"""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from confluent_kafka import KafkaException

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.parallel import merge_jobs
from turnfold.streams.history.source import Progress, no_progress
from turnfold.streams.history.topic import JOB_ENTRIES
from turnfold.streams.history.verify.comparison import Comparison, Finding
from turnfold.streams.history.verify.conversation import Cut
from turnfold.streams.kafka.cluster import FOLDED_TOPICS, Cluster, is_denied
from turnfold.streams.kafka.control import Control, read_control
from turnfold.streams.kafka.group import read_progress
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.kafka.topics import CONFIGS, read_configs
from turnfold.streams.settings import Settings
from turnfold.tables.ranking import Ranking

COMPACTION_LAG = "min.compaction.lag.ms"
CLOCK_SKEW_MS = 5 * 60 * 1000


class _Rebuilt(Exception):
    """The workers have left the generation that was being read."""


@dataclass(frozen=True)
class _Job:
    """Shards and output partitions whose numbers leave one remainder hold the same conversations."""

    settings: Settings
    control: Control
    lags_ms: Mapping[str, int]
    is_switching: bool
    remainder: int
    divisor: int

    def partitions(self, topic: str) -> range:
        layout = self.control.layout
        return range(
            self.remainder, layout.shards if topic == "log" else layout.output_partitions, self.divisor
        )


def verify(
    settings: Settings, progress: Progress = no_progress, processes: int | None = None
) -> Iterator[Finding]:
    """A finding for each conversation, ordered by id. It covers all that was committed before the call."""
    cluster = Cluster(settings)
    while True:
        try:
            yield from _verify(cluster, read_control(cluster), progress, processes)
        except _Rebuilt:
            continue  # It comes before the first finding.
        return


def _verify(
    cluster: Cluster, control: Control, progress: Progress, processes: int | None
) -> Iterator[Finding]:
    generation, layout = control.generation, control.layout
    if (own := Ranking(generation.authorities).reducer_version) != generation.reducer_version:
        raise TurnfoldError(
            f"the outputs were folded by the rules {generation.reducer_version}, and this release has {own}; "
            "verify with the workers' release, or run `turnfold rebuild` first"
        )
    ends = cluster.ends(cluster.topic("log"))
    total, done = sum(ends.values()), 0
    divisor = math.gcd(layout.shards, layout.output_partitions) if total > JOB_ENTRIES else 1
    lags_ms, is_switching = _compaction_lags(cluster, generation.number), _is_switching(cluster, control)
    jobs = [_Job(cluster.settings, control, lags_ms, is_switching, n, divisor) for n in range(divisor)]

    def finished(job: _Job) -> None:
        nonlocal done
        done += sum(ends[shard] for shard in job.partitions("log"))
        progress("Verifying", done, total)

    progress("Verifying", done, total)
    for _, finding in merge_jobs(_run, jobs, finished, processes):
        yield finding


def _compaction_lags(cluster: Cluster, generation: int) -> dict[str, int]:
    topics = {name: cluster.topic(name, generation) for name in ("state", "conflicts")}
    for topic in topics.values():
        cluster.partitions(topic)  # Names a topic that is missing.
    try:
        configs = read_configs(cluster, topics.values())
    except KafkaException as failure:
        if not is_denied(failure.args[0]):
            raise
        return {name: int(str(CONFIGS[name][COMPACTION_LAG])) for name in topics}
    return {name: int(configs[topic][COMPACTION_LAG]) for name, topic in topics.items()}


def _is_switching(cluster: Cluster, control: Control) -> bool:
    """Whether some worker still owes the new generation what was logged since the rebuild's last entry."""
    return bool(control.generation.log_positions) and any(
        progress.acknowledgement.generation not in (None, control.generation.number)
        for progress in read_progress(cluster).values()
    )


def _run(job: _Job) -> Iterator[tuple[str, Finding]]:
    cluster, generation = Cluster(job.settings), job.control.generation
    positions = {name: dict.fromkeys(job.partitions(name), 0) for name in ("log", *FOLDED_TOPICS)}
    with Comparison(
        Ranking(generation.authorities), Schemas(cluster, job.control), job.control.layout
    ) as comparison:

        def read(name: str) -> dict[int, int]:
            topic, starts = cluster.topic(name, generation.number), positions[name]
            ends = positions[name] = cluster.ends(topic, starts)
            if behind := {number: start for number, start in starts.items() if start < ends[number]}:
                with Reader(cluster, topic, behind) as reader:
                    for _, records in reader.until(ends):
                        comparison.add(name, records)
            return ends

        # The first round reads the bulk, so that little is committed during the second.
        for _ in range(2):
            due_before = read("log")
            for name in FOLDED_TOPICS:
                read(name)
        read("log")

        # An erasure and a switch are both on `control` before anything else shows them.
        control, now_ms = read_control(cluster), int(time.time() * 1000)
        if control.generation != generation:
            raise _Rebuilt
        if job.is_switching:
            due_before = {shard: generation.log_positions[shard] for shard in due_before}
        compactable = {name: now_ms - lag_ms + CLOCK_SKEW_MS for name, lag_ms in job.lags_ms.items()}
        yield from comparison.findings(Cut(due_before, compactable, control.erasures))
