"""Runs of one conversation's log entries, packed as they arrive and joined when they are written."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Raw, Struct, msgpack

CHUNK_BYTES = 64 * 1024
"""Small enough that reading one entry is cheap."""
RUN_OVERHEAD_BYTES = 160

Chunk = tuple[int, bytes]
"""The seq of its last entry, and the packed entries."""

_pack = msgpack.Encoder().encode
_unpack = msgpack.Decoder(list[list[bytes]]).decode


class Tail(Struct, gc=False):
    """A conversation's entries that are not on disk yet."""

    written: int
    watermark: int
    runs: list[Chunk]

    def extend(self, entries: list[bytes]) -> int:
        """Returns the bytes that this took. One packed run is far cheaper to keep than its entries."""
        packed = _pack(entries)
        if len(packed) > CHUNK_BYTES and (middle := len(entries) // 2):
            pieces = min(len(entries), len(packed) // CHUNK_BYTES + 1)
            step = min(middle, -(-len(entries) // pieces))
            return sum(self.extend(entries[at : at + step]) for at in range(0, len(entries), step))
        self.watermark += len(entries)
        self.runs.append((self.watermark, packed))
        return len(packed) + RUN_OVERHEAD_BYTES


def joined(runs: list[Chunk]) -> Iterator[Chunk]:
    """The runs as chunks of about CHUNK_BYTES."""
    pending: list[Raw] = []
    size = 0
    for index, (last, packed) in enumerate(runs, 1):
        pending.append(Raw(packed))
        size += len(packed)
        if index == len(runs) or size + len(runs[index][1]) > CHUNK_BYTES:
            yield last, _pack(pending)
            pending, size = [], 0


def entries_of(chunk: bytes) -> list[bytes]:
    return list(chain.from_iterable(_unpack(chunk)))
