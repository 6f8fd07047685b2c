"""Copies the `log` topic into a store: how a worker restores, and how a replay stays in bounded memory."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

from confluent_kafka import Message

from turnfold.schemas.keys import conversation_of_prefix, key_prefix
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import Control, read_control
from turnfold.streams.kafka.reading import Reader
from turnfold.tables.store import LogGap, Store

SCRATCH_MEMORY_BYTES = 192 * 1024 * 1024


def by_conversation(records: list[Message]) -> Iterator[tuple[str, int, int, list[Any]]]:
    """One partition's records as (conversation, first seq, last seq, values), from their keys alone."""
    groups: defaultdict[bytes, list[Any]] = defaultdict(list)
    keys: Iterator[Any] = map(Message.key, records)
    without_seqs = map(bytes.rstrip, keys, repeat(b"0123456789]"))
    deque(map(list.append, map(groups.__getitem__, without_seqs), records), maxlen=0)
    for start, group in groups.items():
        first, last = int(group[0].key()[len(start) : -1]), int(group[-1].key()[len(start) : -1])
        yield conversation_of_prefix(start[:-1]), first, last, list(map(Message.value, group))


def copy_log(
    cluster: Cluster,
    control: Control,
    store: Store,
    ends: Mapping[int, int],
    only: str | None = None,
    on_run: Callable[[list[Message]], None] = lambda _: None,
) -> Iterator[int]:
    """Brings each shard of `ends` up to that offset, leaving erased conversations out.

    It yields the number of entries copied since the last yield, often enough to be stopped promptly.
    With `only`, one conversation is kept, and the store is of no use for others.
    """
    starts = {shard: store.position(shard) for shard in ends if store.position(shard) < ends[shard]}
    if not starts:
        return
    wanted = key_prefix(only) if only else b""
    with Reader(cluster, cluster.topic("log"), starts) as reader:
        for shard, records in reader.until(ends):
            kept = (
                [record for record in records if (record.key() or b"").startswith(wanted)]
                if only
                else records
            )
            _append(cluster, control, store, shard, kept, reader.positions[shard])
            on_run(kept)
            store.write_excess()
            yield len(records)


def _append(
    cluster: Cluster, control: Control, store: Store, shard: int, records: list[Message], position: int
) -> None:
    def whole_runs() -> Iterator[tuple[str, int, list[bytes]]]:
        for conversation_id, first, last, values in by_conversation(records):
            if conversation_id in control.erasures:
                continue
            if last - first + 1 != len(values) or not all(values):
                raise LogGap(conversation_id)
            yield conversation_id, first - 1, values

    try:
        store.append(shard, whole_runs(), position)
    except (TypeError, ValueError) as error:
        raise TurnfoldError(
            f"{cluster.topic('log')} holds a record that no worker wrote, before offset {position} of "
            f"partition {shard}; keep producers off this topic"
        ) from error
    except LogGap as gap:
        # An erasure since `control` was read leaves holes and tombstones. Nothing else may.
        conversation_id = gap.args[0]
        control = read_control(cluster)
        if conversation_id not in control.erasures:
            raise TurnfoldError(
                f"partition {shard} of {cluster.topic('log')} lacks entries of the conversation "
                f"{conversation_id!r}; the log must never expire or be truncated, so restore it from a copy"
            ) from gap
        store.erase(shard, conversation_id)
        _append(cluster, control, store, shard, records, position)


@contextmanager
def scratch_store(memory_bytes: int = SCRATCH_MEMORY_BYTES) -> Iterator[Store]:
    """A store in a temporary folder. It touches the disk only for what exceeds its memory."""
    with tempfile.TemporaryDirectory(prefix="turnfold-") as folder:
        store = Store(Path(folder), memory_bytes // 2, memory_bytes // 2)
        try:
            yield store
        finally:
            store.close(keep=False)
