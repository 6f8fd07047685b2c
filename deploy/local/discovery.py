"""How commands find a running `turnfold dev`, from any directory.

Each `dev` holds a lock on a file with its address. The kernel drops the lock however the process ends,
so a file that nobody holds is stale.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path


def _folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "turnfold"


def _held_text(path: Path) -> str | None:
    with contextlib.suppress(FileNotFoundError), path.open(encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None


def running_brokers() -> str | None:
    """The Kafka address of this user's most recently started `turnfold dev` that still runs."""
    newest_first = sorted(_folder().glob("*.brokers"), reverse=True)
    return next(filter(None, map(_held_text, newest_first)), None)


@contextlib.contextmanager
def announced(brokers: str) -> Iterator[None]:
    """Makes `running_brokers` answer with this address."""
    folder = _folder()
    folder.mkdir(parents=True, exist_ok=True)
    for other in folder.glob("*.brokers"):
        if _held_text(other) is None:
            other.unlink(missing_ok=True)
    draft = folder / f"{time.time_ns()}-{os.getpid()}"
    with draft.open("w", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(brokers, end="", file=file, flush=True)
        path = draft.rename(draft.with_suffix(".brokers"))
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
