"""Sends chosen dead letters through admission again."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b

from turnfold.schemas.codec import CODECS
from turnfold.schemas.events import Event
from turnfold.schemas.outputs import DeadLetter
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import validate
from turnfold.streams.client.producer import Producer
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.operations.status import wait_until_drained
from turnfold.streams.operations.waiting import Watcher, persist

EXAMPLES_MAX = 20


@dataclass(frozen=True)
class Choice:
    """Which letters. An empty field chooses all. Times are of the first append, in epoch milliseconds."""

    conversation_ids: Collection[str] = ()
    codes: Collection[str] = ()
    since: int | None = None
    until: int | None = None

    def includes(self, letter: DeadLetter) -> bool:
        return (
            (not self.conversation_ids or letter.conversation_id in self.conversation_ids)
            and (not self.codes or letter.code in self.codes)
            and (self.since is None or letter.appended_at >= self.since)
            and (self.until is None or letter.appended_at < self.until)
        )


@dataclass
class Refusals:
    """Counts by cause, and the first few letters with their reasons."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)

    def note(self, cause: str, letter: DeadLetter, reason: str) -> None:
        self.counts[cause] += 1
        if len(self.examples) < EXAMPLES_MAX:
            self.examples.append(f"partition {letter.partition} offset {letter.offset}: {reason}")


class Redrive:
    """Making one reads the letters that are there now, and tells what `run` would send.

    A letter that is sure to be rejected again is not sent, and copies of one are sent once,
    so that redriving again and again does not multiply them.
    """

    def __init__(self, cluster: Cluster, choice: Choice, watcher: Watcher | None = None) -> None:
        self._cluster, self._choice, self._watcher = cluster, choice, watcher or Watcher()
        self._control, self._topic = read_control(cluster), cluster.topic("dead-letters")
        self._schemas = Schemas(cluster, self._control)
        self._ends = cluster.ends(self._topic)
        self._sent: set[bytes] = set()
        self.hopeless = Refusals()
        self.codes = Counter[str](letter.code for letter in self._chosen(self.hopeless))
        """How many letters would be sent, by the code that they were rejected with."""

    def run(self) -> Refusals:
        """Returns when the workers have dealt with all of them, with those that were rejected again."""
        cluster, watcher = self._cluster, self._watcher
        persist(self._send, watcher)
        watcher.step(f"sent: {len(self._sent):,}")
        persist(lambda: wait_until_drained(cluster, watcher=watcher), watcher)
        return persist(self._returned, watcher)

    def _letters(self, starts: dict[int, int], ends: dict[int, int]) -> Iterator[list[DeadLetter]]:
        with Reader(self._cluster, self._topic, starts) as reader:
            for _, records in reader.until(ends):
                left = sum(ends.values()) - sum(reader.positions.values())
                self._watcher.waiting(f"{self._topic} to be read, {left:,} records left")
                letters = CODECS["dead-letters"].decode([r.value() for r in records], self._schemas)
                yield [letter for letter in letters if isinstance(letter, DeadLetter)]

    def _chosen(self, hopeless: Refusals) -> Iterator[DeadLetter]:
        seen: set[bytes] = set()
        for letters in self._letters(dict.fromkeys(self._ends, 0), self._ends):
            chosen = list(filter(self._choice.includes, letters))
            events = CODECS["events"].decode([letter.value for letter in chosen], self._schemas)
            for letter, event in zip(chosen, events, strict=True):
                erased = getattr(event, "conversation_id", letter.conversation_id) in self._control.erasures
                if erased or (digest := _digest(letter)) in seen:
                    continue
                seen.add(digest)
                try:
                    self._check(letter, event)
                except Rejected as rejection:
                    hopeless.note(rejection.code, letter, rejection.reason)
                else:
                    yield letter

    def _check(self, letter: DeadLetter, event: Event | Rejected) -> None:
        if letter.truncated:
            raise Rejected("too_large", f"the letter is truncated; the whole record is in {letter.whole_at}")
        if letter.code == "id_reused":
            raise Rejected(letter.code, letter.reason)
        if isinstance(event, Rejected):
            raise event
        validate(event, self._control.generation.authorities)

    def _send(self) -> None:
        with Producer(self._cluster.settings) as producer:
            for letter in self._chosen(Refusals()):
                self._sent.add(_digest(letter))
                producer.redrive(letter)

    def _returned(self) -> Refusals:
        returned = Refusals()
        for letters in self._letters(self._ends, self._cluster.ends(self._topic)):
            for letter in letters:
                if _digest(letter) in self._sent:
                    returned.note(letter.code, letter, letter.reason)
        return returned


def _digest(letter: DeadLetter) -> bytes:
    return blake2b(letter.value or b"", digest_size=16).digest()
