"""A progress bar on standard error. It appears only on a terminal, and only once the work is slow."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

QUIET_S = 0.5
UPDATE_S = 0.1


class ProgressBar:
    """Call it with what is being done, how much is done, and of how much if that is known."""

    def __init__(self) -> None:
        self._wanted = sys.stderr.isatty()
        self._due = time.monotonic() + QUIET_S
        self._shown: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hide()

    def __call__(self, doing: str, done: int, total: int | None) -> None:
        # Work that knows its size is large before it has taken any time.
        is_large = done == 0 and (total or 0) > 100_000
        if self._wanted and (time.monotonic() >= self._due or is_large):
            self._due = time.monotonic() + UPDATE_S
            self._shown = self._shown or _start()
            self._shown.update(self._shown.task_ids[0], description=doing, completed=done, total=total)

    def hide(self) -> None:
        self._wanted = False
        if self._shown:
            self._shown.stop()
            self._shown = None

    def until_first(self, results: Iterable[T]) -> Iterator[T]:
        """Gives way to the results, if they go to the terminal too."""
        for result in results:
            if self._wanted and sys.stdout.isatty():
                self.hide()
            yield result


def _start() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), "{task.completed:,.0f} records", TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    progress.add_task("", total=None)
    progress.start()
    return progress
