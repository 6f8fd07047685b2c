"""The export's folder: how one rename turns the last export into the next.

    DIR/turns -> .current/turns      and so for each table, and manifest.json
    DIR/.current -> .run-000002

A run fills a new `.run-` folder, with hard links to the files that it keeps, and then moves `.current`.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from turnfold.streams.errors import TurnfoldError

EXPORT_FORMAT = 1
TABLE_NAMES = ("events", "state_changes", "conflicts", "provenance", "turns", "messages")
MANIFEST, CURRENT, RUN = "manifest.json", ".current", ".run-"


class Origin(Struct, frozen=True):
    """The `log` topic that an export follows."""

    cluster_id: str
    topic: str
    topic_id: str

    def __str__(self) -> str:
        return f"{self.topic} (topic id {self.topic_id}) on the cluster {self.cluster_id}"


class Manifest(Struct):
    origin: Origin | None
    """None for an export of files."""
    reducer_version: str
    generation: int = 0
    run: int = 0
    offsets: dict[int, int] = {}
    """By shard: the first offset of the log that is not exported yet."""
    erasures: int = 0
    """How many conversations had been erased. Their ids stay out of the folder."""
    files: dict[str, list[int]] = {}
    """Each file, as TABLE/NAME, with the shards whose conversations it may hold."""
    format: int = EXPORT_FORMAT


class _Format(Struct):
    format: int


class Folder:
    """An export that this process alone may change."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.current = path / CURRENT

    def manifest(self) -> Manifest | None:
        """Of the last run that finished."""
        for name in (CURRENT, MANIFEST, *TABLE_NAMES):
            if (self.path / name).exists() and not (self.path / name).is_symlink():
                raise TurnfoldError(
                    f'{self.path} holds a "{name}" that no export made, or an export that was copied '
                    "without its symbolic links; name another folder"
                )
        if not self.current.is_symlink():
            return None
        try:
            text = (self.current / MANIFEST).read_bytes()
            if (format := msgspec.json.decode(text, type=_Format).format) != EXPORT_FORMAT:
                raise TurnfoldError(
                    f"{self.path} holds an export of format {format}, and this turnfold writes "
                    f"{EXPORT_FORMAT}; name another folder"
                )
            return msgspec.json.decode(text, type=Manifest)
        except (FileNotFoundError, msgspec.DecodeError) as error:
            raise TurnfoldError(
                f"{self.path / MANIFEST} cannot be read ({error}); delete the folder and export again"
            ) from error

    @contextmanager
    def next_run(self, manifest: Manifest) -> Iterator[Path]:
        """A folder with the manifest's files. If the block ends well, it becomes the export."""
        # The process id keeps it apart from a folder that a killed run's children may still be writing.
        run = self.path / f"{RUN}{manifest.run:06}-{os.getpid()}"
        try:
            self._drop_other_runs()
            for table in TABLE_NAMES:
                (run / table).mkdir(parents=True)
            for file in manifest.files:
                if not (self.current / file).exists():
                    raise TurnfoldError(f"{self.path / file} is gone; delete the folder and export again")
                (run / file).hardlink_to(self.current / file)
            yield run
            (run / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
            self._publish(run)
        finally:
            self._drop_other_runs()

    def _publish(self, run: Path) -> None:
        for path in (*run.rglob("*"), run):
            if path.is_dir() or path.stat().st_nlink == 1:
                _sync(path)
        for name in (MANIFEST, *TABLE_NAMES):
            if not (self.path / name).is_symlink():
                (self.path / name).symlink_to(Path(CURRENT, name))
        link = run / CURRENT
        link.symlink_to(run.name)
        link.replace(self.current)
        _sync(self.path)

    def _drop_other_runs(self) -> None:
        for run in self.path.glob(f"{RUN}*"):
            if run.resolve() != self.current.resolve():
                shutil.rmtree(run)


@contextmanager
def locked_folder(path: Path) -> Iterator[Folder]:
    if path.exists() and not path.is_dir():
        raise TurnfoldError(f"{path} is a file; the export's folder comes first: export DIR [FILE...]")
    path.mkdir(parents=True, exist_ok=True)
    with (path / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TurnfoldError(f"another export is writing to {path}; wait for it to end") from None
        yield Folder(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
