"""The `control` topic: the layout, the rules in force, operators' orders and writers' schemas."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException, Message

from turnfold.schemas.codec import CODECS
from turnfold.schemas.control import Erasure, Generation, Layout, Rebuild, Setting, WriterSchema
from turnfold.schemas.keys import encode_key
from turnfold.schemas.rejection import Rejected
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, flush
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.reading import Reader

REBUILD_KEY = encode_key(("rebuild",))
_UNSET_LAYOUT = Layout(0, 0, 0)
_UNSET_GENERATION = Generation(0, (), "")


@dataclass
class Control:
    """The settings as of one offset."""

    layout: Layout = _UNSET_LAYOUT
    generation: Generation = _UNSET_GENERATION
    rebuild: Rebuild | None = None
    erasures: dict[str, Erasure] = field(default_factory=dict)
    schemas: dict[bytes, str] = field(default_factory=dict)
    position: int = 0

    @property
    def complete(self) -> bool:
        return self.layout is not _UNSET_LAYOUT and self.generation is not _UNSET_GENERATION

    def shard_of(self, conversation_id: str) -> int:
        return partition_of(conversation_id, self.layout.shards)

    def apply(self, records: Iterable[Message]) -> None:
        for record in records:
            if record.value() is None:
                self.rebuild = None if record.key() == REBUILD_KEY else self.rebuild
                continue
            match setting := CODECS["control"].decode([record.value()], self.schemas.get)[0]:
                # These two only move forward, so the late write of a stalled command undoes nothing.
                case Layout() if setting.stage > self.layout.stage:
                    self.layout = setting
                case Generation() if setting.number >= self.generation.number:
                    self.generation = setting
                case Rebuild():
                    self.rebuild = setting
                case Erasure():
                    self.erasures[setting.conversation_id] = setting
                case WriterSchema():
                    self.schemas[setting.header] = setting.schema
                case Rejected():
                    raise TurnfoldError(
                        f"offset {record.offset()} of {record.topic()} cannot be read ({setting}); "
                        "upgrade turnfold if a newer one wrote it, and keep producers off this topic"
                    )


def key_of(setting: Setting) -> bytes:
    kind = str(setting.__struct_config__.tag)
    if isinstance(setting, Layout):
        return encode_key((kind, *setting.stage))
    if isinstance(setting, Generation):
        return encode_key((kind, setting.number))
    if isinstance(setting, Erasure):
        return encode_key((kind, setting.conversation_id))
    if isinstance(setting, WriterSchema):
        return encode_key((kind, setting.header.hex()))
    return encode_key((kind,))


def read_control(cluster: Cluster, required: bool = True) -> Control:
    """Every setting that was committed before the call."""
    topic, control = cluster.topic("control"), Control()
    ends = cluster.ends(topic)
    with Reader(cluster, topic, {0: 0}) as reader:
        for _, records in reader.until(ends):
            control.apply(records)
    control.position = ends[0]
    if required and not control.complete:
        raise TurnfoldError(
            f"{topic} holds no layout; run `turnfold topics create --prefix {cluster.prefix}`"
        )
    return control


def write_control(cluster: Cluster, *settings: Setting, end_rebuild: bool = False) -> int:
    """Returns once Kafka has them, with the position at which a reader has seen them all."""
    records: list[tuple[bytes, bytes | None]] = list(
        zip(map(key_of, settings), CODECS["control"].encode(settings), strict=True)
    )
    if end_rebuild:
        records.append((REBUILD_KEY, None))
    reports: list[tuple[KafkaError | None, Message]] = []
    # One writer with no transaction: a dead one must not hold back every worker's view of the orders.
    producer = cluster.producer(required={"message.timeout.ms": 3000 * REQUEST_TIMEOUT_S, "linger.ms": 1})
    producer.list_topics(cluster.topic("control"), REQUEST_TIMEOUT_S)
    for key, value in records:
        producer.produce(
            cluster.topic("control"), value, key, 0, on_delivery=lambda *report: reports.append(report)
        )
    flush(producer)
    for error, _ in reports:
        if error:
            raise KafkaException(error)
    return cluster.ends(cluster.topic("control"), [0])[0]
