"""Opens a file or standard input, and hands out its bytes as they arrive."""

import codecs
import contextlib
import io
import sys
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, cast

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.sources.batch import printable

FilePath = str | PathLike[str]

STANDARD_INPUT = "-"
CHUNK_BYTES = 512 * 1024
MAGIC_BYTES = 4
_NOT_TEXT = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "UTF-16, not UTF-8; save it as UTF-8",
    (b"\x1f\x8b",): "compressed with gzip; unpack it, or pipe `zcat` into `-`",
    (b"PK\x03\x04",): "a zip archive or a workbook, not UTF-8 text; unpack it, or save it as text",
    (b"PAR1",): "Parquet, not UTF-8 text; write its rows as JSON Lines",
}


def name_of(path: FilePath) -> str:
    return "stdin" if path_is_stdin(path) else str(path)


def path_is_stdin(path: FilePath) -> bool:
    return str(path) == STANDARD_INPUT


def check_readable(path: FilePath) -> None:
    if path_is_stdin(path):
        return
    if Path(path).is_dir():
        raise TurnfoldError(printable(f"{path} is a directory; name the files in it"))
    if not Path(path).exists():
        raise TurnfoldError(printable(f"{path}: no such file"))


@contextlib.contextmanager
def open_binary(path: FilePath) -> Iterator[io.BufferedReader]:
    check_readable(path)
    if path_is_stdin(path):
        yield cast(io.BufferedReader, sys.stdin.buffer)
    else:
        with Path(path).open("rb") as file:
            yield file


def arriving(file: io.BufferedReader) -> Iterator[bytes]:
    """Waits only while nothing is there."""
    while chunk := file.read1(CHUNK_BYTES):
        yield chunk


def read_start(chunks: Iterator[bytes]) -> bytes:
    """Enough of a file to tell its magic number."""
    start = b""
    while len(start) < MAGIC_BYTES and (chunk := next(chunks, b"")):
        start += chunk
    return start


def require_text(start: bytes, name: str) -> None:
    for magic, description in _NOT_TEXT.items():
        if start.startswith(magic):
            raise TurnfoldError(printable(f"{name} is {description}"))
    if start[:MAGIC_BYTES].count(0) >= 2 and any(start[:MAGIC_BYTES]):
        raise TurnfoldError(printable(f"{name} is not UTF-8 text; save it as UTF-8"))


def with_plain_newlines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Turns CRLF and CR into LF, also where a chunk ends between the two."""
    after_return = False
    for chunk in chunks:
        text = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if text:
            yield text


def as_file(chunks: Iterator[bytes]) -> io.BufferedReader:
    """For a library that reads from a file, once the first chunk has been looked at."""
    return io.BufferedReader(_ChunkFile(chunks))


class _ChunkFile(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._unread = memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        self._position += size
        return size
