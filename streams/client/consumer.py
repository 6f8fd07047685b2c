"""Reads the committed records of any topic, as typed records."""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from operator import length_hint
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from confluent_kafka import KafkaException, Message

from turnfold.schemas import outputs
from turnfold.schemas.codec import CODECS
from turnfold.schemas.events import Event
from turnfold.schemas.validation import quoted
from turnfold.streams.client.decoder import Decoder, Tombstone, Unreadable
from turnfold.streams.client.membership import Member
from turnfold.streams.configuration import load_settings
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import FOLDED_TOPICS, Cluster, Unavailable
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.topics import is_a_teams
from turnfold.streams.settings import Settings

CONTROL_FRESH_S = 2

T = TypeVar("T")


class Topic(str, Generic[T]):
    """A topic's name without its prefix. It tells a type checker what the topic holds."""


EVENTS = Topic[Event | Unreadable]("events")
LOG = Topic[Event | Tombstone]("log")
STATE = Topic[outputs.StateChange | Tombstone]("state")
CONFLICTS = Topic[outputs.Conflict | Tombstone]("conflicts")
PROVENANCE = Topic[outputs.Provenance | Tombstone]("provenance")
TRANSCRIPT = Topic[outputs.TranscriptRecord | Tombstone]("transcript")
TURNS = Topic[outputs.Turn | Tombstone]("turns")
CONVERSATIONS = Topic[outputs.Summary | Tombstone]("conversations")
DEAD_LETTERS = Topic[outputs.DeadLetter]("dead-letters")


class GenerationChanged(TurnfoldError):
    """A rebuild has replaced the topic. Drop what was built from it, and read the new one from its start."""


class Consumer(Generic[T]):
    """Iterate over it in a `with` block, on one thread. Each conversation's records come in order.

    It reads from the topic's start to its present end, or with `follow` for ever. With a `group` it shares
    the partitions and resumes where the group left off. Delivery is then at least once: a record counts as
    handled when the next batch is asked for, at `commit`, or when the block ends without an error.
    """

    def __init__(
        self,
        topic: Topic[T] | str,
        settings: Settings | None = None,
        *,
        group: str | None = None,
        follow: bool = False,
        conversation: str | None = None,
        generation: int | None = None,
    ) -> None:
        self._cluster = Cluster(settings or load_settings())
        name = topic.removeprefix(f"{self._cluster.prefix}.")
        _check(name, group, conversation, self._cluster.prefix)
        self._control, self._control_read_at = read_control(self._cluster), time.monotonic()
        self.generation = self._control.generation.number if generation is None else generation
        self.topic = self._cluster.topic(name, self.generation)
        self._watches_generation = follow and generation is None and name in FOLDED_TOPICS
        self._decoder = Decoder(name, self._cluster, self._control, conversation)

        count = self._cluster.partitions(self.topic)
        # A producer with another partitioner may have put a conversation's events anywhere.
        anywhere = conversation is None or group is not None or name == "events"
        partitions = range(count) if anywhere else [partition_of(conversation or "", count)]
        ends = None if follow else self._cluster.ends(self.topic, partitions)
        self._member = Member(self._cluster, self.topic, group) if group else None
        self._runs = self._read(dict.fromkeys(partitions, 0), ends)
        self._undecoded: tuple[int, list[Message]] | None = None
        self._messages: list[Any] = []
        self.fetched: Iterator[T] = iter(())
        """The records of the last `fetch` that have not been taken yet."""

    def __iter__(self) -> Iterator[T]:
        yield from self.fetched
        while self.fetch():
            yield from self.fetched

    def batches(self) -> Iterator[list[T]]:
        """The same records in lists, as they arrive. None is empty."""
        while length_hint(self.fetched) or self.fetch():
            if batch := list(self.fetched):
                yield batch

    def fetch(self) -> bool:
        """Replaces `fetched`, with nothing if nothing comes within a moment. False at the end."""
        if time.monotonic() - self._control_read_at > CONTROL_FRESH_S:
            self._follow_control()
        # A run is kept until it is decoded, so that a call after a registry's outage skips nothing.
        run = self._undecoded = self._undecoded or next(self._runs, None)
        self._messages, records = self._decoder.decode(run[1] if run else [])
        self._undecoded, self.fetched = None, iter(records)
        return run is not None

    def commit(self) -> None:
        """Has the group remember every record taken so far, and waits for that."""
        if self._member:
            if taken := len(self._messages) - length_hint(self.fetched):
                last = self._messages[taken - 1]
                self._member.done(last.partition(), last.offset() + 1)
            self._member.commit()

    def close(self, commit: bool = True) -> None:
        """Without `commit`, the group reads the last batch again."""
        try:
            if commit:
                self.commit()
        finally:
            self._runs.close()
            member, self._member = self._member, None
            if member:
                member.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close(commit=error is None)

    def _read(
        self, starts: dict[int, int], ends: dict[int, int] | None
    ) -> Generator[tuple[int, list[Message]], None, None]:
        if self._member:
            yield from self._member.runs(ends)
            return
        with Reader(self._cluster, self.topic, starts) as reader:
            if ends is not None:
                yield from reader.until(ends)
            while ends is None:
                yield 0, []
                yield from reader.poll(0.1)

    def _follow_control(self) -> None:
        control = self._control
        with suppress(Unavailable, KafkaException):
            if self._cluster.ends(self._cluster.topic("control"), [0])[0] != control.position:
                vars(control).update(vars(read_control(self._cluster)))
        self._control_read_at = time.monotonic()
        if self._watches_generation and control.generation.number != self.generation:
            raise GenerationChanged(
                f"a rebuild replaced {self.topic} with generation {control.generation.number}; "
                "read again from the start"
            )


def _check(name: str, group: str | None, conversation: str | None, prefix: str) -> None:
    if name not in CODECS and not is_a_teams(name):
        raise TurnfoldError(
            f"unknown topic {quoted(name)}; expected one of {', '.join(CODECS)}, app.NAME, table.NAME"
        )
    if name == "control" and conversation is not None:
        raise TurnfoldError("control is not kept by conversation; read it whole")
    if group == prefix:
        raise TurnfoldError(f"the group {quoted(prefix)} is the workers' own; choose another name")
