"""Snapshots of conversations, now or at an earlier point."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import json

from turnfold.schemas.events import DEFAULT_AUTHORITIES
from turnfold.streams.configuration import load_settings
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.files import FileSource
from turnfold.streams.history.folding import AsOf, Fold
from turnfold.streams.history.source import Source
from turnfold.streams.settings import Settings
from turnfold.streams.sources.batch import Batch, Rejection
from turnfold.streams.sources.opening import FilePath, check_readable
from turnfold.streams.sources.reading import read_file
from turnfold.tables.ranking import Ranking
from turnfold.tables.snapshot import snapshot

_encode = json.Encoder().encode


def replay(
    *files: FilePath,
    conversation_id: str | None = None,
    as_of: int | str | datetime | None = None,
    authorities: Iterable[str] | None = None,
    format: str | None = None,
    settings: Settings | None = None,
    processes: int | None = None,
    on_rejection: Callable[[Rejection], None] | None = None,
) -> Iterator[dict[str, Any]]:
    """Each conversation's snapshot, ordered by id: what `turnfold replay --json` prints.

    With no files it reads the `log` topic of `settings`, which default to the command line's own.
    `as_of` is a seq, or a time with a zone. A rejected line is a warning, unless `on_rejection` takes it.
    """
    try:
        point = None if as_of is None else AsOf.of(as_of)
    except ValueError as error:
        raise TurnfoldError(f"as_of: {error}") from None
    if isinstance(authorities, str):
        raise TurnfoldError("authorities: expected a list of names, weakest first")
    source: Source
    if files:
        for file in files:
            check_readable(file)
        ranking = Ranking(authorities or DEFAULT_AUTHORITIES)
        source = _files(files, conversation_id, format, ranking, on_rejection or _warn)
    else:
        from turnfold.streams.history.topic import TopicSource

        source = TopicSource(settings or load_settings(), conversation_id, authorities, processes=processes)
    return map(json.decode, snapshot_lines(source, point))


def snapshot_lines(source: Source, as_of: AsOf | None = None) -> Iterator[bytes]:
    """As JSON, which is the cheapest form to pass between processes."""
    return source.map(partial(_snapshot_line, as_of))


def _snapshot_line(as_of: AsOf | None, fold: Fold) -> bytes:
    return _encode(snapshot(fold.run(as_of)))


def _files(
    files: Iterable[FilePath],
    conversation_id: str | None,
    format: str | None,
    ranking: Ranking,
    report: Callable[[Rejection], None],
) -> FileSource:
    def batches() -> Iterator[Batch]:
        for file in files:
            for batch in read_file(file, conversation_id, format, authorities=ranking.authorities):
                for rejection in batch.rejections:
                    report(rejection)
                yield batch

    def reject(file: str, line: int, reason: object) -> None:
        report(Rejection(file, line, str(reason)))

    return FileSource(batches(), ranking, reject, conversation_id)


def _warn(rejection: Rejection) -> None:
    warnings.warn(str(rejection), stacklevel=1)
