"""Decides each input record's fate: admitted and folded, dropped, forwarded, or a dead letter."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, compress, count, repeat
from operator import itemgetter
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from turnfold.schemas.codec import CODECS
from turnfold.schemas.events import Event
from turnfold.schemas.framing import header_of, reframe
from turnfold.schemas.outputs import DeadLetter, Header
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import ID_BYTES_MAX, validate
from turnfold.streams.engine.cache import NOT_A_RULE_FAILURE, Cache, Waker
from turnfold.streams.engine.transaction import Folded, Forward, Transaction
from turnfold.streams.engine.workspace import Workspace
from turnfold.streams.kafka.headers import past_headers, read_past
from turnfold.streams.kafka.routing import destination_of, shards_of
from turnfold.tables.conversation import Conversation

INLINE_WAKE_ENTRIES_MAX = 30_000
"""A longer conversation is folded on a thread, while only its own partition waits."""
FOLDED_BYTES_PER_ENTRY = 250

logger = logging.getLogger("turnfold.admission")


@dataclass
class Batch:
    """One poll's records, by partition, on their way through the agents."""

    transaction: Transaction
    records: dict[int, list[Message]]
    deferred: dict[int, tuple[int, str | None]] = field(default_factory=dict)
    """Partitions to read again from an offset, after waking the long conversation that is named."""
    spoiled: set[str] = field(default_factory=set)
    """Conversations on which an agent raised, so that the transaction may hold half of an event."""


@dataclass
class _Run:
    """One partition's records as columns. Each names where and when the event first entered `events`."""

    partition: int
    records: list[Any]
    values: list[Any]
    events: list[Any]
    times: list[int]
    partitions: list[int]
    offsets: list[int]


def _columns(partition: int, records: list[Any], values: list[Any], events: list[Any]) -> _Run:
    stamps = list(map(Message.timestamp, records))
    times = list(map(itemgetter(1), stamps))
    if not stamps[0][0] == stamps[-1][0] == TIMESTAMP_LOG_APPEND_TIME:
        # The topic is misconfigured, and these are producers' clocks, which must not pin a state.
        times = list(map(min, times, repeat(time.time_ns() // 1_000_000)))
    partitions, offsets = [partition] * len(records), [*map(Message.offset, records)]
    run = _Run(partition, records, values, events, times, partitions, offsets)  # type: ignore[arg-type]
    for index in compress(count(), map(Message.headers, records)):
        past = read_past(records[index].headers(), times[index], partition, run.offsets[index])
        times[index], partitions[index], run.offsets[index] = past
    return run


class Admission:
    def __init__(self, workspace: Workspace, cache: Cache) -> None:
        self._workspace, self._cache, self._control = workspace, cache, workspace.control
        self._wake_entries_max = workspace.budget.cache // 2 // FOLDED_BYTES_PER_ENTRY
        self._failed: dict[tuple[str | None, str | None], Rejected] = {}
        """Events on which an agent raised. When they are read again, they become dead letters."""
        self.follow_orders()

    def follow_orders(self) -> None:
        self._waker = Waker(self._workspace)
        self._authorities = dict.fromkeys(self._control.generation.authorities)
        self._shards: dict[int, frozenset[int]] = {}
        self._woken: dict[str, Folded | Exception] = {}
        """Long conversations that a thread has folded, or failed to."""

    def is_weary(self, transaction: Transaction) -> bool:
        """The transaction has woken as much as one may, since none of it can be evicted before the commit."""
        return transaction.woken_entries > self._wake_entries_max

    def waking(self, conversation_id: str) -> Callable[[], None]:
        """The blocking work of folding a long conversation, for admission to pick up."""
        waker, woken, folded = self._waker, self._woken, self._waker.blank(conversation_id)
        watermark = self._workspace.store.watermark(folded.shard, conversation_id)
        self._workspace.metrics.cache_misses.inc()
        return lambda: woken.update({conversation_id: folded} | waker.wake([(folded, watermark)]))

    def forget_failures(self, committed: list[DeadLetter]) -> None:
        for letter in committed if self._failed else ():
            self._failed.pop((letter.conversation_id, letter.event_id), None)

    def admit(self, batch: Batch) -> None:
        values = list(map(Message.value, chain.from_iterable(batch.records.values())))
        batch.transaction.input_bytes += sum(map(len, filter(None, values)))
        events = CODECS["events"].decode(values, self._workspace.schemas)
        start = 0
        for partition, records in batch.records.items():
            end = start + len(records)
            self._admit_run(batch, _columns(partition, records, values[start:end], events[start:end]))
            start = end

    def blame(self, batch: Batch, conversation_id: str, event_id: str, error: Exception) -> None:
        """Spoils the batch, and keeps the event out when it is read again."""
        # What fails after it in the same conversation may only have tripped over its remains.
        if conversation_id not in batch.spoiled:
            batch.spoiled.add(conversation_id)
            self._failed[conversation_id, event_id] = _rule_failed(conversation_id, error)

    def _admit_run(self, batch: Batch, run: _Run) -> None:
        transaction = batch.transaction
        conversations = self._open(batch, run)
        changes, authorities, failed = transaction.changes, self._authorities, self._failed
        admitted = [False] * len(run.events)
        for index, event, admitted_at in zip(count(), run.events, run.times, strict=False):
            try:
                conversation = conversations[event.conversation_id]
            except (KeyError, AttributeError):
                self._turn_away(transaction, run, index, event)
                continue
            try:
                validate(event, authorities)
                if failed and (failure := failed.get((event.conversation_id, event.event_id))):
                    raise failure
                event.admitted_at = admitted_at
                if conversation.admit(event, changes):
                    admitted[index] = True
                else:
                    transaction.fates["duplicate"] += 1
            except Rejected as rejection:
                self._dead_letter(transaction, run, index, rejection)
            except NOT_A_RULE_FAILURE:
                raise
            except Exception as error:
                self.blame(batch, event.conversation_id, event.event_id, error)
                del conversations[event.conversation_id]
        transaction.events += compress(run.events, admitted)
        transaction.values += self._lasting(list(compress(run.values, admitted)))
        transaction.origin_partitions += compress(run.partitions, admitted)
        transaction.origin_offsets += compress(run.offsets, admitted)

    def _open(self, batch: Batch, run: _Run) -> dict[str, Conversation]:
        """The run's own conversations, folded. Cuts the run short where waking one would take too long."""
        transaction, cache, store = batch.transaction, self._cache, self._workspace.store
        if run.partition not in self._shards:
            self._shards[run.partition] = frozenset(shards_of(run.partition, self._control.layout))
        shards, erased = self._shards[run.partition], self._control.erasures
        named = list(map(getattr, run.events, repeat("conversation_id"), repeat(None)))
        opened: dict[str, Folded] = {}
        sleepers: list[tuple[Folded, int]] = []
        failures: dict[str, Exception] = {}
        for conversation_id in filter(None, dict.fromkeys(named)):
            if folded := cache.get(conversation_id):
                if folded.shard in shards:
                    cache.move_to_end(conversation_id)
                    opened[conversation_id] = folded
                continue
            if len(conversation_id) > ID_BYTES_MAX or conversation_id in erased:
                continue
            if (shard := self._control.shard_of(conversation_id)) not in shards:
                continue
            woken = self._woken.pop(conversation_id, None) or self._waker.blank(conversation_id)
            if isinstance(woken, Exception):
                failures[conversation_id] = woken
                continue
            if unfolded := (watermark := store.watermark(shard, conversation_id)) - woken.sealed:
                if unfolded > INLINE_WAKE_ENTRIES_MAX or self.is_weary(transaction):
                    cut = named.index(conversation_id)
                    long_one = conversation_id if unfolded > INLINE_WAKE_ENTRIES_MAX else None
                    batch.deferred[run.partition] = run.records[cut].offset(), long_one
                    del run.events[cut:], named[cut:]
                    break
                transaction.woken_entries += unfolded
                sleepers.append((woken, watermark))
            opened[conversation_id] = woken
        if sleepers:
            self._workspace.metrics.cache_misses.inc(len(sleepers))
            failures |= self._waker.wake(sleepers)
        for conversation_id, error in failures.items():
            opened.pop(conversation_id, None)
            rejection = _rule_failed(conversation_id, error)
            run.events[:] = [
                rejection if n == conversation_id else e for n, e in zip(named, run.events, strict=True)
            ]
        cache.update({key: folded for key, folded in opened.items() if key not in cache})
        transaction.touched.update(opened)
        transaction.fates["cache_hit"] += max(len(opened) - len(sleepers), 0)
        return {conversation_id: folded.conversation for conversation_id, folded in opened.items()}

    def _turn_away(self, transaction: Transaction, run: _Run, index: int, event: Event | Rejected) -> None:
        """For a record that is undecodable, or whose conversation is not to be admitted here."""
        if isinstance(event, Rejected):
            self._dead_letter(transaction, run, index, event)
        elif event.conversation_id in self._control.erasures:
            transaction.fates["erased"] += 1
        else:
            try:
                validate(event, None)
            except Rejected as rejection:
                self._dead_letter(transaction, run, index, rejection)
                return
            shard = self._control.shard_of(event.conversation_id)
            partition = destination_of(shard, run.partition, self._control.layout)
            headers = past_headers(run.times[index], (run.partitions[index], run.offsets[index]))
            transaction.forwards.append(
                Forward(event.conversation_id.encode(), run.values[index], partition, headers)
            )

    def _dead_letter(self, transaction: Transaction, run: _Run, index: int, rejection: Rejected) -> None:
        record, event = run.records[index], run.events[index]
        named = getattr(event, "conversation_id", None) or (record.key() or b"").decode(errors="replace")
        if named in self._control.erasures:
            transaction.fates["erased"] += 1
            return
        transaction.dead_letters.append(
            DeadLetter(
                conversation_id=named[:ID_BYTES_MAX] or None,
                event_id=getattr(event, "event_id", "")[:ID_BYTES_MAX] or None,
                reducer_version=self._waker.ranking.reducer_version,
                code=rejection.code,
                reason=rejection.reason,
                partition=run.partition,
                offset=record.offset(),
                appended_at=run.times[index],
                key=record.key(),
                value=run.values[index],
                headers=tuple(Header(*header) for header in record.headers() or ()),
            )
        )

    def _lasting(self, values: list[bytes]) -> list[bytes]:
        """The values under headers that need no registry."""
        if not values or min(map(itemgetter(0), values)):
            return values
        headers = list(map(header_of, values))
        lasting = {header: self._workspace.schemas.keep(header) for header in set(headers)}
        return list(map(reframe, values, map(lasting.__getitem__, headers)))


def _rule_failed(conversation_id: str, error: Exception) -> Rejected:
    logger.error("an agent raised", extra={"conversation_id": conversation_id}, exc_info=error)
    return Rejected(
        "rule_failed", f"an agent raised {type(error).__name__}; fix it, then run `turnfold redrive`"
    )
