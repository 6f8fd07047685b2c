"""The settings and operators' orders on `control`. `control.avsc` documents each field."""

from typing import Literal, get_args

from msgspec import Struct

GrowthPhase = Literal["relay", "hold", "reroute", "release"]
GROWTH_PHASES: tuple[GrowthPhase, ...] = get_args(GrowthPhase)


class _Setting(Struct, frozen=True, tag_field="type"):
    pass


class Layout(_Setting, frozen=True, tag="layout"):
    """Which partition of `events` owns which shard, and how far a growth has come."""

    shards: int
    partitions: int
    output_partitions: int
    growing_to: int | None = None
    phase: GrowthPhase | None = None
    phase_began_at: int | None = None

    @property
    def stage(self) -> tuple[int, int, int]:
        """Rises with every step of every growth."""
        phase = GROWTH_PHASES.index(self.phase) + 1 if self.phase else 0
        return self.partitions, phase, self.growing_to or 0


class Generation(_Setting, frozen=True, tag="generation"):
    """The rules in force, and the log position in each shard up to which a rebuild wrote their outputs."""

    number: int
    authorities: tuple[str, ...]
    reducer_version: str
    log_positions: tuple[int, ...] = ()


class Rebuild(_Setting, frozen=True, tag="rebuild"):
    """The next generation, from the order to write it until the workers have switched to it."""

    number: int
    authorities: tuple[str, ...]
    reducer_version: str


class Erasure(_Setting, frozen=True, tag="erasure"):
    """The permanent marker of an erased conversation."""

    conversation_id: str
    ordered_at: int
    finished: bool


class WriterSchema(_Setting, frozen=True, tag="schema"):
    """A schema that records were written with, and the bytes that announce it in a value."""

    header: bytes
    schema: str


Setting = Layout | Generation | Rebuild | Erasure | WriterSchema
