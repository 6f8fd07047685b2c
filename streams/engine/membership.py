"""The worker's place in the consumer group. It fetches nothing: the intake does."""

import logging
from contextlib import suppress
from typing import Any
from zlib import crc32

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster, Unavailable, is_denied
from turnfold.streams.kafka.group import CLIENT_ID_PREFIX

SESSION_TIMEOUT_MS = 6000
STATIC_SESSION_TIMEOUT_MS = 30_000
"""With a short session, a coordinator's death fences static members for good."""

logger = logging.getLogger("turnfold.group")


class Membership:
    """Ownership changes only inside `poll`, so work that does not span a poll is never stale unnoticed."""

    def __init__(self, cluster: Cluster, address: str, instance_id: str | None) -> None:
        self.partitions: set[int] = set()
        self.joined = False
        self._taken: set[int] = set()
        self._member_id: str | None = None
        self._last_error: int | None = None
        # Kafka keeps a static member's first client id, so at another address it must be another member.
        instance = f"{instance_id}-{crc32(address.encode()):08x}"
        static = {"group.instance.id": instance, "session.timeout.ms": STATIC_SESSION_TIMEOUT_MS}
        self._consumer = cluster.consumer(
            {"session.timeout.ms": SESSION_TIMEOUT_MS, "heartbeat.interval.ms": 500}
            | (static if instance_id else {}),
            {
                "group.id": cluster.prefix,
                "client.id": CLIENT_ID_PREFIX + address,
                "group.protocol": "classic",
                "partition.assignment.strategy": "cooperative-sticky",
            },
        )
        # With the topic known before it subscribes, it joins at once and not at its next metadata timer.
        with suppress(KafkaException):
            self._consumer.list_topics(cluster.topic("events"), 10)
        self._consumer.subscribe([cluster.topic("events")], self._assigned, self._revoked, self._lost)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        parked = [TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions]
        consumer.incremental_assign(parked)
        consumer.pause(parked)
        # A static member that was dropped in mid-rebalance gets a new id, and is told of no loss.
        if (member_id := consumer.memberid()) != self._member_id:
            self._member_id = member_id
            self._taken |= self.partitions
        self.partitions |= {each.partition for each in partitions}
        self.joined = True

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        numbers = {each.partition for each in partitions}
        self.partitions -= numbers
        self._taken |= numbers

    def _lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        logger.warning("the group has dropped this worker; joining again")
        self._revoked(consumer, partitions)
        self.joined = False

    def poll(self) -> set[int]:
        """Returns the partitions that were taken away since the last call, even if they have come back."""
        while (message := self._consumer.poll(0)) is not None:
            error: Any = message.error()
            if error and (error.code() == KafkaError.FENCED_INSTANCE_ID or "fenced" in error.str().lower()):
                raise TurnfoldError(
                    "another worker has joined with this --instance-id and address; give each its own"
                )
            if error and (error.fatal() or is_denied(error)):
                raise KafkaException(error)
            if error and error.code() != self._last_error:
                self._last_error = error.code()
                logger.warning("trouble with the group", extra={"reason": error.str()})
        taken, self._taken = self._taken, set()
        return taken

    def notice_new_partitions(self) -> None:
        """Spares their events the wait for the next refresh. Only a list of all topics starts a rebalance."""
        with suppress(KafkaException):
            self._consumer.list_topics(timeout=1)

    def metadata(self) -> object:
        """What lets the broker refuse a transaction of a worker that no longer owns its partitions."""
        metadata = self._consumer.consumer_group_metadata()
        # Offsets with neither member nor generation count as an old client's, and are not checked at all.
        if not self._member_id or self._consumer.memberid() != self._member_id:
            raise Unavailable("this worker is not in the group")
        return metadata

    def leave(self) -> None:
        self._consumer.close()
