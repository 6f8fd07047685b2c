"""Groups records by conversation, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from msgspec import msgpack

if TYPE_CHECKING:
    import sqlite3

T = TypeVar("T")

HELD_BYTES_MAX = 96 * 1024 * 1024
BATCH_BYTES = 2 * 1024 * 1024
_ITEM_OVERHEAD_BYTES = 56
_CONVERSATION_OVERHEAD_BYTES = 200
_ARRAY = b"\xdd"
"""MessagePack's mark of an array whose length follows in four bytes."""

_encode = msgpack.Encoder().encode


class Sorter(Generic[T]):
    """Add everything, then read. Each conversation's items keep their order. Use it in a `with` block.

    What exceeds the memory goes to a temporary SQLite file, which has no name and so outlives no crash.
    """

    def __init__(self, kind: Any, held_bytes_max: int | None = None) -> None:
        self._decode = msgpack.Decoder(list[kind]).decode
        self._held: defaultdict[str, list[bytes]] = defaultdict(list)
        self._held_bytes, self._held_bytes_max = 0, held_bytes_max or HELD_BYTES_MAX
        self._database: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.clear()
        if self._database:
            self._database.close()

    def add(self, conversation_ids: Iterable[str], items: Iterable[T]) -> None:
        held, encoded = self._held, list(map(_encode, items))
        for conversation_id, item in zip(conversation_ids, encoded, strict=True):
            held[conversation_id].append(item)
        self._held_bytes += sum(map(len, encoded)) + _ITEM_OVERHEAD_BYTES * len(encoded)
        if self._held_bytes + _CONVERSATION_OVERHEAD_BYTES * len(held) > self._held_bytes_max:
            self._spill()

    def conversation_ids(self) -> Iterator[str]:
        """In order. The bytes of UTF-8 sort as their code points do."""
        if self._database is None:
            yield from sorted(self._held)
            return
        self._spill()
        with _temporary_space():
            for (name,) in self._database.execute("SELECT DISTINCT conversation FROM batch ORDER BY 1"):
                yield name.decode()

    def batches(self, conversation_id: str) -> Iterator[list[T]]:
        if self._database:
            query = "SELECT items FROM batch WHERE conversation = ? ORDER BY rowid"
            with _temporary_space():
                for (items,) in self._database.execute(query, [conversation_id.encode()]):
                    yield self._decode(items)
        yield from map(self._decode, _arrays(self._held.get(conversation_id, [])))

    def _spill(self) -> None:
        with _temporary_space():
            self._database = self._database or _open_database()
            self._database.executemany(
                "INSERT INTO batch VALUES (?, ?)",
                (
                    (name.encode(), items)
                    for name in sorted(self._held)
                    for items in _arrays(self._held[name])
                ),
            )
        self._held.clear()
        self._held_bytes = 0


def _arrays(encoded: list[bytes]) -> Iterator[bytes]:
    if len(encoded) > 1 and sum(map(len, encoded)) > BATCH_BYTES:
        middle = len(encoded) // 2
        yield from _arrays(encoded[:middle])
        yield from _arrays(encoded[middle:])
    elif encoded:
        yield b"".join([_ARRAY, len(encoded).to_bytes(4), *encoded])


def _open_database() -> "sqlite3.Connection":
    import sqlite3

    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(
        """
        PRAGMA page_size = 32768;
        PRAGMA cache_size = -16384;
        PRAGMA journal_mode = OFF;
        PRAGMA secure_delete = OFF;
        CREATE TABLE batch (conversation BLOB, items BLOB);
        CREATE INDEX by_conversation ON batch (conversation);
        """
    )
    return database


def _temporary_space() -> AbstractContextManager[None]:
    """Imported late, so that a history that fits in memory does not load SQLite."""
    from turnfold.streams.sources.dumps.ordering import temporary_space

    return temporary_space()
