"""Runs jobs on every core. It needs no `__main__` guard, so a notebook or a plain script can call it."""

import heapq
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from turnfold.streams.errors import TurnfoldError

Job = TypeVar("Job")
T = TypeVar("T")

ORPHAN_CHECK_S = 0.2


def run_jobs(
    work: Callable[[Job], T], jobs: Sequence[Job], processes: int | None = None
) -> Iterator[tuple[Job, T]]:
    """Each job with its result, as they finish. One job, or one process, runs in this process."""
    if len(jobs) > 1 and processes != 1:
        import loky

        if (count := min(len(jobs), processes or loky.cpu_count())) > 1:
            yield from _run_in_pool(work, jobs, count)
            return
    for job in jobs:
        yield job, work(job)


def _run_in_pool(work: Callable[[Job], T], jobs: Sequence[Job], count: int) -> Iterator[tuple[Job, T]]:
    import loky

    # The processes already fill the cores; Arrow's own threads would only compete with them.
    pool = loky.ProcessPoolExecutor(
        count, initializer=_follow_parent, initargs=(os.getpid(),), env={"OMP_NUM_THREADS": "1"}
    )
    unfinished: dict[Any, Job] = {}
    try:
        unfinished = {pool.submit(_in_child, work, job): job for job in jobs}
        for future in as_completed(unfinished):
            result = future.result()
            yield unfinished.pop(future), result
    except loky.BrokenProcessPool as error:
        raise TurnfoldError(
            "a process of this run was killed, perhaps for lack of memory; try again with fewer --processes"
        ) from error
    finally:
        pool.shutdown(kill_workers=bool(unfinished))


def _in_child(work: Callable[[Job], T], job: Job) -> T:
    """A KafkaException cannot be pickled, so its description travels instead."""
    from confluent_kafka import KafkaException

    from turnfold.streams.kafka.cluster import describe

    try:
        return work(job)
    except KafkaException as failure:
        raise TurnfoldError(describe(failure)) from None


def _follow_parent(parent: int) -> None:
    """Ctrl-C is the parent's to handle, and a parent that is killed takes its children with it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(ORPHAN_CHECK_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def merge_jobs(
    work: Callable[[Job], Iterable[tuple[str, T]]],
    jobs: Sequence[Job],
    finished: Callable[[Job], None],
    processes: int | None = None,
) -> Iterator[tuple[str, T]]:
    """Every job's results in one order, where each job gives its own sorted by their first item."""
    if len(jobs) == 1:
        yield from work(jobs[0])
        finished(jobs[0])
        return
    with tempfile.TemporaryDirectory(prefix="turnfold-") as folder:
        paths = []
        for job, path in run_jobs(partial(_write_results, work, folder), jobs, processes):
            paths.append(path)
            finished(job)
        yield from heapq.merge(*map(_read_results, paths), key=itemgetter(0))


def _write_results(work: Callable[[Job], Iterable[object]], folder: str, job: Job) -> Path:
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for result in work(job):
            pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
    return Path(file.name)


def _read_results(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
