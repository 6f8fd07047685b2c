"""A worker's state folder: its lock, what it is a copy of, and the transactional id that goes with it."""

import fcntl
import logging
import os
import shutil
import socket
import uuid
from pathlib import Path
from typing import TextIO

from msgspec import DecodeError, Struct, json, structs

from turnfold.streams.engine.budget import Budget
from turnfold.streams.errors import TurnfoldError
from turnfold.tables.store import STORE_FORMAT, Store, StoreError

logger = logging.getLogger("turnfold.folder")


class Identity(Struct):
    format: int = 0
    topics: dict[str, str] = {}
    """The id of each topic that was copied. A topic made again, or on another cluster, has another."""
    home: str = ""
    """Changes when the folder is copied, so that two workers never share a transactional id."""
    worker: str = ""


class StateFolder:
    """Locked from construction until the process ends or `release` is called."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database, self._record = path / "rocksdb", path / "turnfold.json"
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._lock: TextIO = (path / "turnfold.lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise TurnfoldError(
                f"another worker is using the state folder {path}; stop it, or pass another --state-dir"
            ) from None
        try:
            self._identity = json.decode(self._record.read_bytes(), type=Identity)
        except FileNotFoundError:
            if self._database.exists():
                self.release()
                raise TurnfoldError(
                    f"{self._database} is not known to be turnfold's; delete it, or pass another --state-dir"
                ) from None
            self._identity = Identity()
        except DecodeError:
            self._identity = Identity()
        home = f"{socket.gethostname()}:{os.fstat(self._lock.fileno()).st_ino}"
        if self._identity.home != home:
            self._save(home=home, worker=uuid.uuid4().hex[:16])

    @property
    def worker_id(self) -> str:
        return self._identity.worker

    def _save(self, **changes: object) -> None:
        self._identity = structs.replace(self._identity, **changes)
        draft = self._record.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(json.encode(self._identity))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._record)

    def open_store(self, topic_ids: dict[str, str], budget: Budget) -> Store:
        """The store that is here if it is a sound copy of these topics, else an empty one."""
        known = self._identity.topics
        if self._identity.format != STORE_FORMAT:
            self._clear(f"it is marked as damaged, or has a format other than {STORE_FORMAT}")
        elif known.keys().isdisjoint(topic_ids) or any(
            known.get(t, id_) != id_ for t, id_ in topic_ids.items()
        ):
            self._clear("it is a copy of another cluster, or of a topic that has been made again")
        if self._identity.format != STORE_FORMAT or not topic_ids.items() <= self._identity.topics.items():
            self._save(format=STORE_FORMAT, topics=self._identity.topics | topic_ids)
        try:
            return Store(self._database, budget.store, budget.unwritten)
        except StoreError as error:
            if not error.is_damage:
                raise
            self._clear(f"RocksDB cannot open it: {error}")
            self._save(format=STORE_FORMAT, topics=topic_ids)
            return Store(self._database, budget.store, budget.unwritten)

    def _clear(self, reason: str) -> None:
        if self._database.exists():
            logger.warning("rebuilding the state folder from the log", extra={"reason": reason})
            self.condemn()
            shutil.rmtree(self._database)
        self._identity.topics = {}

    def condemn(self) -> None:
        """Has the next start rebuild the folder."""
        self._save(format=0)

    def size(self) -> int:
        total = 0
        for entry in self._database.glob("*"):
            try:
                total += entry.stat().st_size
            except FileNotFoundError:  # A compaction has just deleted it.
                continue
        return total

    def release(self) -> None:
        self._lock.close()
