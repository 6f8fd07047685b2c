"""Gives `events` more partitions under traffic. Each phase is on `control`, so any run can take over.

relay    The new partitions (children) pass events to their parents, and copy their future shards.
hold     Children keep their events waiting, while the parents work off what was sent the old way.
reroute  Parents forward by the new layout, and work off what they had forwarded to each other.
release  Parents stop admitting the shards that move. Once all have, the children open.
"""

import time

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewPartitions
from msgspec.structs import replace

from turnfold.schemas.control import GROWTH_PHASES, Layout
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from turnfold.streams.kafka.control import Control, read_control, write_control
from turnfold.streams.kafka.topics import divisors
from turnfold.streams.operations.orders import refuse_during
from turnfold.streams.operations.waiting import (
    Watcher,
    named,
    partitions_where,
    persist,
    wait_for_acknowledgements,
    wait_for_offsets,
    wait_while,
)
from turnfold.streams.settings import DEFAULT_SETTLE_S

_MEANINGS = {
    "relay": "the new partitions pass their events on, and copy their shards",
    "hold": "the new partitions wait, and the old ones work off their backlog",
    "reroute": "misplaced events go by the new layout",
    "release": "the old partitions give up the shards that move",
    None: "the new partitions admit",
}


def valid_counts(layout: Layout) -> list[int]:
    """Each child must have one parent, so a count is a multiple of the present one."""
    return [n for n in divisors(layout.shards) if n > layout.partitions and n % layout.partitions == 0]


def grow(
    cluster: Cluster, partitions: int, settle_s: float = DEFAULT_SETTLE_S, watcher: Watcher | None = None
) -> None:
    """Starts the growth or goes on with it, and returns when the workers admit on every partition.

    The watcher's steps begin with the name of the phase that has just been ordered, or with "open".
    """
    watcher, control = watcher or Watcher(), read_control(cluster)
    if not control.layout.growing_to and control.layout.partitions != partitions:
        _check_count(control.layout, partitions)
        refuse_during(control, "rebuild", "erasure")
        _add_partitions(cluster, partitions, watcher)
        relay = replace(control.layout, growing_to=partitions, phase="relay", phase_began_at=_now_ms())
        control = _order(cluster, relay, watcher)
    while True:
        layout = control.layout
        if (layout.growing_to or layout.partitions) != partitions:
            refuse_during(control, "growth")
            raise TurnfoldError(f"another command has grown `events` to {layout.partitions} partitions")
        if layout.phase == "relay":
            refuse_during(control, "rebuild")  # It was ordered at the same moment.
        watcher.step(f"{layout.phase or 'open'}: {_MEANINGS[layout.phase]}")
        _complete_phase(cluster, control, partitions, settle_s, watcher)
        if layout.phase is None:
            return
        control = _order(cluster, _after(layout, partitions), watcher)


def _check_count(layout: Layout, partitions: int) -> None:
    if not (valid := valid_counts(layout)):
        raise TurnfoldError(
            f"`events` has a partition for each of its {layout.shards} shards, and cannot change"
        )
    if partitions not in valid:
        listed = ", ".join(map(str, valid))
        raise TurnfoldError(
            f"cannot go from {layout.partitions} partitions to {partitions}: the count must be a multiple of "
            f"the present one that divides the {layout.shards} shards; use one of {listed}"
        )


def _add_partitions(cluster: Cluster, partitions: int, watcher: Watcher) -> None:
    topic = cluster.topic("events")
    if cluster.partitions(topic) < partitions:
        wanted = [NewPartitions(topic, partitions)]
        try:
            cluster.admin.create_partitions(wanted, request_timeout=6 * REQUEST_TIMEOUT_S)[topic].result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.INVALID_PARTITIONS:  # Else they are there by now.
                raise
    wait_while(lambda: "the new partitions" if len(cluster.ends(topic)) < partitions else None, watcher)


def _order(cluster: Cluster, layout: Layout, watcher: Watcher) -> Control:
    """What is in force afterwards: a later phase, if another command is ahead of this one."""
    persist(lambda: write_control(cluster, layout), watcher)
    return persist(lambda: read_control(cluster), watcher)


def _after(layout: Layout, partitions: int) -> Layout:
    if layout.phase == GROWTH_PHASES[-1]:
        return Layout(layout.shards, partitions, layout.output_partitions)
    return replace(
        layout, phase=GROWTH_PHASES[GROWTH_PHASES.index(layout.phase) + 1], phase_began_at=_now_ms()
    )


def _complete_phase(
    cluster: Cluster, control: Control, partitions: int, settle_s: float, watcher: Watcher
) -> None:
    layout = control.layout
    wait_for_acknowledgements(cluster, control.position, range(partitions), watcher)
    if layout.phase == "relay":
        wait_while(lambda: _unsettled(layout, settle_s) or _cold(cluster, layout, partitions), watcher)
    elif layout.phase in ("hold", "reroute"):
        # An acknowledgement commits after everything that its partition forwarded in the phase before,
        # so ends that are taken now lie beyond all of that.
        ends = persist(lambda: cluster.ends(cluster.topic("events"), range(layout.partitions)), watcher)
        wait_for_offsets(cluster, ends, watcher)


def _unsettled(layout: Layout, settle_s: float) -> str | None:
    left_s = settle_s - (_now_ms() - (layout.phase_began_at or 0)) / 1000
    return f"producers to see the new partitions, {left_s:.0f} s more (--settle)" if left_s > 0 else None


def _cold(cluster: Cluster, layout: Layout, partitions: int) -> str | None:
    if read_control(cluster).layout.phase != "relay":  # Another command is ahead.
        return None
    children = range(layout.partitions, partitions)
    cold = partitions_where(cluster, children, lambda progress: not progress.acknowledgement.warm)
    return f"{named(cold)} to copy their shards" if cold else None


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
