"""Erases conversations: a permanent marker for the workers, then a tombstone for each key in Kafka."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial

from confluent_kafka import Message
from msgspec.structs import replace

from turnfold.schemas.control import Erasure, Layout
from turnfold.schemas.validation import ID_BYTES_MAX, quoted
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import Control, read_control, write_control
from turnfold.streams.kafka.reading import read_topic
from turnfold.streams.operations.kept import KeptTopic, kept_topics
from turnfold.streams.operations.orders import refuse_during
from turnfold.streams.operations.tombstones import write_tombstones
from turnfold.streams.operations.waiting import Watcher, persist, wait_for_acknowledgements


def plan_erasure(cluster: Cluster, conversation_ids: Collection[str]) -> dict[str, str]:
    """What is known of each conversation, in a few words. Raises if they cannot be erased now."""
    control = read_control(cluster)
    _check(control, conversation_ids)
    summaries = KeptTopic(cluster.topic("conversations", control.generation.number), "conversations")
    found = _live_keys(cluster, control.layout, summaries, conversation_ids, Watcher())
    admitted = {key.decode() for _, key in found}
    plan = {name: "in the log" if name in admitted else "NOT in the log" for name in conversation_ids}
    for name in plan.keys() & control.erasures.keys():
        plan[name] = "already erased" if control.erasures[name].finished else "partly erased"
    return plan


def _check(control: Control, conversation_ids: Collection[str]) -> None:
    for name in conversation_ids:
        if not 0 < len(name.encode(errors="replace")) <= ID_BYTES_MAX or _has_surrogates(name):
            raise TurnfoldError(
                f"{quoted(name)} is no conversation id: give 1 to {ID_BYTES_MAX} bytes of UTF-8"
            )
    refuse_during(control, "rebuild")
    if not control.erasures.keys() >= set(conversation_ids):
        refuse_during(control, "growth")


def _has_surrogates(text: str) -> bool:
    return text.encode(errors="replace").decode() != text


def erase(cluster: Cluster, conversation_ids: Collection[str], watcher: Watcher | None = None) -> int:
    """Safe to repeat. Returns how many tombstones it wrote."""
    watcher, control = watcher or Watcher(), read_control(cluster)
    _check(control, conversation_ids)
    now = time.time_ns() // 1_000_000
    if new := [Erasure(name, now, False) for name in conversation_ids if name not in control.erasures]:
        persist(lambda: write_control(cluster, *new), watcher)
        control = persist(lambda: read_control(cluster), watcher)
        refuse_during(control, "rebuild")  # It was ordered at the same moment.
    watcher.step("marked: the workers drop it, and keep it out from now on")
    partitions = range(control.layout.partitions)
    wait_for_acknowledgements(cluster, control.position, partitions, watcher, lambda: True)

    written = 0
    for kept in persist(lambda: kept_topics(cluster), watcher):
        count = persist(partial(_bury, cluster, control.layout, kept, conversation_ids, watcher), watcher)
        if count:
            watcher.step(f"{kept.topic}: {count:,} erased")
        written += count
    finished = [replace(control.erasures[name], finished=True) for name in conversation_ids]
    persist(lambda: write_control(cluster, *finished), watcher)
    return written


def _bury(
    cluster: Cluster, layout: Layout, kept: KeptTopic, conversation_ids: Collection[str], watcher: Watcher
) -> int:
    found = _live_keys(cluster, layout, kept, conversation_ids, watcher)
    return write_tombstones(cluster, ((kept.topic, partition, key) for partition, key in found))


def _live_keys(
    cluster: Cluster, layout: Layout, kept: KeptTopic, conversation_ids: Iterable[str], watcher: Watcher
) -> Iterator[tuple[int, bytes]]:
    """The conversations' keys whose last record is no tombstone, each with its partition."""
    starts = defaultdict(list)
    for name in conversation_ids:
        starts[kept.partition_for(name, layout)].append(kept.start_of_keys(name))
    for partition, listed in starts.items():
        live: dict[bytes, bool] = {}
        wanted = tuple(listed)
        for _, records in read_topic(cluster, kept.topic, [partition]):
            watcher.waiting(f"the search of {kept.topic}, at offset {records[-1].offset():,}")
            for record, key in zip(records, map(Message.key, records), strict=True):
                if key and key.startswith(wanted) and (kept.kind != "conversations" or key in wanted):
                    live[key] = record.value() is not None
        yield from ((partition, key) for key, is_live in live.items() if is_live)


def sweep(cluster: Cluster) -> int:
    """Writes a blank tombstone to each partition that an erased conversation was in. Returns how many.

    Kafka never compacts a partition's last segment, and starts a new one only when it is written to.
    """
    control, places = read_control(cluster), []
    for kept in kept_topics(cluster):
        ends = cluster.ends(kept.topic)
        # One conversation stands for all that share its partition.
        names = {kept.partition_for(name, control.layout): name for name in control.erasures}
        places += [(kept.topic, n, kept.blank_key(name)) for n, name in names.items() if ends[n]]
    return write_tombstones(cluster, places)
