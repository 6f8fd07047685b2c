"""What replay, explain, diff and export ask of history, wherever it is kept."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from turnfold.streams.history.folding import Fold
from turnfold.tables.ranking import Ranking

T = TypeVar("T")

Progress = Callable[[str, int, int | None], None]
"""Hears what is being done, how many events are done, and of how many if that is known."""


def no_progress(doing: str, done: int, total: int | None) -> None:
    pass


class Source(Protocol):
    ranking: Ranking

    def map(self, work: Callable[[Fold], T]) -> Iterator[T]:
        """The result of `work` on each conversation, ordered by id. It may run in other processes.

        Raises TurnfoldError if one conversation was asked for, and there is none of that id.
        """
