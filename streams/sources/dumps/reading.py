"""Reads a dump, in JSON or CSV, into a History."""

import codecs
import itertools
from collections.abc import Iterator
from typing import Any

from turnfold.schemas.rejection import Rejected
from turnfold.streams.sources.batch import Batch
from turnfold.streams.sources.dumps.columns import Order, column_named, read_row
from turnfold.streams.sources.dumps.csv_rows import Row, read_csv
from turnfold.streams.sources.dumps.ordering import History
from turnfold.streams.sources.dumps.times import TimeSpelling
from turnfold.streams.sources.layout import split_records
from turnfold.streams.sources.opening import (
    FilePath,
    arriving,
    name_of,
    open_binary,
    read_start,
    require_text,
)
from turnfold.streams.sources.records import parse, too_deep

BATCH_ROWS = 64
"""Few, since a row may have megabytes."""


def load_dump(
    history: History,
    path: FilePath,
    spelling: TimeSpelling,
    conversation_id: str | None = None,
    format: str | None = None,
) -> Iterator[Batch]:
    """Adds the file's rows to `history`, and yields them as it goes, for their rejections and progress."""
    rows = _rows(path, conversation_id is not None, format)
    while some := list(itertools.islice(rows, BATCH_ROWS)):
        batch = Batch(name_of(path))
        orders: list[Order] = []
        for line, row in some:
            try:
                if isinstance(row, Rejected):
                    raise row
                if conversation_id is not None:
                    row.setdefault("conversation_id", conversation_id)
                order, event = read_row(row, spelling)
            except Rejected as rejected:
                batch.reject(line, rejected)
            except RecursionError:
                batch.reject(line, too_deep())
            else:
                orders.append(order)
                batch.events.append(event)
                batch.lines.append(line)
        history.add(batch, orders)
        yield batch


def _rows(path: FilePath, has_conversation: bool, format: str | None) -> Iterator[Row]:
    with open_binary(path) as file:
        chunks = arriving(file)
        start = read_start(chunks)
        require_text(start, name_of(path))
        chunks = itertools.chain([start], chunks)
        if (format or _format_of(path, start)) == "csv":
            yield from read_csv(chunks, name_of(path), has_conversation)
            return
        for line, text in itertools.chain.from_iterable(split_records(chunks)):
            yield line, text if isinstance(text, Rejected) else _json_row(text)


def _format_of(path: FilePath, start: bytes) -> str:
    """By its start, or by its name where its first line is broken."""
    starts_as_json = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"["))
    return "jsonl" if starts_as_json or str(path).lower().endswith((".json", ".jsonl", ".ndjson")) else "csv"


def _json_row(text: bytes) -> dict[str, Any] | Rejected:
    try:
        record = parse(text)
    except Rejected as rejected:
        return rejected
    if not isinstance(record, dict):
        return Rejected("invalid", "expected a JSON object")
    return {
        column: value for key, value in record.items() if value is not None and (column := column_named(key))
    }
