"""Exports the `log` topic from the manifest's offsets on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Message

from turnfold.schemas.events import Event
from turnfold.streams.engine.workspace import read_topic_ids
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.export.folder import Origin
from turnfold.streams.history.export.rows import Segment, Written
from turnfold.streams.history.export.run import Report, export_run
from turnfold.streams.history.parallel import run_jobs
from turnfold.streams.history.sorting import Sorter
from turnfold.streams.history.topic import TopicSource, decode_events, share_out
from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from turnfold.streams.kafka.control import Control, read_control
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.settings import Settings


@dataclass(frozen=True)
class _Job:
    settings: Settings
    control: Control
    starts: Mapping[int, int]
    ends: Mapping[int, int]
    segment: Segment


def export_topic(path: Path, source: TopicSource) -> Report:
    cluster, control = source.cluster, source.control
    with export_run(path, _origin(cluster), source.ranking, control.generation.number) as run:
        # Taken under the folder's lock, so that they are not behind another run's.
        ends = cluster.ends(cluster.topic("log"))
        starts = {shard: run.manifest.offsets.get(shard, 0) for shard in ends}
        new = {shard: ends[shard] - starts[shard] for shard in ends}
        if min(new.values()) < 0:
            raise TurnfoldError(
                f"{cluster.topic('log')} ends before the offsets that {path} has exported, "
                "so it was truncated; export to another folder"
            )
        jobs = [
            _Job(
                cluster.settings,
                control,
                {shard: starts[shard] for shard in shards},
                ends,
                run.segment(shards),
            )
            for shards in share_out(new)
        ]
        done, gaps = 0, []
        source.progress("Writing", done, sum(new.values()))
        for job, written in run_jobs(_write, jobs, source.processes):
            run.take(written, job.starts)
            gaps += written.gaps
            done += sum(new[shard] for shard in job.starts)
            source.progress("Writing", done, sum(new.values()))

        # An erasure is marked before its tombstones are written, so this names each that the run met.
        erasures = read_control(cluster).erasures
        for gap in gaps:
            if gap.conversation_id not in erasures:
                raise gap
        if len(erasures) != run.manifest.erasures:
            run.erase(erasures)
        run.manifest.offsets, run.manifest.erasures = ends, len(erasures)
    return run.report


def _origin(cluster: Cluster) -> Origin:
    topic = cluster.topic("log")
    cluster_id = cluster.admin.list_topics(topic, timeout=REQUEST_TIMEOUT_S).cluster_id
    return Origin(str(cluster_id), topic, read_topic_ids(cluster, [topic])[topic])


def _write(job: _Job) -> Written:
    cluster, erasures = Cluster(job.settings), job.control.erasures
    writers = Schemas(cluster, job.control)
    with Sorter[Event](Event) as new:
        with Reader(cluster, cluster.topic("log"), job.starts) as reader:
            for _, records in reader.until(job.ends):
                entries = list(filter(None, map(Message.value, records)))
                events = [e for e in decode_events(entries, writers) if e.conversation_id not in erasures]
                new.add([event.conversation_id for event in events], events)
        return job.segment.write(new)
