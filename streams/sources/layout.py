"""Tells from a file's first lines whether it holds a record on each line, or JSON that spans lines."""

import codecs
import itertools
import re
from collections.abc import Iterator

from turnfold.streams.sources.documents import split_documents
from turnfold.streams.sources.lines import split_lines
from turnfold.streams.sources.opening import with_plain_newlines
from turnfold.streams.sources.records import Records, is_whole_object

HEAD_BYTES_MAX = 1024 * 1024

_LIST_OR_EXPORT = re.compile(rb'\[\s*(?:\{|\]|\Z)|\{\s*"(?:info|messages)"')
_OPENCODE_BANNER = re.compile(rb"\AExporting session: \w+")


def split_records(chunks: Iterator[bytes]) -> Iterator[Records]:
    chunks = with_plain_newlines(chunks)
    head, spans_lines = b"", None
    while spans_lines is None:
        chunk = next(chunks, b"")
        head += chunk
        # `opencode export > FILE 2>&1` puts its banner before the JSON.
        text = _OPENCODE_BANNER.sub(b"", head.removeprefix(codecs.BOM_UTF8))
        spans_lines = _spans_lines(text, is_all=not chunk or len(head) >= HEAD_BYTES_MAX)
    split = split_documents if spans_lines else split_lines
    return split(itertools.chain([text], chunks))


def _spans_lines(head: bytes, is_all: bool) -> bool | None:
    """None while it takes more text to tell. A first line that is merely broken must not count."""
    first, newline, rest = head.lstrip().partition(b"\n")
    if not newline and not is_all:
        return None
    if _LIST_OR_EXPORT.match(first):
        # Inside a list, a comma would stand between two objects.
        return sum(map(is_whole_object, rest.split(b"\n", 2)[:2])) < 2
    if not first.startswith(b"{") or is_whole_object(first):
        return False
    following = rest.lstrip()[:1]
    if not following and not is_all:
        return None
    return following in (b'"', b"}", b",")
