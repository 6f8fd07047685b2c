"""A whole pipeline on this machine: Apache Kafka, the topics and one worker."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from turnfold.local.errors import LocalError
from turnfold.local.kafka import LocalKafka
from turnfold.local.process import LOOPBACK, Child, free_port, is_free, require_free
from turnfold.schemas.codec import CODECS
from turnfold.schemas.outputs import DeadLetter
from turnfold.streams.configuration import KAFKA_VARIABLES
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.kafka.topics import create_topics, team_names
from turnfold.streams.operations.status import wait_until_drained
from turnfold.streams.operations.waiting import Watcher, wait_while
from turnfold.streams.settings import DEFAULT_PORT, Settings

INHERITED = ("TURNFOLD_GITHUB_SECRET", "TURNFOLD_MEMORY_MB")
"""The user's other variables may describe a real deployment, so the worker does not get them."""


@dataclass(frozen=True)
class DevOptions:
    folder: Path | None = None
    port: int | None = None
    kafka_port: int | None = None
    app: str | None = None
    """A module that the caller has imported."""


class DevPipeline(Watcher):
    """A wait on it ends as soon as Kafka or the worker does."""

    def __init__(self, cluster: Cluster, worker: Child, others: list[Child], port: int) -> None:
        super().__init__()
        self.cluster, self.url = cluster, f"http://{LOOPBACK}:{port}/"
        self._port, self._worker, self._processes = port, worker, [*others, worker]
        self._dead_letters = cluster.topic("dead-letters")
        self._dead_letters_start = cluster.ends(self._dead_letters)

    def waiting(self, what: str) -> None:
        for process in self._processes:
            process.check()

    def is_empty(self) -> bool:
        return not any(self.cluster.ends(self.cluster.topic("log")).values())

    def settle(self) -> None:
        """Until everything sent is folded, and the worker serves."""
        wait_until_drained(self.cluster, watcher=self)
        wait_while(lambda: None if self._is_ready() else "the worker", self)

    def _is_ready(self) -> bool:
        with contextlib.closing(HTTPConnection(LOOPBACK, self._port, timeout=5)) as connection:
            try:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == HTTPStatus.OK
            except OSError:
                return False

    def new_dead_letters(self) -> Iterator[DeadLetter]:
        if (ends := self.cluster.ends(self._dead_letters)) == self._dead_letters_start:
            return
        schemas = Schemas(self.cluster, read_control(self.cluster))
        with Reader(self.cluster, self._dead_letters, self._dead_letters_start) as reader:
            for _, records in reader.until(ends):
                values = [record.value() or b"" for record in records]
                letters = CODECS["dead-letters"].decode(values, schemas)
                yield from (letter for letter in letters if isinstance(letter, DeadLetter))

    def serve(self, show: Callable[[str], None]) -> None:
        """Passes on what the worker prints from now on. Only a signal or a failure ends it."""
        with self._worker.log.open(encoding="utf-8", errors="replace") as log:
            log.seek(0, os.SEEK_END)
            while True:
                self.waiting("a signal")
                show(log.read())
                time.sleep(0.2)


@contextlib.contextmanager
def running(settings: Settings, options: DevOptions, say: Callable[[str], None]) -> Iterator[DevPipeline]:
    """Starts Kafka too, unless the settings name brokers."""
    try:
        with contextlib.ExitStack() as stack:
            folder = options.folder or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="turnfold-"))
            )
            folder.mkdir(parents=True, exist_ok=True)
            others = []
            if not settings.brokers:
                kafka = LocalKafka(
                    options.folder and folder / "kafka",
                    ports=[options.kafka_port] if options.kafka_port else None,
                    progress=say,
                )
                say("Starting Apache Kafka and a worker")
                others.append(stack.enter_context(kafka).process())
                settings = replace(settings, brokers=kafka.brokers)
            cluster, port = Cluster(settings), _port(options.port)
            create_topics(cluster, team=_team_topics(options.app))
            worker = _start_worker(settings, folder, port, options.app)
            # A worker that leaves the group spares the next start a wait for its session to expire.
            stack.callback(worker.stop if options.folder or not others else worker.kill)
            yield DevPipeline(cluster, worker, others, port)
    except LocalError as error:
        raise TurnfoldError(str(error)) from error


def _port(asked: int | None) -> int:
    if asked:
        require_free(asked)
        return asked
    return DEFAULT_PORT if asked is None and is_free(DEFAULT_PORT) else free_port()


def _team_topics(module: str | None) -> list[str]:
    if not module:
        return []
    from turnfold.streams.engine.agents import app

    return team_names(app.team_tables, app.team_topics)


def _start_worker(settings: Settings, folder: Path, port: int, app: str | None) -> Child:
    env = {
        name: value
        for name, value in os.environ.items()
        if name in INHERITED or not name.startswith("TURNFOLD_")
    }
    # Variables, not flags: other users of the machine can read a command line.
    env |= {KAFKA_VARIABLES + name.upper().replace(".", "_"): value for name, value in settings.kafka.items()}
    env |= {
        "TURNFOLD_CONFIG": os.devnull,
        "TURNFOLD_BROKERS": settings.brokers or "",
        "TURNFOLD_PREFIX": settings.prefix,
        "TURNFOLD_REGISTRY": settings.registry or "",
        "TURNFOLD_APP": app or "",
    }
    # -P: a module in the user's folder must not shadow one that the worker imports.
    command = [sys.executable, "-P", "-u", "-m", "turnfold.streams.cli", "worker", "--port", str(port)]
    return Child("the worker", [*command, "--state-dir", folder / "state"], folder / "worker.log", env)
