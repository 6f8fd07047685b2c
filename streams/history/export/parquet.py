"""Writes the files of one run, and takes rows out of earlier ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import json

from turnfold.streams.history.export.columns import from_json_lines, schema_of

ROW_GROUP_BYTES = 16 * 1024 * 1024
ROW_GROUPS_MAX = 32
"""In one file, so that changing a row never rewrites much."""

Doomed = Callable[[pa.Table], pa.ChunkedArray]
"""Tells from some columns of a row group which of its rows go."""

_encode_lines = json.Encoder().encode_lines


def _open(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, compression="zstd")


def write_empty(run: Path, table: str) -> str:
    """A file with no rows, so that a table's columns can be read before it has any."""
    name = f"{table}/000000.parquet"
    _open(run / name, schema_of(table)).close()
    return name


class TableWriter:
    """Adds files to one table. Use it in a `with` block."""

    def __init__(self, run: Path, table: str, stem: str) -> None:
        self.files: list[str] = []
        self.rows = 0
        self._run, self._table, self._stem = run, table, stem
        self._lines: list[bytes] = []
        self._bytes = self._groups = 0
        self._writer: pq.ParquetWriter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure:
            self._flush()
        self._close()

    def add(self, rows: Sequence[Any]) -> None:
        """Structs or dicts. Fields that the table has no column for are left out."""
        if rows:
            self._lines.append(_encode_lines(rows))
            self._bytes += len(self._lines[-1])
            self.rows += len(rows)
            if self._bytes >= ROW_GROUP_BYTES:
                self._flush()

    def _flush(self) -> None:
        if not self._lines:
            return
        rows = from_json_lines(self._table, b"".join(self._lines))
        self._lines, self._bytes = [], 0
        if self._writer is None:
            self.files.append(f"{self._table}/{self._stem}-{len(self.files):03}.parquet")
            self._writer, self._groups = _open(self._run / self.files[-1], rows.schema), 0
        self._writer.write_table(rows)
        self._groups += 1
        if self._groups == ROW_GROUPS_MAX:
            self._close()

    def _close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None


def rows_about(path: Path, conversation_ids: pa.Array) -> Iterator[pa.Table]:
    """These conversations' rows, a row group at a time. Of other groups only one column is read."""
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            wanted = pc.is_in(file.read_row_group(group, ["conversation_id"])[0], conversation_ids)
            if pc.any(wanted).as_py():
                yield file.read_row_group(group).filter(wanted)


def remove_rows(path: Path, columns: Iterable[str], doomed: Doomed) -> int:
    """Returns how many went. A file that loses none is not touched, and one that loses all is deleted."""
    with pq.ParquetFile(path) as file:
        masks = [doomed(file.read_row_group(group, list(columns))) for group in range(file.num_row_groups)]
        removed: int = sum(pc.sum(mask).as_py() or 0 for mask in masks)
        if removed:
            # The last export has a link to this file too, so it is replaced and never written over.
            path.unlink()
        if 0 < removed < file.metadata.num_rows:
            with _open(path, file.schema_arrow) as writer:
                for group, mask in enumerate(masks):
                    if len(kept := file.read_row_group(group).filter(pc.invert(mask))):
                        writer.write_table(kept)
    return removed
