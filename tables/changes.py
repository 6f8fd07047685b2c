"""Where folding puts its output records."""

from turnfold.schemas.outputs import Conflict, Provenance, StateChange, TranscriptRecord, Turn


class Changes:
    """A sink that many conversations may share.

    The lists keep every record. The dicts keep a key's last value, and None is a tombstone.
    """

    __slots__ = ("conflicts", "provenance", "state", "transcript", "turns")

    def __init__(self) -> None:
        self.state: list[StateChange] = []
        self.conflicts: list[Conflict] = []
        self.provenance: list[Provenance] = []
        self.transcript: dict[tuple[str, str, str | None], TranscriptRecord | None] = {}
        self.turns: dict[tuple[str, str], Turn | None] = {}
