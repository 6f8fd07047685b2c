"""Child processes that cannot outlive their parent, and the loopback ports and folders that they use."""

import contextlib
import fcntl
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from turnfold.local.errors import LocalError

LOOPBACK = "127.0.0.1"
# Below the range that the kernel gives to outgoing connections, which could take a stopped server's port.
PORTS = range(20_000, 32_000)
# The parent holds the only writing end of standard input. However it ends, `read` returns and the group dies.
TETHER = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-'

_ports_given: set[int] = set()


class Child:
    """A running command, in a process group of its own, with its output appended to `log`."""

    def __init__(
        self, name: str, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name, self.log = name, log
        with log.open("ab") as output:
            self._log_start = output.tell()
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", TETHER, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def output(self) -> str:
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def check(self) -> None:
        """Raises if the process has ended."""
        if self.exit_status is not None:
            raise LocalError(f"{self.name} ended with status {self.exit_status}: {self._last_words()}")

    def wait_until(self, ready: Callable[[], object], timeout_s: float = 120) -> None:
        deadline = time.monotonic() + timeout_s
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise LocalError(f"{self.name} was not ready in {timeout_s:g} s: {self._last_words()}")
            time.sleep(0.02)

    def wait(self) -> int:
        return self._process.wait()

    def stop(self, timeout_s: float = 15) -> None:
        """Asks the process to end, and kills it if it takes too long."""
        try:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout_s)
        finally:
            self.kill()

    def kill(self) -> None:
        tether = self._process.stdin
        if tether and not tether.closed:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            tether.close()
            self._process.wait()

    def _last_words(self) -> str:
        # A stack trace's frames are indented; its last unindented line is the root cause.
        lines = [line for line in self.output().splitlines() if line and not line[0].isspace()]
        return lines[-1][:400] if lines else "it printed nothing"


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def require_free(port: int) -> None:
    if not is_free(port):
        raise LocalError(f"port {port} is in use; stop what listens there, or choose another port")


def free_port() -> int:
    """A loopback port that nothing listens on, and that this function has not returned before."""
    chance = random.SystemRandom()
    while (port := chance.choice(PORTS)) in _ports_given or not is_free(port):
        continue
    _ports_given.add(port)
    return port


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder if need be, and keeps every other taker out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LocalError(
                f"{folder} is in use by another local Kafka; stop that one, or choose another folder"
            ) from None
        yield
