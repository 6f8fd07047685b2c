"""Cuts JSON Lines and server-sent events into records."""

import codecs
import re
from collections.abc import Iterable, Iterator

from turnfold.streams.sources.records import RECORD_BYTES_MAX, Record, Records, is_whole_object, too_large

_OTHER_THAN_OBJECT = re.compile(rb"\n[^{]")
_EVENT_FIELD = re.compile(rb"(?:event|id|retry):|:(?!:)")


def split_lines(chunks: Iterable[bytes]) -> Iterator[Records]:
    """The records that each chunk completes."""
    stream = _EventStream()
    number = 1
    for text in _whole_lines(chunks):
        if text is None:
            yield [*stream.end_event(), (number, too_large())]
            number += 1
            continue
        lines = text.split(b"\n")
        if text.startswith(b"{") and not text.endswith(b"\n") and not _OTHER_THAN_OBJECT.search(text):
            yield stream.end_event()
            stream.is_json_lines = True
            yield enumerate(lines, number)
        else:
            yield list(stream.records(enumerate(lines, number)))
        number += len(lines)
    yield stream.end_event()


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes | None]:
    """Runs of lines, without the last newline. None stands for a line past the limit, which is not held."""
    pending: list[bytes] = []
    size = 0
    for chunk in chunks:
        first_end = chunk.find(b"\n")
        was_refused = size > RECORD_BYTES_MAX
        size += len(chunk) if first_end < 0 else first_end
        if size > RECORD_BYTES_MAX and not was_refused:
            pending.clear()
            yield None
        if first_end < 0:
            if size <= RECORD_BYTES_MAX:
                pending.append(chunk)
            continue
        last_end = chunk.rfind(b"\n")
        if size <= RECORD_BYTES_MAX:
            yield b"".join([*pending, chunk[:last_end]])
        elif first_end < last_end:
            yield chunk[first_end + 1 : last_end]
        pending = [chunk[last_end + 1 :]]
        size = len(pending[0])
    if 0 < size <= RECORD_BYTES_MAX:
        yield b"".join(pending)


class _EventStream:
    """Drops blank lines, and takes the `data` out of server-sent events."""

    def __init__(self) -> None:
        self.is_json_lines = False
        self._data = bytearray()
        self._line = 0

    def records(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[Record]:
        for number, padded in lines:
            # A byte-order mark also turns up in mid-file, where files were joined.
            line = padded.removeprefix(codecs.BOM_UTF8).strip()
            if line.startswith(b"data:"):
                self.is_json_lines = False
                yield from self._add_data(number, line.removeprefix(b"data:").lstrip())
            elif self.is_json_lines or not _EVENT_FIELD.match(line):
                yield from self.end_event()
                if line:
                    self.is_json_lines |= line.startswith(b"{")
                    yield number, line

    def _add_data(self, number: int, data: bytes) -> Iterator[Record]:
        # Recorders drop the blank lines between events, so a whole object does not wait for one.
        if (not self._data or self._is_cut_short()) and is_whole_object(data):
            yield from self.end_event()
            yield number, data
        elif data and len(self._data) <= RECORD_BYTES_MAX:
            if not self._data:
                self._line = number
            self._data += data + b"\n"

    def _is_cut_short(self) -> bool:
        """Whether no object can follow the data so far."""
        return self._data[-2] not in b"[,:"

    def end_event(self) -> list[Record]:
        if not self._data:
            return []
        data, self._data = self._data, bytearray()
        return [(self._line, too_large() if len(data) > RECORD_BYTES_MAX else bytes(data))]
