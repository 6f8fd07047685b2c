"""One pipeline on one Kafka cluster: its topics' names, and clients set up to reach it."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConsumerGroupDescription, OffsetSpec

from turnfold.schemas.fit import MESSAGE_BYTES_MAX
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.settings import Settings

REQUEST_TIMEOUT_S = 10
REFUSED_TIMEOUT_S = 2
"""How long to keep trying brokers that refuse the connection."""

FOLDED_TOPICS = ("state", "conflicts", "provenance", "transcript", "turns", "conversations")
"""The outputs that a rebuild writes anew."""

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
_REFUSED = {
    KafkaError._INVALID_ARG,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.FENCED_INSTANCE_ID,
}
_MISSING = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC}

T = TypeVar("T")


class Unavailable(TurnfoldError):
    """Kafka did not answer. Trying again later may work."""


def is_denied(error: KafkaError) -> bool:
    return error.code() in _DENIED


def is_passing(failure: Exception) -> bool:
    """Whether a worker should try again. Only a person can mend the others."""
    if isinstance(failure, KafkaException):
        return not (is_denied(failure.args[0]) or failure.args[0].code() in _REFUSED)
    return isinstance(failure, Unavailable)


def describe(failure: Exception) -> str:
    """One line for a KafkaException."""
    error = failure.args[0]
    if not isinstance(error, KafkaError):
        return f"Kafka: {error}"
    if is_denied(error):
        return f"Kafka denied access: {error.str()}; docs/security.md lists the ACLs of each role"
    if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
        return f"Kafka: {error.str()}; `turnfold topics create` shows which topic's limit is too low"
    if error.code() == KafkaError._INVALID_ARG:
        return f"a Kafka setting is wrong: {error.str()}"
    return f"Kafka: {error.str()}"


def flush(producer: Producer, timeout_s: float = -1) -> None:
    """After a fatal error, `Producer.flush` wraps it in a SystemError if a delivery callback has run."""
    try:
        producer.flush(timeout_s)
    except SystemError as error:
        raise error.__cause__ or error from None


class Cluster:
    """Calls block, and may be made from any thread. They raise TurnfoldError or KafkaException."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.prefix = settings.prefix
        self.brokers = settings.brokers or settings.kafka.get("bootstrap.servers") or _dev_brokers()
        self._trouble: KafkaError | None = None
        self._group_admin: AdminClient | None = None
        self._offset_readers: dict[bool, list[Consumer]] = {False: [], True: []}

    def topic(self, name: str, generation: int = 0) -> str:
        """The full name. The first generation has no suffix."""
        suffix = f".g{generation}" if generation and name in FOLDED_TOPICS else ""
        return f"{self.prefix}.{name}{suffix}"

    def _config(self, defaults: Mapping[str, Any], required: Mapping[str, Any]) -> dict[str, Any]:
        """The user's settings override the defaults, but none that a guarantee rests on."""
        common = {
            "client.id": "turnfold",
            "topic.metadata.refresh.interval.ms": 2000,
            # librdkafka also waits half of this between a client's first connections.
            "reconnect.backoff.ms": 20,
            "reconnect.backoff.max.ms": 1000,
            "socket.nagle.disable": True,
            "enable.metrics.push": False,
            "allow.auto.create.topics": False,
            "log_level": 0,
        }
        return {**common, **defaults, **self.settings.kafka, "bootstrap.servers": self.brokers, **required}

    def producer(self, defaults: Mapping[str, Any] = {}, required: Mapping[str, Any] = {}) -> Producer:
        """An idempotent producer that partitions as Java does."""
        return Producer(
            self._config(
                {"compression.type": "lz4", **defaults},
                {
                    # A broker that is just becoming leader can refuse a first batch and take the second.
                    # With both in flight, librdkafka then reports the first as delivered, and drops it.
                    "max.in.flight": 1,
                    "enable.idempotence": True,
                    "acks": "all",
                    "partitioner": "murmur2_random",
                    "message.max.bytes": MESSAGE_BYTES_MAX,
                    **required,
                },
            )
        )

    def consumer(self, defaults: Mapping[str, Any] = {}, required: Mapping[str, Any] = {}) -> Consumer:
        """Reads committed records, commits nothing itself, and joins no group until it subscribes."""
        fetching = {
            "group.id": f"{self.prefix}.reader",
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 5,
            "fetch.error.backoff.ms": 100,
            "fetch.max.bytes": 4 * 1024 * 1024,
            "queued.max.messages.kbytes": 16 * 1024,
        }
        return Consumer(
            self._config(
                {**fetching, **defaults},
                {
                    "isolation.level": "read_committed",
                    "enable.auto.commit": False,
                    "enable.auto.offset.store": False,
                    **required,
                },
            )
        )

    @contextmanager
    def offset_reader(self, settled: bool) -> Iterator[Consumer]:
        """Lends a consumer that reads the workers' offsets. It never joins their group."""
        idle = self._offset_readers[settled]
        try:
            reader = idle.pop()
        except IndexError:
            self.admin  # noqa: B018 (It says why, if Kafka cannot be reached.)
            isolation = "read_committed" if settled else "read_uncommitted"
            reader = self.consumer(
                {"retry.backoff.ms": 5, "retry.backoff.max.ms": 100},
                {"group.id": self.prefix, "isolation.level": isolation},
            )
        try:
            yield reader
        finally:
            idle.append(reader)

    def _note_trouble(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = error

    @cached_property
    def admin(self) -> AdminClient:
        """Connected, or else Unavailable says why not."""
        admin = AdminClient(
            self._config({"socket.timeout.ms": REQUEST_TIMEOUT_S * 1000}, {"error_cb": self._note_trouble})
        )
        began = time.monotonic()
        while True:
            try:
                admin.list_topics(self.topic("control"), timeout=0.5)
            except KafkaException as failure:
                admin.poll(0)
                if time.monotonic() - began < (REFUSED_TIMEOUT_S if self._trouble else REQUEST_TIMEOUT_S):
                    # A short timeout notices a refusal early; a slow link still gets the whole time.
                    continue
                raise Unavailable(
                    f"cannot reach Kafka at {self.brokers} ({(self._trouble or failure.args[0]).str()}); "
                    "check --brokers and the security settings, or start `turnfold dev`"
                ) from failure
            return admin

    def describe_group(self, group: str) -> ConsumerGroupDescription:
        def ask() -> ConsumerGroupDescription:
            admin = self.admin if self._group_admin is None else self._group_admin
            try:
                answers = admin.describe_consumer_groups([group], request_timeout=REQUEST_TIMEOUT_S)
                description: ConsumerGroupDescription = answers[group].result()
            except KafkaException:
                # An admin client goes on asking a living broker that is no longer the coordinator.
                self._group_admin = AdminClient(self._config({}, {}))
                raise
            return description

        return retried(ask)

    def partitions(self, topic: str) -> int:
        """The partition count of a topic, by its full name."""
        found = self.admin.list_topics(topic, timeout=REQUEST_TIMEOUT_S).topics[topic]
        if found.error and found.error.code() in _MISSING:
            raise self.missing(topic)
        if found.error and is_denied(found.error):
            raise TurnfoldError(
                f"Kafka denied access to {topic}; docs/security.md lists the ACLs of each role"
            )
        if found.error:
            raise KafkaException(found.error)
        return len(found.partitions)

    def missing(self, topic: str) -> TurnfoldError:
        return TurnfoldError(
            f"the topic {topic} does not exist at {self.brokers}; "
            f"run `turnfold topics create --prefix {self.prefix}`, or check --prefix"
        )

    def starts(self, topic: str, partitions: Iterable[int] | None = None) -> dict[int, int]:
        """The first offset that each partition still holds."""
        return self._offsets(topic, partitions, OffsetSpec.earliest())

    def ends(self, topic: str, partitions: Iterable[int] | None = None) -> dict[int, int]:
        """The high watermarks, which unlike the last stable offsets lie beyond open transactions."""
        return self._offsets(topic, partitions, OffsetSpec.latest())

    def _offsets(self, topic: str, partitions: Iterable[int] | None, which: OffsetSpec) -> dict[int, int]:
        numbers = range(self.partitions(topic)) if partitions is None else list(partitions)
        if not numbers:
            return {}

        def ask() -> dict[int, int]:
            answers = self.admin.list_offsets(
                {TopicPartition(topic, number): which for number in numbers},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=REQUEST_TIMEOUT_S,
            )
            found = {asked.partition: answer.result().offset for asked, answer in answers.items()}
            if min(found.values()) < 0:  # It would pass for an empty partition.
                raise KafkaException(KafkaError(KafkaError.OFFSET_NOT_AVAILABLE))
            return found

        return retried(ask)


def retried(ask: Callable[[], T]) -> T:
    """The admin client does not itself retry while a leader is elected or a coordinator loads."""
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while True:
        try:
            return ask()
        except KafkaException as failure:
            if not is_passing(failure) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _dev_brokers() -> str:
    from turnfold.local.discovery import running_brokers

    if brokers := running_brokers():
        return brokers
    raise TurnfoldError("no Kafka was named; pass --brokers HOST:PORT, or start `turnfold dev`")
