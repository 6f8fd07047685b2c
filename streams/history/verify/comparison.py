"""Compares records that somebody has read from the topics with a replay of those from the log."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import groupby, islice
from typing import Any, NamedTuple

from confluent_kafka import Message

from turnfold.schemas.codec import CODECS, Writers
from turnfold.schemas.control import Layout
from turnfold.schemas.events import Event
from turnfold.schemas.keys import decode_key
from turnfold.schemas.log import NewerLogFormat, events_of
from turnfold.schemas.rejection import Rejected
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.sorting import Sorter
from turnfold.streams.history.verify.conversation import Cut, Found, first_difference
from turnfold.streams.history.verify.records import Difference, Seen
from turnfold.streams.kafka.cluster import FOLDED_TOPICS
from turnfold.tables.ranking import Ranking

TOPICS = ("log", *FOLDED_TOPICS)
HELD_BYTES_MAX = 40 * 1024 * 1024
"""For each topic."""
BATCH_RECORDS = 4000


class Finding(NamedTuple):
    """Of one conversation."""

    events: int
    records: int
    difference: Difference | None


def compare(
    records: Mapping[str, Iterable[Message]],
    ranking: Ranking,
    writers: Writers | None = None,
    cut: Cut | None = None,
    layout: Layout | None = None,
) -> list[Difference]:
    """Each conversation's first difference. `records` has the committed ones of `log`, `state` and so on."""
    with Comparison(ranking, writers, layout) as comparison:
        for topic in TOPICS:
            messages = iter(records[topic])
            while batch := list(islice(messages, BATCH_RECORDS)):
                comparison.add(topic, batch)
        return [found.difference for _, found in comparison.findings(cut or Cut()) if found.difference]


class Comparison(ExitStack):
    """Takes each partition's records in order. It holds one conversation's at a time; the rest go to disk."""

    def __init__(
        self, ranking: Ranking, writers: Writers | None = None, layout: Layout | None = None
    ) -> None:
        super().__init__()
        self._ranking, self._writers, self._layout = ranking, writers, layout
        kinds: dict[str, Any] = {"log": Event} | {name: CODECS[name].structs[0] for name in FOLDED_TOPICS}
        self._sorters: dict[str, Sorter[Seen[Any]]] = {
            name: self.enter_context(Sorter(Seen[kind], HELD_BYTES_MAX))  # type: ignore[valid-type]
            for name, kind in kinds.items()
        }

    def add(self, topic: str, messages: Sequence[Any]) -> None:
        values = [value for value in map(Message.value, messages) if value is not None]
        records, found = iter(self._decode(topic, values)), []
        for message in messages:
            record = None if message.value() is None else next(records)
            flaw = record.reason if type(record) is Rejected else None
            place = message.partition(), message.offset(), message.timestamp()[1]
            found.append(Seen(*place, message.key() or b"", None if flaw else record, flaw))
        self._sorters[topic].add([_conversation_of(topic, seen.key) for seen in found], found)

    def _decode(self, topic: str, values: list[bytes]) -> list[Any]:
        if topic != "log":
            return CODECS[topic].decode(values, self._writers)
        try:
            return events_of(values, self._writers)
        except NewerLogFormat as error:
            raise TurnfoldError(str(error)) from error
        except Rejected as rejected:
            if len(values) == 1:
                return [rejected]
            middle = len(values) // 2
            return self._decode(topic, values[:middle]) + self._decode(topic, values[middle:])

    def findings(self, cut: Cut) -> Iterator[tuple[str, Finding]]:
        """By conversation, in order."""
        listed = heapq.merge(*(sorter.conversation_ids() for sorter in self._sorters.values()))
        for conversation_id, _ in groupby(listed):
            if conversation_id not in cut.erased:
                found = {
                    topic: Found(topic, conversation_id, self._layout, sorter.batches(conversation_id))
                    for topic, sorter in self._sorters.items()
                }
                difference = first_difference(conversation_id, found, self._ranking, cut)
                events = found.pop("log").count
                yield conversation_id, Finding(events, sum(each.count for each in found.values()), difference)


def _conversation_of(topic: str, key: bytes) -> str:
    """Empty, which no conversation's id is, for a key that no worker wrote."""
    try:
        first = key.decode() if topic == "conversations" else decode_key(key)[0]
    except (ValueError, IndexError):
        return ""
    return first if isinstance(first, str) else ""
