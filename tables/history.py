"""A conversation's admitted events, wherever they are kept."""

from collections.abc import Callable, Iterable, Sequence

from turnfold.schemas.events import Event

Archive = Callable[[Sequence[int]], list[Event]]
"""Reads released events, given ascending seqs. It may be slow."""


class History:
    """The newest events in memory, and the rest in an archive."""

    __slots__ = ("_archive", "at_hand", "recent", "released")

    def __init__(self, archive: Archive | None) -> None:
        self._archive = archive
        self.recent: list[Event] = []
        self.released = 0
        self.at_hand: dict[int, Event] | None = None
        """Released events, by seq, that the owner expects to be asked for one at a time."""

    def event(self, seq: int) -> Event:
        if seq > self.released:
            return self.recent[seq - self.released - 1]
        return (self.at_hand and self.at_hand.get(seq)) or self.by_seq((seq,))[seq]

    def by_seq(self, seqs: Iterable[int]) -> dict[int, Event]:
        """Reads the archive once at most."""
        first_recent, recent = self.released + 1, self.recent
        found: dict[int, Event] = {}
        archived = set()
        for seq in seqs:
            if seq >= first_recent:
                found[seq] = recent[seq - first_recent]
            else:
                archived.add(seq)
        if archived:
            if self._archive is None:
                raise LookupError(f"event {min(archived)} is not in memory, and there is no archive")
            ascending = sorted(archived)
            found.update(zip(ascending, self._archive(ascending), strict=True))
        return found
