"""A part is a few places in the log. Its body is read from there when it is shown."""

from collections.abc import Iterable, Mapping
from typing import cast

from msgspec import Struct

from turnfold.schemas.events import Delivery, Delta, Event, Part, PartStatus
from turnfold.schemas.outputs import TranscriptPart

DELIVERY_PART_ID = "delivery"
SCAFFOLDING = frozenset({"step-start", "step-finish"})

_PROGRESS: dict[PartStatus | None, int] = {None: 0, "pending": 1, "running": 2, "completed": 3, "error": 3}


class LoggedPart(Struct, eq=False, gc=False):
    message_id: str
    part_id: str
    position: int
    seq: int = 0
    """The `part` event that gave every field but the text, or 0."""
    progress: int = 0
    is_output: bool = False
    """Anything but scaffolding. Unknown part types count."""
    text_seq: int = 0
    """The event that gave the start of the text, or 0."""
    delta_runs: list[range] | None = None
    """The seqs of the deltas that follow it."""
    text_bytes: int = 0
    unsettled: bool = False
    """Deltas have come since it was last sent."""
    late_deltas: int = 0

    def replace(self, event: Part) -> bool:
        """False if the event is behind what is stored. Empty text does not wipe text."""
        progress = _PROGRESS[event.status]
        if progress < self.progress:
            return False
        self.seq, self.progress, self.unsettled = event.seq, progress, False
        self.is_output = event.part_type not in SCAFFOLDING
        text = event.text
        if text:
            self.text_bytes = len(text) if text.isascii() else len(text.encode())
        elif self.text_bytes:
            return True
        self.text_seq, self.delta_runs = event.seq, None
        return True

    def append(self, event: Delta) -> bool:
        """False if the delta's offset is not the end of the text."""
        if event.offset is not None and event.offset != self.text_bytes:
            return False
        self.extend(range(event.seq, event.seq + 1), self.text_bytes + len(event.text.encode()))
        return True

    def extend(self, seqs: range, text_bytes: int) -> None:
        """Takes consecutive deltas, which bring the text to this length."""
        self.text_bytes = text_bytes
        if self.delta_runs is None:
            self.delta_runs = [seqs]
        else:
            self.delta_runs.append(seqs)

    def show(self, events: Mapping[int, Event]) -> TranscriptPart:
        """`events` must hold `seqs_of([self])`."""
        text = cast("Part | Delivery", events[self.text_seq]).text if self.text_seq else None
        if self.delta_runs:
            deltas = cast("Mapping[int, Delta]", events)
            text = (text or "") + "".join([deltas[seq].text for run in self.delta_runs for seq in run])
        if not self.seq:
            return TranscriptPart(self.part_id, self.position, "text", text, None, None, None, None)
        return show_event(cast("Part", events[self.seq]), self.position, text)


def show_event(event: Part, position: int, text: str | None) -> TranscriptPart:
    return TranscriptPart(
        event.part_id, position, event.part_type, text, event.status, event.mime, event.url, event.data
    )


def seqs_of(parts: Iterable[LoggedPart]) -> list[int]:
    """The events that hold these parts' bodies."""
    seqs: list[int] = []
    for part in parts:
        if part.seq:
            seqs.append(part.seq)
        if part.text_seq and part.text_seq != part.seq:
            seqs.append(part.text_seq)
        for run in part.delta_runs or ():
            seqs += run
    return seqs
