"""The settings and operators' orders on `control`. `control.avsc` documents each field."""

from typing import Literal

from msgspec import Struct

GrowthPhase = Literal["relay", "hold", "reroute", "release"]


class _Setting(Struct, frozen=True, tag_field="type"):
    pass


class Layout(_Setting, tag="layout"):
    """Which partition of `events` owns which shard, and how far a growth has come."""

    shards: int
    partitions: int
    output_partitions: int
    growing_to: int | None = None
    phase: GrowthPhase | None = None
    phase_began_at: int | None = None


class Generation(_Setting, tag="generation"):
    """The rules in force, and the log position in each shard up to which a rebuild wrote their outputs."""

    number: int
    authorities: tuple[str, ...]
    reducer_version: str
    log_positions: tuple[int, ...] = ()


class Rebuild(_Setting, tag="rebuild"):
    """The next generation, while it is being written."""

    number: int
    authorities: tuple[str, ...]
    reducer_version: str
    log_positions: tuple[int, ...]


class Erasure(_Setting, tag="erasure"):
    """The permanent marker of an erased conversation."""

    conversation_id: str
    ordered_at: int
    finished: bool


class WriterSchema(_Setting, tag="schema"):
    """A schema that records were written with, and the bytes that announce it in a value."""

    header: bytes
    schema: str


Setting = Layout | Generation | Rebuild | Erasure | WriterSchema
