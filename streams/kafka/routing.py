"""Which partition of `events` admits a shard, and where the others send its events, phase by phase."""

from turnfold.schemas.control import Layout


def owner_of(shard: int, layout: Layout) -> int | None:
    """The partition that admits the shard: none, between its release by a parent and the child's opening."""
    parent = shard % layout.partitions
    released = layout.phase == "release" and layout.growing_to and shard % layout.growing_to != parent
    return None if released else parent


def destination_of(shard: int, partition: int, layout: Layout) -> int:
    """Where a partition that does not admit the shard forwards its events."""
    if partition >= layout.partitions:
        # Whatever its hash, a producer sent the conversation's earlier events there. These must follow them.
        return partition % layout.partitions
    rerouted = layout.growing_to if layout.phase in ("reroute", "release") else None
    return shard % (rerouted or layout.partitions)


def shards_of(partition: int, layout: Layout) -> list[int]:
    return [shard for shard in range(layout.shards) if owner_of(shard, layout) == partition]


def future_shards_of(partition: int, layout: Layout) -> list[int]:
    """What a child will own once the growth is over."""
    if layout.growing_to and layout.partitions <= partition < layout.growing_to:
        return list(range(partition, layout.shards, layout.growing_to))
    return []


def is_held(partition: int, layout: Layout) -> bool:
    """A child keeps its events waiting from the hold until it opens."""
    return bool(future_shards_of(partition, layout)) and layout.phase != "relay"
