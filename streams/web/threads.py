"""Keeps the API's work off the event loop, which the worker needs for its commits."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from turnfold.streams.web.problems import TryAgain

T = TypeVar("T")

SWITCH_INTERVAL_S = 0.0002
"""A commit gives up the GIL many times, and waits this long for it each time while a query is running."""
GIVE_WAY_FACTOR = 4
GIVE_WAY_S_MAX = 0.2


class Threads:
    """Large jobs queue for a thread of their own, so that small ones never wait for them."""

    def __init__(self) -> None:
        self._small = ThreadPoolExecutor(2, "turnfold-web-small")
        self._large = ThreadPoolExecutor(1, "turnfold-web-large")
        self._computing = 0
        self._usual_interval_s = sys.getswitchinterval()
        self._step_began = threading.local()
        self.stopping = False

    def compute(self, job: Callable[[], T], large: bool = False) -> "asyncio.Future[T]":
        """For work that needs the GIL. A job that has started runs on when its future is cancelled."""
        self.check()
        submitted = self._large.submit(self._paced, job) if large else self._small.submit(job)
        future = asyncio.wrap_future(submitted)
        if not self._computing:
            self._usual_interval_s = sys.getswitchinterval()
            sys.setswitchinterval(min(SWITCH_INTERVAL_S, self._usual_interval_s))
        self._computing += 1
        future.add_done_callback(self._finished)
        return future

    def _finished(self, _: object) -> None:
        self._computing -= 1
        if not self._computing:
            sys.setswitchinterval(self._usual_interval_s)

    def _paced(self, job: Callable[[], T]) -> T:
        self._step_began.at = _clocks()
        return job()

    def give_way(self) -> None:
        """Between the steps of a job. A large one that had to wait for the GIL rests: the worker is busy."""
        self.check()
        if began := getattr(self._step_began, "at", None):
            elapsed_s, running_s = (now - then for now, then in zip(_clocks(), began, strict=True))
            time.sleep(min(GIVE_WAY_FACTOR * max(elapsed_s - running_s, 0), GIVE_WAY_S_MAX))
            self._step_began.at = _clocks()

    def check(self) -> None:
        """Ends a job or a wait when the worker stops."""
        if self.stopping:
            raise TryAgain("this worker is stopping")

    def close(self) -> None:
        self.stopping = True
        for pool in self._small, self._large:
            pool.shutdown(wait=False, cancel_futures=True)


def _clocks() -> tuple[float, float]:
    return time.perf_counter(), time.thread_time()


def unattended(future: "asyncio.Future[T]") -> "asyncio.Future[T]":
    """For a future that may outlive those who asked: asyncio would log its failure, text and all."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
    return future
