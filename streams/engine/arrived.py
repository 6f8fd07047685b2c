"""One poll's records, as columns that C can walk."""

import struct
import time
from array import array
from collections import defaultdict, deque
from itertools import compress, count
from operator import itemgetter
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from turnfold.streams.kafka.headers import Headers, read_past


class Arrived:
    """A record is known by its place, which is the same in every column. No Message is kept."""

    def __init__(self) -> None:
        self.keys: list[bytes | None] = []
        self.values: list[Any] = []
        self.size = 0
        """The values' bytes."""
        self.may_name_registry = False
        """Some value may have a Confluent header."""
        # When and where each event first entered `events`.
        self.times, self.partitions, self.offsets = array("q"), array("q"), array("q")
        self._with_headers: dict[int, tuple[int, int, Headers]] = {}

        # By partition.
        self.by_key: dict[int, defaultdict[bytes | None, list[int]]] = {}
        """The places of each key's records."""
        self.first_appended_at: dict[int, int] = {}
        self.next_offsets: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.values)

    def add(self, partition: int, records: list[Any], next_offset: int) -> None:
        self.next_offsets[partition] = next_offset
        if not records:
            return
        start, keys, values = len(self), list(map(Message.key, records)), list(map(Message.value, records))
        places = self.by_key.setdefault(partition, defaultdict(list))
        deque(map(list.append, map(places.__getitem__, keys), count(start)), maxlen=0)
        self.first_appended_at.setdefault(partition, records[0].timestamp()[1])
        self.keys += keys
        self.values += values
        self.size += sum(map(len, records))
        self.may_name_registry |= not all(map(itemgetter(0), filter(None, values)))
        pack = struct.Struct(f"{len(records)}q").pack
        self.times.frombytes(pack(*_append_times(records)))
        self.partitions += array("q", [partition]) * len(records)
        self.offsets.frombytes(pack(*map(Message.offset, records)))
        for index in _with_headers(records):
            at, headers = start + index, records[index].headers()
            self._with_headers[at] = partition, self.offsets[at], headers
            past = read_past(headers, self.times[at], partition, self.offsets[at])
            self.times[at], self.partitions[at], self.offsets[at] = past

    def as_read(self, at: int) -> tuple[int, int, Headers]:
        """A record's own partition, offset and headers."""
        return self._with_headers.get(at) or (self.partitions[at], self.offsets[at], [])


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


def _append_times(records: list[Any]) -> "map[int]":
    times = map(itemgetter(1), map(Message.timestamp, records))
    if records[0].timestamp()[0] == records[-1].timestamp()[0] == TIMESTAMP_LOG_APPEND_TIME:
        return times
    # The topic is misconfigured, and these are producers' clocks, which must not pin a state.
    return map(min, times, [time.time_ns() // 1_000_000] * len(records))
