"""One run of an export: add what is new, then take out what it outdates and what was erased."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.export.folder import TABLE_NAMES, Manifest, Origin, locked_folder
from turnfold.streams.history.export.parquet import Doomed, remove_rows, write_empty
from turnfold.streams.history.export.rows import KEYS, Segment, Written
from turnfold.streams.history.files import FileSource
from turnfold.tables.ranking import Ranking


@dataclass
class Report:
    """What a run did, in rows by table. A row that changed counts as removed and as added."""

    added: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)
    restarted: bool = False
    """The rules had changed, so every table was written anew."""


class Run:
    def __init__(self, path: Path, manifest: Manifest, ranking: Ranking, report: Report) -> None:
        self.path, self.manifest, self.ranking, self.report = path, manifest, ranking, report
        self._earlier = dict(manifest.files)
        self._segments = 0

    def segment(self, shards: Collection[int] = ()) -> Segment:
        self._segments += 1
        stem = f"{self.manifest.run:06}-{self._segments:03}"
        return Segment(self.path, stem, self.ranking, self._earlier_files("events", shards))

    def _earlier_files(self, table: str, shards: Collection[int]) -> list[str]:
        return [
            file
            for file, held in self._earlier.items()
            if file.startswith(f"{table}/") and (not shards or not set(held).isdisjoint(shards))
        ]

    def take(self, written: Written, shards: Collection[int] = ()) -> None:
        self.manifest.files |= {file: sorted(shards) for file in written.files}
        self.report.added.update(written.added)
        for table, keys in written.outdated.items():
            if keys:
                files = self._earlier_files(table, shards)
                self._remove(files, ("conversation_id", KEYS[table]), _having_keys(keys))

    def erase(self, conversation_ids: Iterable[str]) -> None:
        erased = pa.array(list(conversation_ids), pa.string())
        self._remove(list(self.manifest.files), ("conversation_id",), lambda rows: pc.is_in(rows[0], erased))

    def _remove(self, files: Iterable[str], columns: tuple[str, ...], doomed: Doomed) -> None:
        for file in filter(self.manifest.files.__contains__, files):
            self.report.removed[file.partition("/")[0]] += remove_rows(self.path / file, columns, doomed)
            if not (self.path / file).exists():
                del self.manifest.files[file]


def _having_keys(keys: Collection[tuple[str, str]]) -> Doomed:
    def joined(conversation_ids: pa.Array, ids: pa.Array) -> pa.Array:
        # No UTF-8 holds the byte FF, so two pairs never join into the same bytes.
        return pc.binary_join_element_wise(conversation_ids.cast("binary"), ids.cast("binary"), b"\xff")

    wanted = joined(*map(pa.array, zip(*keys, strict=True)))
    return lambda rows: pc.is_in(joined(*rows.columns), wanted)


@contextmanager
def export_run(path: Path, origin: Origin | None, ranking: Ranking, generation: int = 0) -> Iterator[Run]:
    """The folder changes when the block has ended well, and all at once."""
    with locked_folder(path) as folder:
        manifest = fresh = Manifest(origin, ranking.reducer_version, generation)
        report = Report()
        if last := folder.manifest():
            _check_origin(path, last, fresh)
            report.restarted = (last.reducer_version, last.generation) != (
                ranking.reducer_version,
                generation,
            )
            manifest = fresh if report.restarted else last
            manifest.run = last.run
        manifest.run += 1
        with folder.next_run(manifest) as staged:
            run = Run(staged, manifest, ranking, report)
            if manifest is fresh:
                manifest.files |= {write_empty(staged, table): [] for table in TABLE_NAMES}
            yield run


def _check_origin(path: Path, last: Manifest, wanted: Manifest) -> None:
    if last.origin != wanted.origin:
        held, asked = last.origin or "files", wanted.origin or "files"
        raise TurnfoldError(f"{path} holds an export of {held}, not of {asked}; name another folder")
    if last.origin is None and last.reducer_version != wanted.reducer_version:
        raise TurnfoldError(
            f"{path} was exported under other rules or authorities ({last.reducer_version}, not "
            f"{wanted.reducer_version}); pass the same --authorities, or name another folder"
        )


def export_files(path: Path, source: FileSource) -> Report:
    """The files' events are admitted after those that the folder holds, as a pipeline would admit them."""
    with export_run(path, None, source.ranking) as run, source.sorted() as events:
        run.take(
            run.segment().write(
                events, source.refuse, lambda done: source.progress("Writing", done, source.count)
            )
        )
    return run.report
