"""Makes partitions safe to admit from: after an assignment, a failed commit, or an operator's order."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from turnfold.schemas.keys import split_scoped_key
from turnfold.streams.engine.cache import Waker
from turnfold.streams.engine.workspace import Workspace, changelog_of, read_topic_ids
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Unavailable, is_passing
from turnfold.streams.kafka.group import Progress, read_progress
from turnfold.streams.kafka.log_copy import by_conversation, copy_log
from turnfold.streams.kafka.outgoing import Outgoing, encode_outputs
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.routing import shards_of
from turnfold.tables.changes import Changes
from turnfold.tables.store import StoreError

RETRY_S = 0.05
WARM_INTERVAL_S = 0.5
COMPLAINT_INTERVAL_S = 20
TRUNCATED_AFTER_S = 30

logger = logging.getLogger("turnfold.recovery")


@dataclass
class Recovered:
    """The store holds all that was committed for this partition's shards."""

    partition: int
    offset: int
    end: int
    control_position: int
    """Orders up to here may have been acted on by the last owner, so they must be read first."""
    overdue: list[Outgoing] = field(default_factory=list)
    """Outputs that a rebuild left to the workers."""


class Job:
    """Work on a thread of its own, tried again until Kafka answers. The poll loop looks at its fields."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._layout = workspace, workspace.control.layout
        self.cancelled = False
        self.failure: Exception | None = None
        self.remaining_entries = 0
        self._ahead_since: float | None = None
        self.thread = threading.Thread(target=self._run, daemon=True)

    def _attempt(self) -> None:
        raise NotImplementedError

    def _run(self) -> None:
        complain_at = time.monotonic() + COMPLAINT_INTERVAL_S
        while not self.cancelled:
            try:
                return self._attempt()
            except Exception as error:
                if not is_passing(error):
                    self.failure = error
                    return None
                if time.monotonic() > complain_at:
                    logger.warning("still waiting for Kafka", extra={"reason": str(error)})
                    complain_at = time.monotonic() + COMPLAINT_INTERVAL_S
                time.sleep(RETRY_S)
        return None

    def _copy(self, shards: list[int]) -> Iterator[Mapping[int, int]]:
        """Copies the shards to their present ends, which it yields as it goes. Stops when cancelled."""
        workspace, store = self._workspace, self._workspace.store
        for table in workspace.team_tables:
            self._copy_table(table, shards)
        positions = {shard: store.position(shard) for shard in shards}
        ends = workspace.cluster.ends(workspace.cluster.topic("log"), shards)
        self._check_not_ahead(positions, ends)
        yield ends
        for copied in copy_log(workspace.cluster, workspace.control, store, ends):
            if self.cancelled:
                return
            workspace.metrics.restored.inc(copied)
            self.remaining_entries = sum(max(end - store.position(shard), 0) for shard, end in ends.items())
            yield ends
        self.remaining_entries = 0

    def _check_not_ahead(self, positions: Mapping[int, int], ends: Mapping[int, int]) -> None:
        """While leaders change, Kafka can name an end before one that it has named already."""
        ahead = [shard for shard in positions if positions[shard] > ends[shard]]
        if not ahead:
            self._ahead_since = None
            return
        self._ahead_since = self._ahead_since or time.monotonic()
        cause = f"partition {ahead[0]} of the log ends at {ends[ahead[0]]}, before {positions[ahead[0]]}"
        if time.monotonic() - self._ahead_since < TRUNCATED_AFTER_S:
            raise Unavailable(cause)
        raise StoreError(f"it holds more than the log does, which was truncated: {cause}")

    def _copy_table(self, table: str, shards: list[int]) -> None:
        cluster, store = self._workspace.cluster, self._workspace.store
        topic = changelog_of(cluster, table)
        ends = cluster.ends(topic, shards)
        if not (
            starts := {shard: at for shard in shards if (at := store.position(shard, table)) < ends[shard]}
        ):
            return
        with Reader(cluster, topic, starts) as reader:
            for shard, records in reader.until(ends):
                keys = (split_scoped_key(record.key() or b"") for record in records)
                rows = {
                    (name, table, key): record.value()
                    for (name, key), record in zip(keys, records, strict=True)
                }
                store.put_rows(shard, table, rows, reader.positions[shard])
                store.write_excess()
                if self.cancelled:
                    return


class Recovery(Job):
    """Hands over each partition as soon as it is ready."""

    def __init__(self, workspace: Workspace, partitions: set[int]) -> None:
        super().__init__(workspace)
        self.recovered: deque[Recovered] = deque()
        self._pending = {partition: shards_of(partition, self._layout) for partition in partitions}
        self._generation, self._waker = workspace.control.generation, Waker(workspace)
        self.thread.start()

    def _attempt(self) -> None:
        cluster, store = self._workspace.cluster, self._workspace.store
        # First, because the last owner may have sent its offsets and can then still commit.
        progress = read_progress(cluster, self._pending, settled=True)
        if read_topic_ids(cluster, list(self._workspace.topic_ids)) != self._workspace.topic_ids:
            raise TurnfoldError(
                "the log was deleted and made again under this worker; start the worker again"
            )
        if max(self._pending, default=0) >= self._layout.partitions:
            # The client would otherwise wait seconds for its next refresh to show it a new partition.
            cluster.partitions(cluster.topic("events"))
        starts, ends = (
            read(cluster.topic("events"), self._pending) for read in (cluster.starts, cluster.ends)
        )
        offsets = {
            number: self._resume_at(number, progress[number], starts[number], ends[number])
            for number in starts
        }
        control_position = cluster.ends(cluster.topic("control"), [0])[0]
        for log_ends in self._copy([shard for shards in self._pending.values() for shard in shards]):
            for partition, shards in list(self._pending.items()):
                if not self.cancelled and all(store.position(shard) >= log_ends[shard] for shard in shards):
                    overdue = self._overdue(progress[partition], {shard: log_ends[shard] for shard in shards})
                    self.recovered.append(
                        Recovered(partition, offsets[partition], ends[partition], control_position, overdue)
                    )
                    del self._pending[partition]

    def _resume_at(self, partition: int, progress: Progress, start: int, end: int) -> int:
        offset, topic = progress.offset or 0, self._workspace.cluster.topic("events")
        if offset > end:
            raise TurnfoldError(
                f"partition {partition} of {topic} ends at {end}, before the committed offset {offset}; "
                "it was truncated, so reset the group's offset to its start"
            )
        if offset >= start:
            return offset
        lost = f"offsets {offset} to {start - 1} of partition {partition} of {topic} expired"
        if not self._workspace.settings.skip_expired:
            raise TurnfoldError(
                f"{lost}, and there is no record that they were read; "
                "start once with --skip-expired to go on without them, then send those events again"
            )
        logger.error("skipping expired input", extra={"reason": lost})
        return start

    def _overdue(self, progress: Progress, ends: dict[int, int]) -> list[Outgoing]:
        """The new generation's outputs for the entries that were logged after the rebuild's last one."""
        generation, workspace = self._generation, self._workspace
        if progress.acknowledgement.generation in (None, generation.number) or not generation.log_positions:
            return []
        firsts: dict[str, int] = {}
        with Reader(
            workspace.cluster, workspace.cluster.topic("log"), {s: generation.log_positions[s] for s in ends}
        ) as reader:
            for _, records in reader.until(ends):
                for conversation_id, first, _, _ in by_conversation(records):
                    firsts.setdefault(conversation_id, first)
        changes, summaries = Changes(), []
        for conversation_id, first in firsts.items():
            if conversation_id not in workspace.control.erasures:
                folded = self._waker.blank(conversation_id)
                watermark = workspace.store.watermark(folded.shard, conversation_id)
                if not (
                    self._waker.wake([(folded, first - 1)])
                    or self._waker.wake([(folded, watermark)], changes)
                ):
                    summaries.append(folded.conversation.summary())
        count = self._layout.output_partitions
        return list(
            encode_outputs(
                workspace.cluster,
                workspace.schemas,
                generation.number,
                changes,
                summaries,
                lambda name: partition_of(name, count),
            )
        )


class Warming(Job):
    """Keeps copying the shards that a growth will move here, so that opening them takes a moment."""

    def __init__(self, workspace: Workspace, shards: list[int]) -> None:
        super().__init__(workspace)
        self.shards = shards
        self.warm = False
        self.thread.start()

    def _attempt(self) -> None:
        while not self.cancelled:
            deque(self._copy(self.shards), maxlen=0)
            self.warm = not self.cancelled
            time.sleep(WARM_INTERVAL_S)
