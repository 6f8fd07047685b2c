"""A worker's Prometheus metrics. No label takes a value from an event."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from turnfold.schemas.rejection import RejectionCode

FATES = ("admitted", "duplicate", "forwarded", "dead_lettered", "erased")
COMMIT_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.events = self._counter("events", "Committed input records, by their fate.", "fate")
        self.dead_letters = self._counter("dead_letters", "Committed dead letters, by reason.", "reason")
        self.conflicts = self._counter("conflicts", "Committed conflict records, by status.", "status")
        self.aborts = self._counter("aborts", "Transactions that failed, and whose input was read again.")
        self.cache_hits = self._counter("cache_hits", "Conversations that a commit found folded in memory.")
        self.cache_misses = self._counter("cache_misses", "Conversations that had to be read from disk.")
        self.restored = self._counter("restored_entries", "Log entries copied into the state folder.")
        self.commit_seconds = Histogram(
            "turnfold_commit_seconds",
            "Time from the start of a transaction to its commit.",
            buckets=COMMIT_BUCKETS_S,
            registry=self.registry,
        )
        self.lag_records = self._gauge("lag_records", "Records of `events` not yet committed.", "partition")
        self.lag_seconds = self._gauge(
            "lag_seconds", "Age of the oldest record that is not yet committed, else 0.", "partition"
        )
        self.restore_remaining = self._gauge("restore_remaining_entries", "Log entries still to be copied.")
        self.partitions = self._gauge("partitions", "Partitions of `events` that are served.")
        self.standby = self._gauge("standby", "1 while the worker waits for a rebuild to its rules.")
        self.cache_bytes = self._gauge("cache_bytes", "Estimated size of the folded conversations in memory.")
        self.state_bytes = self._gauge("state_bytes", "Size of the state folder.")
        # A series that starts at zero lets `increase()` see its first step.
        for fate in FATES:
            self.events.labels(fate)
        for code in get_args(RejectionCode):
            self.dead_letters.labels(code)
        for status in ("opened", "grown", "resolved"):
            self.conflicts.labels(status)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"turnfold_{name}", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"turnfold_{name}", meaning, labels, registry=self.registry)
