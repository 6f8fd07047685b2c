"""One poll's records on their way through the agents. They are kept as columns, which C can walk."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain, compress, count, repeat
from operator import itemgetter
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from turnfold.schemas.codec import EVENTS, Writers
from turnfold.streams.engine.transaction import Folded, Transaction
from turnfold.streams.kafka.headers import read_past
from turnfold.tables.changes import Changes

Groups = dict[str | None, list[int]]
"""The places in a batch of each conversation's records. None stands for the undecodable ones."""


class Batch:
    def __init__(self, transaction: Transaction, by_partition: dict[int, list[Message]]) -> None:
        self.transaction = transaction
        self._by_partition = by_partition
        self.records: list[Any] = list(chain.from_iterable(by_partition.values()))
        self.values: list[Any] = list(map(Message.value, self.records))
        self.events: list[Any] = []
        """An event or a Rejected for each record."""

        # When and where each event first entered `events`.
        self.times = _append_times(self.records)
        self.partitions = [
            *chain.from_iterable(repeat(number, len(run)) for number, run in by_partition.items())
        ]
        self.offsets: list[Any] = list(map(Message.offset, self.records))
        for at in _with_headers(self.records):
            past = read_past(
                self.records[at].headers(), self.times[at], self.partitions[at], self.offsets[at]
            )
            self.times[at], self.partitions[at], self.offsets[at] = past

        self.admitted: list[int] = []
        """The places of the events that were admitted, conversation by conversation."""
        self.grown: list[tuple[Folded, int]] = []
        """Those conversations, each with its number of new events."""
        self.changes = Changes()
        self.deferred: dict[int, tuple[int, str | None]] = {}
        """Partitions to read again from an offset, after waking the long conversation that is named."""
        self.spoiled: set[str] = set()
        """Conversations on which an agent raised, so that the transaction may hold half of an event."""

    def decode(self, writers: Writers) -> Iterator[tuple[int, Groups]]:
        """Each partition's records by conversation. Folding one at a time spares the CPU's cache."""
        self.events = EVENTS.decode(self.values, writers)
        deque(map(setattr, self.events, repeat("admitted_at"), self.times), maxlen=0)
        names = list(map(getattr, self.events, repeat("conversation_id"), repeat(None)))
        start = 0
        for partition, run in self._by_partition.items():
            groups: Groups = defaultdict(list)
            lists = map(groups.__getitem__, names[start : start + len(run)])
            deque(map(list.append, lists, count(start)), maxlen=0)
            yield partition, groups
            start += len(run)

    def of_admitted(self, column: list[Any]) -> list[Any]:
        if len(self.admitted) < 2:
            return [column[at] for at in self.admitted]
        return list(itemgetter(*self.admitted)(column))


def _with_headers(records: list[Any]) -> list[int]:
    """Their places. A record with a header whose name is not UTF-8 loses all of its headers."""
    found: list[int] = []
    places, headers = count(), map(Message.headers, records)
    while True:
        try:
            found.extend(compress(places, headers))
            return found
        except (SystemError, UnicodeDecodeError):
            # The client has kept a half-built list, which would crash the process if it were read.
            following = next(places)
            records[following - 1].set_headers([])
            places = count(following)


def _append_times(records: list[Any]) -> list[int]:
    times = list(map(itemgetter(1), map(Message.timestamp, records)))
    if not records or records[0].timestamp()[0] == records[-1].timestamp()[0] == TIMESTAMP_LOG_APPEND_TIME:
        return times
    # The topic is misconfigured, and these are producers' clocks, which must not pin a state.
    return list(map(min, times, repeat(time.time_ns() // 1_000_000)))
