"""The state of each partition that the group gave this worker: recovering, or open."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass

from turnfold.streams.engine.intake import Intake
from turnfold.streams.engine.recovery import Job, Recovered, Recovery, Warming
from turnfold.streams.engine.workspace import Workspace
from turnfold.streams.kafka.group import Acknowledgement
from turnfold.streams.kafka.routing import future_shards_of, is_held


@dataclass
class OpenPartition:
    next_offset: int
    committed_offset: int
    end: int
    acknowledged: Acknowledgement | None = None
    waking: "asyncio.Future[None] | None" = None
    """Not fetched until this is done."""


class Partitions:
    """A partition that is assigned but not open is being recovered, or is about to be."""

    def __init__(self, workspace: Workspace, intake: Intake) -> None:
        self._workspace, self._intake = workspace, intake
        self.open: dict[int, OpenPartition] = {}
        self.waiting_since: dict[int, int] = {}
        """The append time of each partition's oldest record that was read and is not yet committed."""
        self._recovering: dict[int, Recovery] = {}
        self._warming: Warming | None = None
        self._cancelled: list[Job] = []

    @property
    def remaining_entries(self) -> int:
        return sum(job.remaining_entries for job in set(self._recovering.values()))

    def close(self, numbers: set[int]) -> None:
        """Those that are still assigned will be recovered anew."""
        for number in numbers:
            self._intake.stop(number)
            self.open.pop(number, None)
        for job in {self._recovering[number] for number in numbers & self._recovering.keys()}:
            self._cancel(job)
            self._recovering = {
                number: other for number, other in self._recovering.items() if other is not job
            }

    def forget_lag(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.waiting_since.pop(number, None)

    def close_all(self) -> None:
        self.close({*self.open, *self._recovering})
        self._warm([])

    def _cancel(self, job: Job) -> None:
        job.cancelled = True
        self._cancelled = [other for other in (*self._cancelled, job) if other.thread.is_alive()]

    def wait_for_jobs(self, timeout_s: float) -> bool:
        """After `close_all`. False if one is still waiting for Kafka."""
        deadline = time.monotonic() + timeout_s
        for job in self._cancelled:
            job.thread.join(max(deadline - time.monotonic(), 0))
        return not any(job.thread.is_alive() for job in self._cancelled)

    def advance(self, assigned: set[int]) -> list[Recovered]:
        """Starts to recover what is assigned and closed, and opens what has been recovered."""
        if closed := assigned - self.open.keys() - self._recovering.keys():
            self._recovering |= dict.fromkeys(closed, Recovery(self._workspace, closed))
        layout = self._workspace.control.layout
        if self._warming and self._warming.failure:
            raise self._warming.failure
        if layout.growing_to or self._warming:
            self._warm([shard for number in sorted(assigned) for shard in future_shards_of(number, layout)])
        opened = []
        for job in set(self._recovering.values()):
            if job.failure:
                raise job.failure
            while job.recovered and job.recovered[0].control_position <= self._workspace.control.position:
                opened.append(recovered := job.recovered.popleft())
                del self._recovering[recovered.partition]
                self.open[recovered.partition] = OpenPartition(
                    recovered.offset, recovered.offset, recovered.end
                )
        for number in self.open.keys() - self._intake.fetching:
            partition = self.open[number]
            if not is_held(number, layout) and (partition.waking is None or partition.waking.done()):
                if partition.waking:
                    partition.waking.result()
                partition.waking = None
                self._intake.start(number, partition.next_offset)
        return opened

    def _warm(self, shards: list[int]) -> None:
        if self._warming and self._warming.shards != shards:
            self._cancel(self._warming)
            self._warming = None
        if shards and not self._warming:
            self._warming = Warming(self._workspace, shards)

    def acknowledgement(self) -> Acknowledgement:
        """What an open partition's next commit says."""
        control = self._workspace.control
        return Acknowledgement(
            control.position, control.generation.number, bool(self._warming and self._warming.warm)
        )
