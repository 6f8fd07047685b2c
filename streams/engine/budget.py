"""How one setting, the worker's memory, is shared out."""

from dataclasses import dataclass

MB = 1_000_000
FIXED_MB = 200
"""The interpreter, the libraries and their buffers."""
MEMORY_MB_MIN = 400


@dataclass(frozen=True)
class Budget:
    """Bytes. What is not given out covers the query cache, the copies of a batch, and fragmentation."""

    cache: int
    store: int
    unwritten: int
    """Of log entries that wait for the store's next write."""
    fetch_queue: int
    batch: int
    """Of input in one transaction. Two are held at once, each several times over."""

    @classmethod
    def of(cls, memory_mb: int) -> "Budget":
        free = (memory_mb - FIXED_MB) * MB
        return cls(
            cache=free * 58 // 100,
            store=free * 9 // 100,
            unwritten=free * 2 // 100,
            fetch_queue=free // 50,
            batch=free // 100,
        )
