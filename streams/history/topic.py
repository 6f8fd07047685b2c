"""History on the `log` topic, read shard by shard with no worker and no consumer group."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

from turnfold.schemas.codec import Writers
from turnfold.schemas.events import Event
from turnfold.schemas.log import NewerLogFormat, events_of
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import quoted
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.folding import Fold, Log
from turnfold.streams.history.parallel import merge_jobs
from turnfold.streams.history.scratch import temporary_store
from turnfold.streams.history.source import Progress, no_progress
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import Control, read_control
from turnfold.streams.kafka.log_copy import copy_log
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.settings import Settings
from turnfold.tables.ranking import Ranking
from turnfold.tables.store import Store

T = TypeVar("T")

BATCH_BYTES = 2 * 1024 * 1024
JOB_ENTRIES = 100_000
"""Less than this is done sooner than a process starts."""
JOBS_MAX = 128


class TopicSource:
    """The log as it stands when this is made, under the authorities in force unless others are given."""

    def __init__(
        self,
        settings: Settings,
        only: str | None = None,
        authorities: Iterable[str] | None = None,
        progress: Progress = no_progress,
        processes: int | None = None,
    ) -> None:
        self.cluster = Cluster(settings)
        self.control = read_control(self.cluster)
        self.ranking = Ranking(authorities or self.control.generation.authorities)
        self.only, self.progress, self.processes = only, progress, processes
        if only in self.control.erasures:
            raise TurnfoldError(f"the conversation {quoted(str(only))} was erased")
        shards = None if only is None else [self.control.shard_of(only)]
        self.ends = self.cluster.ends(self.cluster.topic("log"), shards)

    def map(self, work: Callable[[Fold], T]) -> Iterator[T]:
        total, done, found = sum(self.ends.values()), 0, False

        def finished(ends: Mapping[int, int]) -> None:
            nonlocal done
            done += sum(ends.values())
            self.progress("Folding", done, total)

        self.progress("Folding", 0, total)
        job = partial(_fold_shards, self.cluster.settings, self.control, self.ranking, self.only, work)
        for _, result in merge_jobs(job, share_out(self.ends), finished, self.processes):
            found = True
            yield result
        if self.only is not None and not found:
            raise TurnfoldError(
                f"there is no conversation {quoted(self.only)} in {self.cluster.topic('log')}; "
                "check the id and --prefix, and with `turnfold status` that its events were admitted"
            )


def share_out(entries: Mapping[int, int]) -> list[dict[int, int]]:
    """Shards, with their numbers of entries, in jobs of about equal size. Empty shards are left out."""
    shards = sorted((shard for shard in entries if entries[shard] > 0), key=entries.__getitem__, reverse=True)
    count = min(len(shards), JOBS_MAX, -(-sum(entries.values()) // JOB_ENTRIES))
    jobs: list[dict[int, int]] = [{} for _ in range(count)]
    for shard in shards:
        min(jobs, key=lambda job: sum(job.values()))[shard] = entries[shard]
    return jobs


def _fold_shards(
    settings: Settings,
    control: Control,
    ranking: Ranking,
    only: str | None,
    work: Callable[[Fold], T],
    ends: Mapping[int, int],
) -> Iterator[tuple[str, T]]:
    cluster = Cluster(settings)
    with temporary_store() as store:
        for _ in copy_log(cluster, control, store, ends, only):
            pass
        for log in stored_logs(store, ends, Schemas(cluster, control), only):
            with Fold(log, ranking) as fold:
                yield log.conversation_id, work(fold)


def stored_logs(
    store: Store, shards: Iterable[int], writers: Writers | None, only: str | None = None
) -> Iterator[Log]:
    """Each conversation that the store holds for these shards, ordered by id. Read one before the next."""
    listed = [
        [(name, shard) for name in store.conversations(shard) if only in (None, name)] for shard in shards
    ]
    chunks = ((name, chunk) for name, shard in heapq.merge(*listed) for chunk in store.chunks(shard, name))
    for conversation_id, runs in groupby(_decoded(chunks, writers), itemgetter(0)):
        yield Log(conversation_id, map(itemgetter(1), runs))


def _decoded(
    chunks: Iterable[tuple[str, list[bytes]]], writers: Writers | None
) -> Iterator[tuple[str, list[Event]]]:
    """Decoding is quick only in bulk, so small conversations share a call."""
    counts: dict[str, int] = {}
    entries: list[bytes] = []
    size = 0
    for conversation_id, chunk in chunks:
        counts[conversation_id] = counts.get(conversation_id, 0) + len(chunk)
        entries += chunk
        size += sum(map(len, chunk))
        if size >= BATCH_BYTES:
            yield from _split(counts, decode_events(entries, writers))
            counts, entries, size = {}, [], 0
    yield from _split(counts, decode_events(entries, writers))


def _split(counts: Mapping[str, int], events: list[Event]) -> Iterator[tuple[str, list[Event]]]:
    start = 0
    for conversation_id, count in counts.items():
        yield conversation_id, events[start : start + count]
        start += count


def decode_events(entries: list[bytes], writers: Writers | None) -> list[Event]:
    try:
        return events_of(entries, writers)
    except (NewerLogFormat, Rejected) as error:
        raise TurnfoldError(f"the log cannot be replayed: {error}") from error
