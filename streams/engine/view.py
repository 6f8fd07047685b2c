"""What the HTTP API may see of its worker: committed state, and nothing else."""

from collections.abc import Callable, Mapping
from typing import Protocol

from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import Control


class WorkerView(Protocol):
    """No call waits for Kafka. `watermark`, `entries` and `serves` may be called from any thread."""

    @property
    def cluster(self) -> Cluster: ...

    @property
    def control(self) -> Control:
        """The settings as last read."""

    @property
    def alive(self) -> bool:
        """The poll loop turns, be it in a restore."""

    @property
    def ready(self) -> bool:
        """In the group, with every assigned partition restored."""

    def serves(self, conversation_id: str) -> bool:
        """This worker owns the conversation and has all of its log. Ask again after a read that took time."""

    def watermark(self, conversation_id: str) -> int:
        """The last committed seq, or 0 for an unknown or erased conversation."""

    def entries(
        self, conversation_id: str, after: int = 0, until: int | None = None, bytes_max: int | None = None
    ) -> list[bytes]:
        """The committed values on `log` with `after < seq <= until`. It ends early once past `bytes_max`."""

    def committed_offset(self, partition: int) -> int | None:
        """The next offset to admit in a partition of `events`, or None if it is not served here."""

    def on_commit(self, listener: Callable[[Mapping[str, int]], None]) -> None:
        """Calls `listener` on the event loop after each commit, with the new watermarks. It must be quick."""

    def metrics(self) -> bytes:
        """In Prometheus's text format."""
