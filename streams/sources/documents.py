"""Cuts JSON that is not one object to a line into records, holding one record at a time.

A record is an object at the top, an element of an array at the top, or an element of an export's
`messages`. The rest of an export is a record twice: before its messages, with null in their place,
and after them, with an empty list.
Only brackets and strings are tracked here: the parser judges what is between them.
"""

import codecs
import re
from collections.abc import Iterable, Iterator

from turnfold.schemas.rejection import Rejected
from turnfold.streams.sources.records import RECORD_BYTES_MAX, Record, Records, too_deep, too_large

DEPTH_MAX = 50_000
"""Up to here the end of a deep record is still looked for, so that its neighbours are not lost."""
CONTAINERS_MAX = 500_000
"""Objects and arrays in one record. Each is a step in Python, so more would make a refusal slow."""

_STRING_BODY = rb'[^"\\\n]*(?:\\.[^"\\\n]*)*'
_TO_STRING_END = re.compile(_STRING_BODY)
_TO_BRACKET = re.compile(rb'[^"\[\]{}]*(?:"%s"[^"\[\]{}]*)*' % _STRING_BODY)
_TO_RECORD = re.compile(rb"(?:[\s,]+|%s)*" % codecs.BOM_UTF8)
_TO_SCALAR_END = re.compile(rb'(?:"%s"|[^,\]\n])*' % _STRING_BODY)
_MESSAGES_KEY = re.compile(rb'"messages"\s*:\s*\Z')
_EXPORT_START = re.compile(rb'\{\s*"(?:info|messages)"')
_INDENT_MAX = 64
_QUOTE, _NEWLINE, _OPEN_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b'"\n{[]'


def split_documents(chunks: Iterable[bytes]) -> Iterator[Records]:
    """The records that each chunk completes."""
    splitter = _Splitter()
    held = b""
    for chunk in chunks:
        text = held + chunk
        cut = _safe_cut(text)
        held = text[cut:]
        yield splitter.feed(text[:cut])
    yield splitter.feed(held.rstrip()) + splitter.finish()


def _safe_cut(text: bytes) -> int:
    """An escape, and a newline with its indent, must each reach the splitter in one piece."""
    if (len(text) - len(text.rstrip(b"\\"))) % 2:
        return len(text) - 1
    newline = text.rfind(b"\n", -_INDENT_MAX)
    return newline if newline >= 0 and not text[newline:].strip() else len(text)


class _Splitter:
    def __init__(self) -> None:
        self._done: list[Record] = []
        self._chunk = b""
        self._line = 1
        self._counted = 0
        """How much of the chunk `_line` has counted."""
        self._list_line = 0
        """Where the array of records began, while inside one."""
        self._export: tuple[int, bytearray] | None = None
        """An export's text before its messages, while inside them."""
        self._record = bytearray()
        self._record_line = 0
        self._indent = b""
        self._depth = 0
        self._closed = 0
        """How many of the record's objects and arrays have ended."""
        self._in_string = False
        self._skip_to: bytes | None = None

    def feed(self, chunk: bytes) -> list[Record]:
        self._chunk, self._counted = chunk, 0
        at = 0
        while at < len(chunk):
            if self._skip_to:
                at = self._skip(self._skip_to, at)
            elif self._depth:
                at = self._read_record(at)
            else:
                at = self._find_record(at)
        self._line_at(len(chunk))
        done, self._done = self._done, []
        return done

    def finish(self) -> list[Record]:
        if self._depth:
            self._refuse(Rejected("undecodable", "the file ends in the middle of this record"))
        elif self._list_line and not self._skip_to:
            self._done.append((self._line, Rejected("undecodable", "the file ends before its list does")))
        return self._done

    def _line_at(self, at: int) -> int:
        self._line += self._chunk.count(b"\n", self._counted, at)
        self._counted = at
        return self._line

    def _skip(self, mark: bytes, at: int) -> int:
        found = self._chunk.find(mark, at)
        if found < 0:
            return len(self._chunk)
        self._skip_to = None
        return found

    def _find_record(self, at: int) -> int:
        chunk = self._chunk
        start, at = at, _end(_TO_RECORD, chunk, at)
        if (newline := chunk.rfind(b"\n", start, at)) >= 0:
            self._indent = chunk[newline + 1 : at]
        if at == len(chunk):
            return at
        char, line = chunk[at], self._line_at(at)
        if char == _OPEN_ARRAY and not self._list_line:
            self._list_line = line
        elif char in (_OPEN_OBJECT, _OPEN_ARRAY):
            self._record, self._record_line, self._depth = bytearray([char]), line, 1
            self._closed = 0
        elif char == _CLOSE_ARRAY and self._list_line:
            self._list_line = 0
            if self._export:
                (self._record_line, self._record), self._export = self._export, None
                self._record += b"[]"
                self._depth = 1
        else:
            self._done.append((line, Rejected("undecodable", "expected a JSON object")))
            if self._list_line:
                return _end(_TO_SCALAR_END, chunk, at)
            self._skip_to = b"\n"
        return at + 1

    def _read_record(self, start: int) -> int:
        """Reads on to the end of the record or of the chunk."""
        chunk, at = self._chunk, start
        while True:
            at = _end(_TO_STRING_END if self._in_string else _TO_BRACKET, chunk, at)
            if at == len(chunk):
                break
            char = chunk[at]
            if char == _QUOTE:
                self._in_string = not self._in_string
            elif self._in_string:
                return self._give_up(Rejected("undecodable", "a line ends in the middle of a string"), at)
            elif char not in (_OPEN_OBJECT, _OPEN_ARRAY):
                self._depth -= 1
                if not self._depth:
                    return self._end_record(start, at + 1)
                self._closed += 1
                if self._closed >= CONTAINERS_MAX:
                    reason = f"too large: the record has over {CONTAINERS_MAX:,} objects and arrays"
                    return self._give_up(Rejected("too_large", reason), at)
            elif self._depth == DEPTH_MAX:
                return self._give_up(too_deep(), at)
            elif (char == _OPEN_ARRAY and self._depth == 1) or (at and chunk[at - 1] == _NEWLINE):
                self._keep(start, at)
                start = at
                if (resume := self._break_record(at)) is not None:
                    return resume
                self._depth += 1
            else:
                self._depth += 1
            at += 1
        self._keep(start, at)
        return at

    def _break_record(self, at: int) -> int | None:
        """Where to go on, if this bracket opens an export's messages or follows a record cut short."""
        record = self._record
        before = record[-256:].rstrip()
        if self._chunk[at] == _OPEN_OBJECT:
            if not before or before[-1] in b"[,:" or len(record) > RECORD_BYTES_MAX:
                return None
            self._refuse(Rejected("undecodable", "the record is not closed before the next one starts"))
            return at
        if self._list_line or not _MESSAGES_KEY.search(before) or not _EXPORT_START.match(record):
            return None
        self._export = self._record_line, record
        self._done.append((self._record_line, bytes(record) + b"null}"))
        self._list_line, self._depth = self._line_at(at), 0
        return at + 1

    def _keep(self, start: int, end: int) -> None:
        if len(self._record) <= RECORD_BYTES_MAX:
            self._record += self._chunk[start:end]

    def _end_record(self, start: int, end: int) -> int:
        self._keep(start, end)
        record = self._record
        self._done.append(
            (self._record_line, too_large() if len(record) > RECORD_BYTES_MAX else bytes(record))
        )
        return end

    def _refuse(self, reason: Rejected) -> None:
        self._done.append((self._record_line, reason))
        self._depth, self._in_string = 0, False

    def _give_up(self, reason: Rejected, at: int) -> int:
        """The brackets cannot be trusted any more: go on at the next object that is indented as this was."""
        self._refuse(reason)
        self._skip_to = b"\n%s{" % self._indent
        return at


def _end(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    match = pattern.match(text, at)
    assert match, "each pattern here matches the empty string"
    return match.end()
