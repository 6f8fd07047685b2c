"""Turns what the rules emitted into the keys, values and partitions of the output topics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any

from turnfold.schemas.codec import CODECS
from turnfold.schemas.keys import Key, encode_key
from turnfold.schemas.outputs import Summary
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.headers import Headers
from turnfold.streams.kafka.schemas import Schemas
from turnfold.tables.changes import Changes

conversation_id_of = attrgetter("conversation_id")
_subject_key = attrgetter("conversation_id", "subject.type", "subject.id")
_message_key = attrgetter("conversation_id", "message_id")


@dataclass(slots=True)
class Outgoing:
    """Records for one topic, as columns."""

    topic: str
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    partitions: Sequence[int]
    headers: Sequence[Headers] | None = None
    tracked: bool = False
    """The commit reports the offset after its last record in each partition."""


def encode_outputs(
    cluster: Cluster,
    schemas: Schemas,
    generation: int,
    changes: Changes,
    summaries: list[Summary],
    partition_for: Callable[[str], int],
) -> Iterator[Outgoing]:
    """The six folded topics of one generation. `partition_for` takes a conversation's id."""

    def outgoing(name: str, keys: list[Key], records: list[Any]) -> Outgoing:
        present = [record for record in records if record is not None]
        values: Sequence[bytes | None] = CODECS[name].encode(present, schemas.header(name, generation))
        if len(present) < len(records):
            encoded = iter(values)
            values = [None if record is None else next(encoded) for record in records]
        conversation_ids = list(map(itemgetter(0), keys))
        return Outgoing(
            cluster.topic(name, generation),
            values,
            list(map(str.encode, conversation_ids) if name == "conversations" else map(encode_key, keys)),
            list(map(partition_for, conversation_ids)),
        )

    every_record: Mapping[str, tuple[list[Any], Callable[[Any], Key]]] = {
        "state": (changes.state, _subject_key),
        "conflicts": (changes.conflicts, _subject_key),
        "provenance": (changes.provenance, _message_key),
        "conversations": (summaries, attrgetter("conversation_id", "seq")),
    }
    for name, (records, key_of) in every_record.items():
        if records:
            yield outgoing(name, list(map(key_of, records)), records)
    last_values: Mapping[str, Mapping[Any, Any]] = {"transcript": changes.transcript, "turns": changes.turns}
    for name, by_key in last_values.items():
        if by_key:
            yield outgoing(name, list(by_key), list(by_key.values()))
