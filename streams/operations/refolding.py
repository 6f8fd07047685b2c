"""Folds the log into the next generation's topics, a transaction at a time, beside the workers."""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from hashlib import sha256

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from turnfold.schemas.control import Generation, Rebuild
from turnfold.schemas.log import NewerLogFormat
from turnfold.schemas.validation import quoted
from turnfold.streams.engine.cache import SLICE_BYTES, Cache, Waker
from turnfold.streams.engine.transaction import Folded
from turnfold.streams.engine.workspace import read_topic_ids
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.topic import share_out
from turnfold.streams.kafka.cluster import FOLDED_TOPICS, REQUEST_TIMEOUT_S, Cluster
from turnfold.streams.kafka.control import Control
from turnfold.streams.kafka.log_copy import by_conversation, copy_log
from turnfold.streams.kafka.outgoing import Outgoing, encode_outputs
from turnfold.streams.kafka.reading import read_topic
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.kafka.transactions import TransactionalProducer
from turnfold.streams.operations.waiting import Watcher
from turnfold.tables.changes import Changes
from turnfold.tables.store import Store

SLICE_ENTRIES = 30_000
CACHE_BYTES = 300_000_000
TRANSACTION_TIMEOUT_S = 60
"""Nobody reads these topics yet, so a long one holds nobody back."""


def rebuild_id(cluster: Cluster) -> str:
    """The name of a rebuild's consumer group, and its transactional id."""
    return f"{cluster.prefix}.rebuild"


def generation_topics(cluster: Cluster, number: int) -> list[str]:
    return [cluster.topic(name, number) for name in FOLDED_TOPICS]


@dataclass(frozen=True)
class _Holdings:
    store: Store
    schemas: Schemas
    control: Control


class Refolding:
    """Its progress is a group's offsets on the log, which are committed with the outputs.

    It takes an empty store. After an error the store may be ahead of those offsets, so start over with both.
    """

    def __init__(self, cluster: Cluster, control: Control, order: Rebuild, store: Store) -> None:
        self._cluster, self._store, self._number = cluster, store, order.number
        self._log, topics = cluster.topic("log"), generation_topics(cluster, order.number)
        rules = Generation(order.number, order.authorities, order.reducer_version)
        self._control = replace(control, generation=rules)
        self._schemas = Schemas(cluster, self._control)
        self._schemas.publish_own(order.number)
        self._waker, self._cache = Waker(_Holdings(store, self._schemas, self._control)), Cache(CACHE_BYTES)
        # Offsets that an earlier rebuild left in the group say nothing about these topics.
        written_to = [order.reducer_version, *sorted(read_topic_ids(cluster, topics).values())]
        self._stamp = sha256(" ".join(written_to).encode()).hexdigest()[:16]
        self._producer = TransactionalProducer(cluster, rebuild_id(cluster), topics, TRANSACTION_TIMEOUT_S)
        self.positions = self._committed_positions()
        """By shard, the offset of the log up to which the outputs are committed."""
        self._afters: dict[str, int] = {}
        """By conversation in the open slice, the last seq before it."""
        self._entries = self._bytes = 0
        if not any(self.positions.values()):
            self._require_empty(topics)

    def _committed_positions(self) -> dict[int, int]:
        consumer = self._cluster.consumer(required={"group.id": rebuild_id(self._cluster)})
        with closing(consumer):
            asked = [TopicPartition(self._log, shard) for shard in range(self._control.layout.shards)]
            found = consumer.committed(asked, REQUEST_TIMEOUT_S)
            self._group = consumer.consumer_group_metadata()
        if failed := [each.error for each in found if each.error]:
            raise KafkaException(failed[0])
        return {each.partition: each.offset if each.metadata == self._stamp else 0 for each in found}

    def _require_empty(self, topics: list[str]) -> None:
        for topic in topics:
            if next(read_topic(self._cluster, topic), None):
                raise TurnfoldError(
                    f"{topic} holds records, and Kafka no longer knows how far they reach; "
                    "run `turnfold rebuild --abandon`, then start again"
                )

    def tails(self) -> dict[int, int]:
        """By shard, how many offsets of the log are still to be folded."""
        return {shard: end - self.positions[shard] for shard, end in self._cluster.ends(self._log).items()}

    def fold(self, tails: dict[int, int], watcher: Watcher) -> None:
        """Few shards at a time, so that their open conversations fit in the cache."""
        ends = {shard: self.positions[shard] + tail for shard, tail in tails.items()}

        def report() -> None:
            left = sum(end - self.positions[shard] for shard, end in ends.items())
            watcher.waiting(f"the log to be folded, {left:,} of {sum(ends.values()):,} entries left")

        for shards in share_out(tails):
            done = {shard: self.positions[shard] for shard in shards}
            for _ in copy_log(self._cluster, self._control, self._store, done):
                report()
            wanted = {shard: ends[shard] for shard in shards}
            for _ in copy_log(self._cluster, self._control, self._store, wanted, on_run=self._note):
                if self._entries >= SLICE_ENTRIES or self._bytes >= SLICE_BYTES:
                    self._commit(wanted)
                report()
            self._commit(wanted)

    def _note(self, records: list[Message]) -> None:
        self._entries += len(records)
        self._bytes += sum(map(len, records))
        for conversation_id, first, _, _ in by_conversation(records):
            self._afters.setdefault(conversation_id, first - 1)

    def _commit(self, shards: dict[int, int]) -> None:
        positions = self.positions | {shard: self._store.position(shard) for shard in shards}
        # Every shard's, so that Kafka expires them together or not at all.
        offsets = [TopicPartition(self._log, shard, at, self._stamp) for shard, at in positions.items()]
        outgoing, began = self._fold_slice(), time.monotonic()
        try:
            self._producer.commit(outgoing, offsets, self._group)
        except KafkaException as failure:
            fenced = failure.args[0].code() == KafkaError._FENCED
            if fenced and time.monotonic() - began < TRANSACTION_TIMEOUT_S:
                raise TurnfoldError("another `turnfold rebuild` has taken over, or abandoned it") from failure
            raise
        self.positions, self._afters, self._entries, self._bytes = positions, {}, 0, 0

    def _fold_slice(self) -> list[Outgoing]:
        grown: dict[str, Folded] = {}
        before, after = [], []
        for name, seq in self._afters.items():
            folded = self._cache.get(name) or self._waker.blank(name)
            if watermark := self._store.watermark(folded.shard, name):  # It is 0 once erased.
                grown[name] = folded
                before.append((folded, seq))
                after.append((folded, watermark))
        changes = Changes()
        self._wake(before, None)
        self._wake(after, changes)
        summaries = [folded.conversation.summary() for folded in grown.values()]
        for name, folded in grown.items():
            self._cache.keep(folded)
            self._cache.move_to_end(name)
        self._cache.shrink(CACHE_BYTES, ())
        partitions = {name: folded.output_partition for name, folded in grown.items()}
        return list(
            encode_outputs(
                self._cluster, self._schemas, self._number, changes, summaries, partitions.__getitem__
            )
        )

    def _wake(self, sleepers: list[tuple[Folded, int]], changes: Changes | None) -> None:
        try:
            failures = self._waker.wake(sleepers, changes)
        except NewerLogFormat as error:
            raise TurnfoldError(str(error)) from error
        for name, failure in failures.items():
            raise TurnfoldError(
                f"these rules raise {type(failure).__name__} on the conversation {quoted(name)}; "
                "the workers go on as before, so report it and run `turnfold rebuild --abandon`"
            ) from failure
