"""A local copy of the committed log, and of a team's tables, in RocksDB.

It is only ever behind Kafka, so writes wait in memory and go to disk a shard at a time: one key then
holds a run of a conversation's entries, and the shard's positions are in the same write batch.
"""

import struct
import threading
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from pathlib import Path

import rocksdict
from msgspec import msgpack

from turnfold.tables.chunks import Chunk, Tail, entries_of, joined
from turnfold.tables.rocks import open_database, unlogged

STORE_FORMAT = 1
LOG = "log"
ROW_OVERHEAD_BYTES = 200
FLUSH_QUIET_S, FLUSH_INTERVAL_S_MIN, FLUSH_INTERVAL_S_MAX = 1, 5, 60

DATA, HEAD, POSITIONS, ERASED = b"d", b"h", b"p", b"e"
CHUNK, ROW, PAST_DATA = b"c", b"r", b"z"
_SHARD, _LENGTH, _SEQ = struct.Struct(">H"), struct.Struct(">I"), struct.Struct(">Q")

RowKey = tuple[str, str, bytes]
"""A conversation, a table's name, and a key in it."""


class StoreError(Exception):
    """The disk failed, or does not hold what was written."""

    @property
    def is_damage(self) -> bool:
        """A rebuild from the log mends it, which it would not for a full or read-only disk."""
        return not str(self).startswith("IO error") or "No such file" in str(self)


class LogGap(Exception):
    """Entries were offered that do not follow the stored ones."""


@dataclass(slots=True)
class _Unwritten:
    """What one shard holds in memory."""

    positions: dict[str, int]
    tails: dict[str, Tail] = field(default_factory=dict)
    rows: dict[RowKey, bytes | None] = field(default_factory=dict)
    size: int = 0
    since: float | None = None


def _key(kind: bytes, shard: int, conversation_id: str) -> bytes:
    name = conversation_id.encode()
    return kind + _SHARD.pack(shard) + _LENGTH.pack(len(name)) + name


def _row_key(shard: int, row: RowKey) -> bytes:
    conversation_id, table, key = row
    return _key(DATA, shard, conversation_id) + ROW + table.encode() + b"\0" + key


@contextmanager
def _disk() -> Iterator[None]:
    """rocksdict raises a bare Exception for every failure."""
    try:
        yield
    except Exception as error:
        raise StoreError(str(error)) from error


class Store:
    """Safe to share between threads. Any call may raise StoreError."""

    def __init__(self, path: Path, database_bytes: int, unwritten_bytes_max: int) -> None:
        """The sizes are RocksDB's memory, and that of the entries which wait to be written."""
        with _disk():
            self._db = open_database(path, database_bytes)
        self.unwritten_bytes_max = unwritten_bytes_max
        self._lock = threading.RLock()
        self._shards: dict[int, _Unwritten] = {}
        self._erased: set[str] = set()
        self._written_at = self._flushed_at = 0.0

    def _get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._db.get(key)
        except Exception as error:
            raise StoreError(str(error)) from error
        return value

    def _scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        with _disk():
            cursor = self._db.iter()
            cursor.seek(prefix + start)
            while cursor.valid() and (key := cursor.key()).startswith(prefix):
                yield key[len(prefix) :], cursor.value()
                cursor.next()
            cursor.status()  # A failed read otherwise looks like the end.

    def _shard(self, shard: int) -> _Unwritten:
        if shard not in self._shards:
            stored = self._get(POSITIONS + _SHARD.pack(shard))
            self._shards[shard] = _Unwritten(msgpack.decode(stored) if stored else {})
        return self._shards[shard]

    def _tail(self, shard: int, conversation_id: str) -> Tail:
        if tail := self._shard(shard).tails.get(conversation_id):
            return tail
        head = self._get(_key(HEAD, shard, conversation_id))
        written = _SEQ.unpack(head)[0] if head else 0
        return Tail(written, written, [])

    def position(self, shard: int, name: str = LOG) -> int:
        """Where to go on reading the shard's partition of the log, or of a table's changelog."""
        with self._lock:
            return self._shard(shard).positions.get(name, 0)

    def watermark(self, shard: int, conversation_id: str) -> int:
        with self._lock:
            return self._tail(shard, conversation_id).watermark

    def conversations(self, shard: int) -> list[str]:
        with self._lock:
            written = (key[_LENGTH.size :].decode() for key, _ in self._scan(HEAD + _SHARD.pack(shard)))
            return sorted({*written, *self._shard(shard).tails})

    def chunks(
        self, shard: int, conversation_id: str, after: int = 0, until: int | None = None
    ) -> Iterator[list[bytes]]:
        """The entries with `after < seq <= until`, in runs of a bounded size."""
        with self._lock:
            tail = self._tail(shard, conversation_id)
            last = tail.watermark if until is None else min(until, tail.watermark)
            chunks = joined(tail.runs[bisect_right(tail.runs, after, key=itemgetter(0)) :])
            if after < tail.written:
                chunks = chain(self._written_chunks(shard, conversation_id, after, tail.written), chunks)
        while after < last and conversation_id not in self._erased:
            end, chunk = next(chunks, (0, b""))
            entries = entries_of(chunk) if end else []
            if not end - len(entries) <= after < end:
                if conversation_id in self._erased:
                    return
                raise StoreError(f"entry {after + 1} of a conversation is not there")
            before = end - len(entries)
            yield entries[after - before : last - before]
            after = end

    def _written_chunks(self, shard: int, conversation_id: str, after: int, written: int) -> Iterator[Chunk]:
        for key, chunk in self._scan(_key(DATA, shard, conversation_id) + CHUNK, _SEQ.pack(after + 1)):
            yield (end := _SEQ.unpack(key)[0]), chunk
            if end >= written:
                return

    def entries(
        self,
        shard: int,
        conversation_id: str,
        after: int = 0,
        until: int | None = None,
        bytes_max: int | None = None,
    ) -> list[bytes]:
        """As `chunks`, in one list, which ends early once it is past `bytes_max`."""
        found: list[bytes] = []
        size = 0
        for chunk in self.chunks(shard, conversation_id, after, until):
            found += chunk
            if bytes_max and (size := size + sum(map(len, chunk))) >= bytes_max:
                break
        return [] if conversation_id in self._erased else found

    def pick(self, shard: int, conversation_id: str, seqs: Sequence[int]) -> list[bytes]:
        """The entries with these seqs, which ascend. Near ones share a read."""
        picked: list[bytes] = []
        start = 0
        for end in range(1, len(seqs) + 1):
            if end == len(seqs) or seqs[end] - seqs[end - 1] > 64 or seqs[end] - seqs[start] > 4096:
                span = self.entries(shard, conversation_id, seqs[start] - 1, seqs[end - 1])
                if len(span) <= seqs[end - 1] - seqs[start]:
                    raise StoreError(f"entry {seqs[end - 1]} of a conversation is not there")
                picked += [span[seq - seqs[start]] for seq in seqs[start:end]]
                start = end
        return picked

    def row(self, shard: int, key: RowKey) -> bytes | None:
        with self._lock:
            rows = self._shard(shard).rows
            return rows[key] if key in rows else self._get(_row_key(shard, key))

    def row_keys(self, shard: int, conversation_id: str, table: str) -> set[bytes]:
        """Every key that may have a row; `row` tells which still do."""
        with self._lock:
            written = {key for key, _ in self._scan(_row_key(shard, (conversation_id, table, b"")))}
            return written | {
                key[2] for key in self._shard(shard).rows if key[:2] == (conversation_id, table)
            }

    def append(self, shard: int, runs: Iterable[tuple[str, int, list[bytes]]], position: int) -> None:
        """Adds runs of (conversation, seq before the first, entries). What is already here is passed over."""
        with self._lock:
            held = self._shard(shard)
            for conversation_id, after, entries in runs:
                if conversation_id in self._erased:
                    continue
                tail = held.tails.get(conversation_id) or self._tail(shard, conversation_id)
                if after > tail.watermark:
                    raise LogGap(conversation_id)
                if new := entries[tail.watermark - after :] if after < tail.watermark else entries:
                    held.size += tail.extend(new)
                    held.tails[conversation_id] = tail
            self._advance(held, LOG, position)

    def put_rows(self, shard: int, table: str, rows: Mapping[RowKey, bytes | None], position: int) -> None:
        with self._lock:
            held = self._shard(shard)
            if position < held.positions.get(table, 0):
                return  # A slower reader of the changelog must not bring back older values.
            for key, value in rows.items():
                if key[0] not in self._erased:
                    held.rows[key] = value
                    held.size += len(key[2]) + len(value or b"") + ROW_OVERHEAD_BYTES
            self._advance(held, table, position)

    @staticmethod
    def _advance(held: _Unwritten, name: str, position: int) -> None:
        held.positions[name] = max(position, held.positions.get(name, 0))
        held.since = held.since or time.monotonic()

    @property
    def unwritten_bytes(self) -> int:
        with self._lock:
            return sum(held.size for held in self._shards.values())

    def write_excess(self) -> None:
        """Writes shards until what waits in memory is within its limit."""
        while self.unwritten_bytes > self.unwritten_bytes_max:
            self.write_oldest()

    def write_oldest(self, age_s: float = 0) -> bool:
        """Writes the shard that has waited longest, if it has waited so long. False if there is none."""
        with self._lock:
            due = time.monotonic() - age_s
            waiting = [
                (held.since, shard)
                for shard, held in self._shards.items()
                if held.since and held.since <= due
            ]
            if waiting:
                self._write(min(waiting)[1])
            return bool(waiting)

    def _write(self, shard: int) -> None:
        held = self._shards[shard]
        batch = rocksdict.WriteBatch(raw_mode=True)
        for conversation_id, tail in held.tails.items():
            head = _key(HEAD, shard, conversation_id)
            batch.put(head, _SEQ.pack(tail.watermark))
            for last, chunk in joined(tail.runs):
                batch.put(DATA + head[1:] + CHUNK + _SEQ.pack(last), chunk)
        for key, value in held.rows.items():
            if value is None:
                batch.delete(_row_key(shard, key))
            else:
                batch.put(_row_key(shard, key), value)
        batch.put(POSITIONS + _SHARD.pack(shard), msgpack.encode(held.positions))
        with _disk():
            self._db.write(batch, unlogged())
        self._shards[shard] = _Unwritten(held.positions)
        self._written_at = time.monotonic()

    def flush_if_due(self) -> None:
        """There is no write-ahead log, since Kafka is one. This bounds what a crash has to read again."""
        now = time.monotonic()
        quiet = now - self._written_at > FLUSH_QUIET_S
        interval_s = FLUSH_INTERVAL_S_MIN if quiet else FLUSH_INTERVAL_S_MAX
        if self._written_at > self._flushed_at and now - self._flushed_at > interval_s:
            self._flushed_at = now
            with _disk():
                self._db.flush(False)

    def erase(self, shard: int, conversation_id: str) -> None:
        """Removes a conversation from memory and from every file, and keeps it out from now on."""
        data, marker = _key(DATA, shard, conversation_id), _key(ERASED, shard, conversation_id)
        with self._lock:
            if conversation_id in self._erased:
                return
            self._erased.add(conversation_id)
            held = self._shard(shard)
            held.tails.pop(conversation_id, None)
            held.rows = {key: value for key, value in held.rows.items() if key[0] != conversation_id}
            if next(self._scan(data), None) is None and self._get(marker) is None:
                return
            # The marker outlives a crash between the deletion and the compaction that makes it final.
            batch = rocksdict.WriteBatch(raw_mode=True)
            batch.put(marker, b"")
            batch.delete(_key(HEAD, shard, conversation_id))
            batch.delete_range(data, data + PAST_DATA)
            with _disk():
                self._db.write(batch, unlogged())
        with _disk():
            self._db.flush()
            thorough = rocksdict.CompactOptions()
            thorough.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force_optimized())
            self._db.compact_range(data, data + PAST_DATA, thorough)
            self._db.delete(marker)
            self._db.flush()  # For a new manifest, without the files that the compaction replaced.

    def close(self, keep: bool = True) -> None:
        """With `keep`, what waits in memory is written first."""
        with self._lock:
            try:
                while keep and self.write_oldest():
                    pass
            finally:
                with _disk():
                    self._db.close()
