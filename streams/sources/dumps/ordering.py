"""Puts dumped rows in the order of admission. SQLite does the sorting, on disk where it must."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from msgspec import msgpack

from turnfold.schemas.events import Event
from turnfold.schemas.validation import quoted, same_body
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.sources.batch import Batch, Rejection
from turnfold.streams.sources.dumps.columns import LAST, Order

BATCH_BYTES = 1024 * 1024

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Event).decode


@dataclass(slots=True)
class MergedBatch(Batch):
    """Its events come from several files."""

    files: list[str] = field(default_factory=list)

    def place(self, index: int) -> tuple[str, int]:
        return self.files[index], self.lines[index]


class History:
    """Add every row, then read them in order. Use it in a `with` block."""

    def __init__(self) -> None:
        # With no name, the database is a temporary file that outlives no crash.
        self._database = sqlite3.connect("")
        self._database.executescript(
            f"""
            PRAGMA cache_size = -65536;
            PRAGMA journal_mode = OFF;
            PRAGMA secure_delete = OFF;
            CREATE TABLE row (conversation, {", ".join(Order._fields)}, event, file, line);
            """
        )
        self._files: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def add(self, batch: Batch, orders: list[Order]) -> None:
        file = self._files.setdefault(batch.file, len(self._files))
        rows = (
            (event.conversation_id, *order, _encode(event), file, line)
            for event, order, line in zip(batch.events, orders, batch.lines, strict=True)
        )
        with temporary_space():
            self._database.executemany("INSERT INTO row VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def batches(self) -> Iterator[Batch]:
        """Conversation by conversation, each id once, and each event with its `admitted_at`."""
        names = list(self._files)
        batch, size = MergedBatch(""), 0
        conversation_id, latest = None, 0
        row_of: dict[str, int] = {}
        for row, stored_at, encoded, file, line in self._in_order():
            if size >= BATCH_BYTES:
                yield batch
                batch, size = MergedBatch(""), 0
            size += len(encoded)
            event = _decode(encoded)
            if event.conversation_id != conversation_id:
                conversation_id, latest, row_of = event.conversation_id, 0, {}
            # A repeat is dropped here, or each new import would add its dead letter again.
            if (first := row_of.setdefault(event.event_id, row)) != row:
                if same_body(event, self._event_at(first)):
                    batch.skipped["repeat"] += 1
                else:
                    reason = (
                        f"id_reused: an earlier row has the id {quoted(event.event_id)} and other content"
                    )
                    batch.rejections.append(Rejection(names[file], line, reason))
                continue
            if event.admitted_at is None:
                event.admitted_at = event.observed_at
            if event.admitted_at is None:
                event.admitted_at = latest if stored_at == LAST else max(latest, stored_at // 1000)
            latest = max(latest, event.admitted_at) if len(row_of) > 1 else event.admitted_at
            batch.events.append(event)
            batch.files.append(names[file])
            batch.lines.append(line)
        yield batch

    def _in_order(self) -> Iterator[tuple[int, int, bytes, int, int]]:
        # The event's bytes break the last ties, so that the files' own order is of no account.
        order = ", ".join(("conversation", *Order._fields, "event"))
        with temporary_space():
            yield from self._database.execute(
                f"SELECT rowid, created_at, event, file, line FROM row ORDER BY {order}"
            )

    def _event_at(self, row: int) -> Event:
        (encoded,) = self._database.execute("SELECT event FROM row WHERE rowid = ?", [row]).fetchone()
        event: Event = _decode(encoded)
        return event


@contextmanager
def temporary_space() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise TurnfoldError(
            f"cannot sort in the temporary folder ({error}); point TMPDIR at one with room for the history"
        ) from error
