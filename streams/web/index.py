"""The latest summary of each conversation in a scratch SQLite file, for listing them in bounded memory."""

import os
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import json

from turnfold.schemas.outputs import Summary

ROWS_A_STATEMENT = 2000

_SET_UP = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA cache_size = -8192;
CREATE TABLE summaries (id BLOB PRIMARY KEY, age INTEGER, attention INTEGER, conflicts INTEGER, json TEXT)
    WITHOUT ROWID;
CREATE INDEX newest ON summaries (age, id);
CREATE INDEX needing_attention ON summaries (age, id) WHERE attention;
CREATE INDEX in_conflict ON summaries (age, id) WHERE conflicts;
"""
_decode_summaries = json.Decoder(list[Summary]).decode


class Place(NamedTuple):
    """Where a conversation stands in the list: newest first, then by id."""

    age: int
    id: bytes

    @classmethod
    def of(cls, summary: Summary) -> "Place":
        return cls(~summary.updated_at, summary.conversation_id.encode())


class Index:
    """Safe to share between threads.

    sqlite3 gives up the GIL for every row that it writes or returns, and waits for it while the worker
    is busy. So one statement carries many rows, and a page comes back as a single one.
    """

    def __init__(self, folder: Path) -> None:
        descriptor, path = tempfile.mkstemp(prefix="conversations-", dir=folder)
        os.close(descriptor)
        try:
            self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            # A connection is in a reference cycle, and a worker seldom collects those.
            weakref.finalize(self, self._db.close)
            self._db.executescript(_SET_UP)
        finally:
            # With no name it cannot outlive the process, go stale, or keep what is erased later.
            Path(path).unlink()
        self._lock = threading.Lock()

    def put(self, summaries: Sequence[Summary]) -> None:
        for start in range(0, len(summaries), ROWS_A_STATEMENT):
            some = summaries[start : start + ROWS_A_STATEMENT]
            rows = ",".join(["(?,?,?,?,?)"] * len(some))
            values = [value for summary in some for value in _row(summary)]
            with self._lock:
                self._db.execute(
                    f"REPLACE INTO summaries (age, id, attention, conflicts, json) VALUES {rows}", values
                )

    def delete(self, ids: Iterable[bytes]) -> None:
        doomed = list(ids)
        for start in range(0, len(doomed), ROWS_A_STATEMENT):
            some = doomed[start : start + ROWS_A_STATEMENT]
            with self._lock:
                self._db.execute(f"DELETE FROM summaries WHERE id IN ({','.join('?' * len(some))})", some)

    def erase(self, ids: Iterable[bytes]) -> None:
        """Deleting is not enough: a row that once moved between pages may have left a copy."""
        self.delete(ids)
        with self._lock:
            self._db.execute("VACUUM")

    def page(
        self, prefix: str, flags: Mapping[str, bool | None], after: Place | None, limit: int
    ) -> list[Summary]:
        """`flags` may hold a wanted value for "attention" and for "conflicts"."""
        conditions = [
            name if flags[name] else f"NOT {name}"
            for name in ("attention", "conflicts")
            if flags.get(name) is not None
        ]
        values: list[object] = []
        if prefix:
            conditions.append("id >= ? AND id < ?")
            values += [prefix.encode(), prefix.encode() + b"\xff"]  # No UTF-8 holds this byte.
        if after:
            conditions.append("(age, id) > (?, ?)")
            values += after
        rows = f"SELECT json FROM summaries WHERE {' AND '.join(conditions) or 1} ORDER BY age, id LIMIT ?"
        with self._lock:
            (joined,) = self._db.execute(
                f"SELECT group_concat(json) FROM ({rows})", [*values, limit]
            ).fetchone()
        return sorted(_decode_summaries(f"[{joined or ''}]"), key=Place.of)


def _row(summary: Summary) -> tuple[object, ...]:
    return *Place.of(summary), summary.attention, summary.open_conflicts > 0, json.encode(summary).decode()
