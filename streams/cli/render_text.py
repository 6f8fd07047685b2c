"""Small pieces of output for people. A producer's text is only ever shown through `plain`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from turnfold.streams.sources.batch import printable

Json = dict[str, Any]

PIPED_WIDTH = 140
CLASS_STYLES = {"current": "green", "conflicting": "bold red", "superseded": "dim", "historical": "dim"}
OUTCOME_STYLES = {
    "completed": "green",
    "failed": "bold red",
    "stopped": "dim",
    "superseded": "dim",
    "incomplete": "yellow",
    "running": "cyan",
    "queued": "blue",
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def terminal() -> Console:
    """Reads no markup in any string."""
    width = None if sys.stdout.isatty() else PIPED_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


def plain(text: str | None, style: str = "") -> Text:
    """Neither markup nor control characters in it have any effect."""
    return Text(printable(text or ""), style)


def excerpt(text: str | None, length: int, style: str = "") -> Text:
    """The start of a text, on one line."""
    words = " ".join((text or "")[: 8 * length].split())
    return plain(words if len(words) <= length else words[: length - 1] + "…", style)


def subject_name(subject: Json) -> Text:
    return Text.assemble(plain(subject["type"], "dim"), " ", plain(subject["id"]))


def states(names: Sequence[str]) -> Text:
    """A subject's states: none, the current one, or those in conflict."""
    if len(names) > 1:
        return plain("conflict: " + " vs ".join(names), CLASS_STYLES["conflicting"])
    return plain(names[0], CLASS_STYLES["current"]) if names else Text("no state", "dim")


def moment(epoch_ms: int | None) -> str:
    """In UTC, and in a form that --as-of takes. Time 0 stands for an unknown one."""
    if not epoch_ms:
        return ""
    try:
        return (_EPOCH + timedelta(milliseconds=epoch_ms)).isoformat(timespec="seconds")[:-6] + "Z"
    except OverflowError:
        return f"{epoch_ms} ms"


def duration(milliseconds: int) -> str:
    seconds = milliseconds / 1000
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass
class Indented:
    """Unlike rich's Padding, it leaves no spaces at the ends of lines."""

    content: RenderableType
    columns: int = 2

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        narrower = options.update_width(options.max_width - self.columns)
        for line in console.render_lines(self.content, narrower, pad=False):
            length = cell_len("".join(segment.text for segment in line).rstrip())
            if length:
                yield Segment(" " * self.columns)
                yield from Segment.adjust_line_length(line, length)
            yield Segment.line()


def table(headings: dict[str, bool], rows: list[list[Text | str]]) -> Indented:
    """Headings say whether their column may wrap. A column with nothing in it is left out."""
    used = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for index, (heading, wraps) in enumerate(headings.items()):
        if index in used:
            grid.add_column(heading, no_wrap=not wraps, overflow="fold")
    for row in rows:
        grid.add_row(*(row[index] for index in used))
    return Indented(grid)
