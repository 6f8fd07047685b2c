"""Reads the rows of a CSV dump, by the names in its header."""

import csv
import io
import itertools
from collections.abc import Iterator
from typing import Any

from turnfold.schemas.rejection import Rejected
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.sources.batch import printable
from turnfold.streams.sources.dumps.columns import column_named
from turnfold.streams.sources.opening import as_file
from turnfold.streams.sources.records import RECORD_BYTES_MAX, too_large

Row = tuple[int, dict[str, Any] | Rejected]
"""The line on which it starts, and its columns that are not NULL."""

DELIMITERS = ",;\t|"
TITLE_LINES_MAX = 10

_REQUIRED = {
    "conversation_id": {"conversation_id"},
    "id": {"id", "event_id"},
    "created_at": {"created_at"},
    "ts": {"ts", "observed_at"},
    "turn_seq": {"turn_seq"},
    "type": {"type", "body"},
}
_NULLS = frozenset(("", "\\N", "NULL", "null"))
_FREE_TEXT = ("text", "data", "error_message")


def read_csv(chunks: Iterator[bytes], name: str, has_conversation: bool) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), RECORD_BYTES_MAX))
    lines = _lines(chunks, name)
    top = list(itertools.islice(lines, TITLE_LINES_MAX + 1))
    if not any(line.strip() for line in top):
        return
    header_index, delimiter, columns = _find_header(top)
    _check_columns(columns, f"{name}:{header_index + 1}", has_conversation)
    rows = csv.reader(itertools.chain(top[header_index + 1 :], lines), delimiter=delimiter, strict=True)
    while True:
        line = header_index + 2 + rows.line_num
        try:
            if (cells := next(rows, None)) is None:
                return
        except csv.Error as error:
            yield (
                line,
                Rejected("undecodable", f'not valid CSV: {error}; a quote inside quotes is written ""'),
            )
        else:
            if any(map(str.strip, cells)):
                yield line, _row(columns, cells)


def _lines(chunks: Iterator[bytes], name: str) -> Iterator[str]:
    text = io.TextIOWrapper(as_file(chunks), encoding="utf-8-sig", errors="surrogateescape", newline="")
    for number in itertools.count(1):
        if not (line := text.readline(RECORD_BYTES_MAX)):
            return
        if len(line) == RECORD_BYTES_MAX:
            raise TurnfoldError(printable(f"{name}:{number}: {too_large()}"))
        yield line


def _find_header(lines: list[str]) -> tuple[int, str, list[str | None]]:
    """The first of the lines, and the delimiter, that give the most known columns."""
    candidates = (
        (
            index,
            delimiter,
            [column_named(heading) for heading in next(csv.reader([line], delimiter=delimiter))],
        )
        for index, line in enumerate(line[:10_000] for line in lines)
        for delimiter in DELIMITERS
    )
    return max(candidates, key=lambda candidate: len(set(candidate[2]) - {None}))


def _check_columns(columns: list[str | None], place: str, has_conversation: bool) -> None:
    known = [column for column in columns if column]
    given = {*known, "conversation_id"} if has_conversation else set(known)
    if missing := [name for name, spellings in _REQUIRED.items() if not spellings & given]:
        advice = ", or give --conversation" if missing == ["conversation_id"] else ""
        problem = f"missing column in the CSV header: {', '.join(missing)}; dump the table with it{advice}"
        raise TurnfoldError(printable(f"{place}: {problem}"))
    if repeated := sorted({column for column in known if known.count(column) > 1}):
        raise TurnfoldError(printable(f"{place}: the CSV header has {', '.join(repeated)} more than once"))


def _row(columns: list[str | None], cells: list[str]) -> dict[str, Any] | Rejected:
    if len(cells) != len(columns) and (any(columns[len(cells) :]) or any(cells[len(columns) :])):
        return Rejected("undecodable", f"the row has {len(cells)} cells, and the header {len(columns)}")
    try:
        "".join(cells).encode()
    except UnicodeEncodeError:
        return Rejected("undecodable", "not UTF-8; save the file as UTF-8")
    row: dict[str, Any] = {}
    for column, cell in zip(columns, cells, strict=False):
        if cell and column:
            if column in _FREE_TEXT:
                # The word is somebody's text, unless this dump spells its other NULLs that way.
                if cell not in _NULLS or cells.count(cell) == 1:
                    row[column] = cell
            elif (value := cell.strip()) not in _NULLS:
                row[column] = value
    if "text" in columns and row.get("type", "").lower() == "delta":
        row["text"] = cells[columns.index("text")]  # It cannot be NULL.
    return row
