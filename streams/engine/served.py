"""The running worker as its HTTP API and Prometheus see it."""

import time
from collections.abc import Callable, Mapping

from prometheus_client import generate_latest

from turnfold.streams.engine.cache import Cache
from turnfold.streams.engine.folder import StateFolder
from turnfold.streams.engine.poll_loop import PollLoop
from turnfold.streams.engine.workspace import Workspace
from turnfold.streams.kafka.routing import owner_of

ALIVE_FOR_S = 180
"""Longer than the loop waits for its slowest commit."""


class Served:
    """Implements WorkerView."""

    def __init__(self, workspace: Workspace, loop: PollLoop, cache: Cache, folder: StateFolder) -> None:
        self._workspace, self._loop, self._cache, self._folder = workspace, loop, cache, folder
        self.cluster, self.control = workspace.cluster, workspace.control

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._loop.turned_at < ALIVE_FOR_S

    @property
    def ready(self) -> bool:
        return self._loop.orders.joined and self._loop.orders.assigned <= self._loop.partitions.open.keys()

    def serves(self, conversation_id: str) -> bool:
        owner = owner_of(self.control.shard_of(conversation_id), self.control.layout)
        return owner in self._loop.partitions.open and self._loop.trusted

    def watermark(self, conversation_id: str) -> int:
        return self._workspace.store.watermark(self.control.shard_of(conversation_id), conversation_id)

    def entries(
        self, conversation_id: str, after: int = 0, until: int | None = None, bytes_max: int | None = None
    ) -> list[bytes]:
        shard = self.control.shard_of(conversation_id)
        return self._workspace.store.entries(shard, conversation_id, after, until, bytes_max)

    def committed_offset(self, partition: int) -> int | None:
        opened = self._loop.partitions.open.get(partition)
        return opened.committed_offset if opened else None

    def on_commit(self, listener: Callable[[Mapping[str, int]], None]) -> None:
        self._loop.listeners.append(listener)

    def metrics(self) -> bytes:
        metrics, partitions = self._workspace.metrics, self._loop.partitions
        metrics.lag_records.clear()
        metrics.lag_seconds.clear()
        for number, partition in list(partitions.open.items()):
            lag = max(max(self._loop.intake.end(number) or 0, partition.end) - partition.committed_offset, 0)
            metrics.lag_records.labels(number).set(lag)
            metrics.lag_seconds.labels(number).set(0)
        for number, since in list(partitions.waiting_since.items()):
            metrics.lag_seconds.labels(number).set(max(time.time() - since / 1000, 0))
        metrics.partitions.set(len(partitions.open))
        metrics.restore_remaining.set(partitions.remaining_entries)
        metrics.cache_bytes.set(self._cache.size)
        metrics.state_bytes.set(self._folder.size())
        return generate_latest(metrics.registry)
