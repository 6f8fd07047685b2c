"""Waits for the workers, through rebalances and broker restarts, and says what it is waiting for."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster, Unavailable, describe, is_passing
from turnfold.streams.kafka.group import Progress, read_progress, read_workers

T = TypeVar("T")

POLL_S_MIN, POLL_S_MAX = 0.02, 0.25
RETRY_S = 0.5
NO_WORKER = "no worker is in the group; start `turnfold worker`"


class Watcher:
    """Is told how an operation is going. This one shows nothing, and can end it after a time."""

    def __init__(self, timeout_s: float | None = None) -> None:
        self._timeout_s, self._began = timeout_s, time.monotonic()

    def step(self, text: str) -> None:
        """Something has been done."""

    def waiting(self, what: str) -> None:
        """Called again and again for as long as the wait lasts."""
        if self._timeout_s is not None and time.monotonic() - self._began > self._timeout_s:
            raise TurnfoldError(f"gave up after {self._timeout_s:g} s of waiting for {what}")


def persist(call: Callable[[], T], watcher: Watcher) -> T:
    """Repeats the call for as long as Kafka fails in a way that may pass."""
    while True:
        try:
            return call()
        except Exception as error:
            if not is_passing(error):
                raise
            watcher.waiting(f"Kafka ({error if isinstance(error, Unavailable) else describe(error)})")
            time.sleep(RETRY_S)


def wait_while(pending: Callable[[], str | None], watcher: Watcher) -> None:
    """`pending` names what is still missing, or gives None."""
    began = time.monotonic()
    while what := persist(pending, watcher):
        watcher.waiting(what)
        time.sleep(min(max((time.monotonic() - began) / 20, POLL_S_MIN), POLL_S_MAX))


def wait_for_offsets(cluster: Cluster, ends: Mapping[int, int], watcher: Watcher) -> None:
    """Until the workers have committed `events` up to these offsets."""

    def pending() -> str | None:
        lags = {n: ends[n] - (progress.offset or 0) for n, progress in read_progress(cluster, ends).items()}
        if not (behind := {number: lag for number, lag in lags.items() if lag > 0}):
            return None
        return _blame(cluster, f"{sum(behind.values()):,} records in {named(behind)}")

    wait_while(pending, watcher)


def wait_for_acknowledgements(
    cluster: Cluster,
    position: int,
    partitions: Iterable[int],
    watcher: Watcher,
    done_without_workers: Callable[[], bool] | None = None,
) -> None:
    """Until each partition has carried out the orders before this position of `control`.

    A new owner reads `control` before anything else, so for some orders an empty group is as good.
    """
    numbers = list(partitions)

    def pending() -> str | None:
        if not (silent := partitions_where(cluster, numbers, lambda p: p.acknowledgement.control < position)):
            return None
        if done_without_workers and not read_workers(cluster):
            # This raises while a worker that has left the group can still commit.
            read_progress(cluster, numbers, settled=True)
            if done_without_workers():
                return None
        return _blame(cluster, f"{named(silent)} to acknowledge")

    wait_while(pending, watcher)


def partitions_where(cluster: Cluster, numbers: Iterable[int], test: Callable[[Progress], bool]) -> list[int]:
    return [number for number, progress in read_progress(cluster, numbers).items() if test(progress)]


def named(partitions: Iterable[int]) -> str:
    numbers = sorted(partitions)
    listed = ", ".join(map(str, numbers[:8])) + (f" and {len(numbers) - 8} more" if len(numbers) > 8 else "")
    return f"partition {listed}" if len(numbers) == 1 else f"partitions {listed}"


def _blame(cluster: Cluster, what: str) -> str:
    return what if read_workers(cluster) else f"{what} ({NO_WORKER})"
