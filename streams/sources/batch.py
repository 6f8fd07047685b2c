"""What reading a file gives."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from turnfold.schemas.events import Event
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import validate

SKIPPED_TYPE_CHARACTERS_MAX = 80


class Skipped(NamedTuple):
    """A record that carries no conversation state."""

    type: str


Outcome = Event | Skipped | Rejected
"""What an adapter makes of a record, or of one piece of it."""


class Rejection(NamedTuple):
    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        """One line, whatever the file's name and the reason hold."""
        return printable(f"{self.file}:{self.line}: {self.reason}")


@dataclass(slots=True)
class Batch:
    """A stretch of one file. Its events are valid, and in the file's order."""

    file: str
    events: list[Event] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """Where each event's record starts. In an Avro container, the record's number."""
    rejections: list[Rejection] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """Records that carry no conversation state, by type."""

    def place(self, index: int) -> tuple[str, int]:
        return self.file, self.lines[index]

    def add(self, line: int, outcome: Outcome, authorities: Collection[str] | None) -> None:
        if isinstance(outcome, Skipped):
            self.skipped[outcome.type[:SKIPPED_TYPE_CHARACTERS_MAX]] += 1
        elif isinstance(outcome, Rejected):
            self.reject(line, outcome)
        else:
            try:
                validate(outcome, authorities)
            except Rejected as rejected:
                self.reject(line, rejected)
            else:
                self.events.append(outcome)
                self.lines.append(line)

    def reject(self, line: int, reason: object) -> None:
        self.rejections.append(Rejection(self.file, line, str(reason)))


def printable(text: str) -> str:
    """Spells out control characters, so that a file's text cannot drive a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
