"""How far a pipeline has come: each partition's owner and lag, and the wait for an empty backlog."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from turnfold.schemas.control import Layout
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.group import read_progress, read_workers
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.routing import is_held
from turnfold.streams.operations.waiting import Watcher, persist, wait_for_offsets

ASK_TIMEOUT_S = 2
METRICS_BYTES_MAX = 4 * 1024 * 1024
FORWARDS_MAX, FORWARDS_MAX_WITH_RELAYS = 1, 3
"""An event may go from a relay to its parent, from there to the owner, and on to the owner's child."""

State = Literal["unowned", "assigned", "restoring", "serving", "relaying", "held"]


@dataclass(frozen=True)
class PartitionStatus:
    partition: int
    owner: str | None
    state: State
    """`assigned` if the owner does not answer, so that no more is known."""
    offset: int
    start: int
    end: int
    lag_records: int
    lag_seconds: float | None
    restore_remaining_entries: int | None
    """Of all the partitions that its owner is restoring."""


@dataclass(frozen=True)
class Status:
    prefix: str
    shards: int
    generation: int
    authorities: tuple[str, ...]
    reducer_version: str
    workers: list[str]
    partitions: list[PartitionStatus]
    warnings: list[str]


@dataclass(frozen=True)
class _Answer:
    """What a worker's metrics say."""

    open_partitions: set[int]
    restore_remaining_entries: int


def wait_until_drained(
    cluster: Cluster, timeout_s: float | None = None, watcher: Watcher | None = None
) -> None:
    """Until every event sent before the call is admitted, dropped or dead-lettered, however many follow.

    A forwarded event lands beyond the ends that were waited for, so each hop takes another round.
    """
    watcher, topic = watcher or Watcher(timeout_s), cluster.topic("events")
    layout, rounds = read_control(cluster).layout, 0
    reached: dict[int, int] = {}
    while (ends := persist(lambda: cluster.ends(topic), watcher)) != reached:
        relays = layout.growing_to or len(ends) > layout.partitions
        if rounds > (FORWARDS_MAX_WITH_RELAYS if relays else FORWARDS_MAX):
            before, layout = layout, persist(lambda: read_control(cluster), watcher).layout
            if layout == before:
                return
            rounds = 0
        wait_for_offsets(cluster, ends, watcher)
        reached, rounds = ends, rounds + 1


def read_status(cluster: Cluster) -> Status:
    from turnfold.streams.operations.warnings import read_warnings

    control, topic = read_control(cluster), cluster.topic("events")
    workers = read_workers(cluster)
    owners = {number: address for address, numbers in workers for number in numbers}
    starts = cluster.starts(topic)
    offsets = {number: progress.offset or 0 for number, progress in read_progress(cluster, starts).items()}
    ends = cluster.ends(topic, starts)
    with ThreadPoolExecutor(32) as threads:
        asked = {address: threads.submit(_ask, address) for address in set(owners.values())}
        ages = _ages(cluster, {number: offset for number, offset in offsets.items() if offset < ends[number]})
    partitions = []
    for number in sorted(ends):
        answer = asked[owners[number]].result() if number in owners else None
        state = _state(number, control.layout, answer) if number in owners else "unowned"
        lag = max(ends[number] - max(offsets[number], starts[number]), 0)
        partitions.append(
            PartitionStatus(
                *(number, owners.get(number), state, offsets[number], starts[number], ends[number], lag),
                ages.get(number) if lag else 0,
                answer.restore_remaining_entries if answer and state == "restoring" else None,
            )
        )
    addresses, rules = sorted(address for address, _ in workers), control.generation
    return Status(
        *(cluster.prefix, control.layout.shards, rules.number, rules.authorities, rules.reducer_version),
        *(addresses, partitions, read_warnings(cluster, control, addresses, partitions)),
    )


def _state(partition: int, layout: Layout, answer: _Answer | None) -> State:
    if answer is None:
        return "assigned"
    if partition not in answer.open_partitions:
        return "restoring"
    if partition < layout.partitions:
        return "serving"
    return "held" if is_held(partition, layout) else "relaying"


def _ages(cluster: Cluster, offsets: Mapping[int, int]) -> dict[int, float]:
    """Seconds since the first record from each offset on was appended, for those that come quickly."""
    ages: dict[int, float] = {}
    if not offsets:
        return ages
    deadline = time.monotonic() + ASK_TIMEOUT_S
    with Reader(cluster, cluster.topic("events"), offsets) as reader:
        while len(ages) < len(offsets) and time.monotonic() < deadline:
            for number, records in reader.poll(0.05):
                age = time.time() - records[0].timestamp()[1] / 1000 if records else 0
                ages.setdefault(number, round(max(age, 0), 1))
    return ages


def _ask(address: str) -> _Answer | None:
    import http.client
    import urllib.request

    from prometheus_client.parser import text_string_to_metric_families

    # Any client can join the group, under any name.
    if not address.startswith(("http://", "https://")):
        return None
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{address}/metrics", timeout=ASK_TIMEOUT_S) as answer:
            text = answer.read(METRICS_BYTES_MAX).decode()
        samples = {family.name: family.samples for family in text_string_to_metric_families(text)}
        return _Answer(
            {int(sample.labels["partition"]) for sample in samples["turnfold_lag_records"]},
            int(sum(sample.value for sample in samples["turnfold_restore_remaining_entries"])),
        )
    except (OSError, ValueError, KeyError, http.client.HTTPException):
        return None
