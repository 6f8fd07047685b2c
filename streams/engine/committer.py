"""Commits one sealed transaction at a time, beside the poll loop."""

import asyncio
import time
from typing import TypeVar

from confluent_kafka import TopicPartition
from msgspec import json

from turnfold.streams.engine.threads import in_thread
from turnfold.streams.engine.transaction import Transaction
from turnfold.streams.kafka.cluster import FOLDED_TOPICS, Cluster, Unavailable
from turnfold.streams.kafka.control import Control
from turnfold.streams.kafka.transactions import TRANSACTION_TIMEOUT_S, Positions, TransactionalProducer

HUNG_AFTER_S = 10
"""Beyond the transaction's timeout. After a coordinator's death, librdkafka ignores its own."""
TIMEOUT_S_MAX = 80

T = TypeVar("T")


class Committer:
    def __init__(self, cluster: Cluster, control: Control, worker_id: str) -> None:
        self._cluster, self._control = cluster, control
        self._transactional_id = f"{cluster.prefix}.worker-{worker_id}"
        self._producer: TransactionalProducer | None = None
        self._timeout_s = TRANSACTION_TIMEOUT_S
        self._connecting: asyncio.Future[TransactionalProducer] | None = None

    def connect(self) -> None:
        """Starts a new producer if one is needed, which ends whatever the last one left open."""
        if self._producer is None and self._connecting is None:
            topics = [
                self._cluster.topic(name, self._control.generation.number) for name in ("log", *FOLDED_TOPICS)
            ]
            self._connecting = in_thread(
                lambda: TransactionalProducer(self._cluster, self._transactional_id, topics, self._timeout_s)
            )

    async def connected(self) -> TransactionalProducer:
        self.connect()
        if self._connecting is not None:
            connecting, self._connecting = self._connecting, None
            self._producer = await self._in_time(connecting)
        assert self._producer is not None
        return self._producer

    async def commit(self, transaction: Transaction, group: object) -> Positions:
        """Raises KafkaException or Unavailable, and then the outcome is unknown."""
        offsets = [
            TopicPartition(
                self._cluster.topic("events"),
                partition,
                offset,
                json.encode(transaction.acknowledgements[partition]).decode(),
            )
            for partition, offset in transaction.offsets.items()
        ]
        producer = await self.connected()
        began, committed = time.monotonic(), False
        try:
            positions = await self._in_time(
                in_thread(lambda: producer.commit(transaction.outgoing, offsets, group))
            )
            committed = True
            return positions
        finally:
            self._adapt_timeout(time.monotonic() - began, committed)
            if not producer.reusable or producer.timeout_s != self._timeout_s:
                self._producer = None
                producer.abandon()
                in_thread(producer.close)
                self.connect()

    def _adapt_timeout(self, took_s: float, committed: bool) -> None:
        """A transaction too large for the timeout would otherwise be tried for ever."""
        if not committed and took_s >= self._timeout_s:
            self._timeout_s = min(2 * self._timeout_s, TIMEOUT_S_MAX)
        elif committed and took_s < TRANSACTION_TIMEOUT_S / 5:
            self._timeout_s = TRANSACTION_TIMEOUT_S

    async def _in_time(self, call: "asyncio.Future[T]") -> T:
        try:
            return await asyncio.wait_for(call, self._timeout_s + HUNG_AFTER_S)
        except TimeoutError:
            raise Unavailable(f"a transaction call hung for {self._timeout_s + HUNG_AFTER_S} s") from None
