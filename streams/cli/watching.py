"""How the operators' commands talk: what they will do, what they have done, and what they wait for."""

import shutil
import sys
import time
from typing import Self

import click

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.operations.waiting import Watcher
from turnfold.streams.sources.batch import printable

QUIET_S = 1
REPEAT_S = 10
CLEAR_LINE = "\r\x1b[K"


class ShownWatcher(Watcher):
    """Steps go to standard output. A wait that lasts goes to standard error, in place on a terminal."""

    def __init__(self, timeout_s: float | None = None) -> None:
        super().__init__(timeout_s)
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + QUIET_S

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def _clear(self) -> None:
        if self._terminal:
            click.echo(CLEAR_LINE, err=True, nl=False)

    def step(self, text: str) -> None:
        self._clear()
        click.echo(printable(text))
        self._due = time.monotonic() + QUIET_S

    def waiting(self, what: str) -> None:
        super().waiting(what)
        if time.monotonic() < self._due:
            return
        line = printable(f"waiting for {what}")
        if self._terminal:
            click.echo(CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1], err=True, nl=False)
        else:
            click.echo(line, err=True)
            self._due = time.monotonic() + REPEAT_S


def ask_first(plan: list[str], yes: bool) -> None:
    """Shows the plan, and raises unless it is agreed to."""
    for line in plan:
        click.echo(printable(line))
    try:
        if yes or click.confirm("Go on?", err=True):
            return
    except click.Abort:
        click.echo(err=True)
    raise TurnfoldError("nothing was done; answer y, or pass --yes")
