"""Learns the fate of events that Kafka has acknowledged, from the logs of their conversations' owners."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct, json
from yarl import URL

from turnfold.schemas.events import Event, Long
from turnfold.schemas.log import decode_entries
from turnfold.schemas.validation import same_body
from turnfold.streams.client.http_answers import Receipt, Receipts, ReceiptStatus
from turnfold.streams.engine.view import WorkerView
from turnfold.streams.kafka.routing import owner_of
from turnfold.streams.web.calls import Call
from turnfold.streams.web.commits import Commits
from turnfold.streams.web.folds import Fold, Folds
from turnfold.streams.web.log import Log
from turnfold.streams.web.owners import NotHere, Owners
from turnfold.streams.web.problems import Problem
from turnfold.streams.web.threads import Threads
from turnfold.tables.conversation import Conversation

K = TypeVar("K", bound=Hashable)

RECEIPTS_PATH = "/v1/receipts"
ERASED = "the conversation was erased"
TAIL_BYTES = 16 * 1024 * 1024
TAIL_ENTRIES = 64
"""How many entries of other writers may follow an event before it takes a fold to find it."""


class Sent(Struct, eq=False):
    """An event, and where Kafka appended it to `events`."""

    event: Event
    partition: Long
    offset: Long

    def receipt(self, status: ReceiptStatus, seq: int | None = None, reason: str | None = None) -> Receipt:
        return Receipt(self.event.event_id, status, seq, reason)


Fates = dict[Sent, Receipt]


class Tracker:
    def __init__(
        self, view: WorkerView, log: Log, folds: Folds, owners: Owners, commits: Commits, threads: Threads
    ) -> None:
        self._view, self._log, self._folds = view, log, folds
        self._owners, self._commits, self._threads = owners, commits, threads

    async def receipts(self, call: Call[Any], sent: Sequence[Sent]) -> list[Receipt]:
        """By the call's deadline. What is not known by then is `unknown`."""
        fates: Fates = {}
        shards = _grouped(sent, self._view.control.shard_of)
        await asyncio.gather(*(self._of_shard(call, group, fates) for group in shards.values()))
        return [fates.get(each) or each.receipt("unknown") for each in sent]

    async def _of_shard(self, call: Call[Any], sent: list[Sent], fates: Fates) -> None:
        """A shard moves as a whole, so any of its conversations leads to the owner of all."""
        here, there = partial(self._watch, call, sent, fates), partial(self._ask_owner, call, sent, fates)
        try:
            await self._owners.ask(call, sent[0].event.conversation_id, here, there)
        except Problem as problem:
            if problem.status != 503:
                raise

    async def _ask_owner(self, call: Call[Any], sent: list[Sent], fates: Fates, address: str) -> None:
        pending = [each for each in sent if each not in fates]
        conversation_id = sent[0].event.conversation_id
        body = await self._threads.compute(partial(json.encode, pending))
        async with self._owners.request(call, conversation_id, address, URL(RECEIPTS_PATH), body) as answer:
            if answer.status == 200:
                receipts = json.decode(await answer.read(), type=Receipts).receipts
                fates |= {
                    each: got for each, got in zip(pending, receipts, strict=True) if got.status != "unknown"
                }
        if not all(each in fates for each in pending):
            raise NotHere  # If time is left, the owner has stopped.

    async def _watch(self, call: Call[Any], sent: list[Sent], fates: Fates) -> None:
        conversation_id = sent[0].event.conversation_id
        while True:
            out_of_time = not call.seconds_left
            # Read before the log is: then an event that was consumed and is not there never will be.
            consumed = {each: self._was_consumed(conversation_id, each) for each in sent if each not in fates}
            if due := [each for each, answer in consumed.items() if answer is not False or out_of_time]:
                found = await self._look_up(due)
                if not self._view.serves(conversation_id):
                    raise NotHere
                fates.update({each: self._not_admitted(each) for each in due if consumed[each]} | found)
            if out_of_time or all(each in fates for each in consumed):
                return
            await self._commits.next(None, call.seconds_left)
            self._threads.check()
            if not self._view.serves(conversation_id):
                raise NotHere

    def _was_consumed(self, conversation_id: str, sent: Sent) -> bool | None:
        """None where the offset does not tell, since the event is, or may be, forwarded."""
        control = self._view.control
        if control.layout.phase or sent.partition != owner_of(
            control.shard_of(conversation_id), control.layout
        ):
            return None
        return (self._view.committed_offset(sent.partition) or 0) > sent.offset

    def _not_admitted(self, sent: Sent) -> Receipt:
        erased = sent.event.conversation_id in self._view.control.erasures
        return sent.receipt(
            "rejected", reason=ERASED if erased else "it is in the dead letters, which say why"
        )

    async def _look_up(self, sent: list[Sent]) -> Fates:
        """The fates of those whose id is in the log."""
        fates = await self._threads.compute(partial(self._in_tails, sent))
        for conversation_id, group in _grouped((each for each in sent if each not in fates), str).items():
            try:
                if watermark := self._view.watermark(conversation_id):
                    fates |= await self._folds.read(conversation_id, watermark, partial(self._by_id, group))
                self._log.refuse_erased(conversation_id)
            except Problem as problem:
                if problem.status != 410:
                    raise
                fates |= {each: each.receipt("rejected", reason=ERASED) for each in group}
        return fates

    def _in_tails(self, sent: list[Sent]) -> Fates:
        """Most events were admitted just now, and are found with no fold."""
        fates: Fates = {}
        for conversation_id, group in _grouped(sent, str).items():
            after = max(self._view.watermark(conversation_id) - len(group) - TAIL_ENTRIES, 0)
            tail = decode_entries(self._view.entries(conversation_id, after, None, TAIL_BYTES))
            seqs = {(entry.origin_partition, entry.origin_offset): entry.seq for entry in tail}
            for each in group:
                if seq := seqs.get((each.partition, each.offset)):
                    fates[each] = each.receipt("admitted", seq)
        return fates

    def _by_id(self, sent: list[Sent], conversation: Conversation, _: Fold) -> Fates:
        seqs = {each: seq for each in sent if (seq := conversation.seq_of(each.event.event_id))}
        ascending = sorted(set(seqs.values()))
        values = list(self._log.pick_entries(conversation.conversation_id, ascending))
        entries = dict(zip(ascending, decode_entries(values), strict=True))
        firsts = dict(zip(ascending, self._log.events(values), strict=True))
        fates: Fates = {}
        for each, seq in seqs.items():
            if (entries[seq].origin_partition, entries[seq].origin_offset) == (each.partition, each.offset):
                fates[each] = each.receipt("admitted", seq)
            elif same_body(each.event, firsts[seq]):
                fates[each] = each.receipt("duplicate", seq)
            else:
                reason = f'id_reused: this "event_id" was admitted at seq {seq} with other content'
                fates[each] = each.receipt("rejected", reason=reason)
        return fates


def _grouped(sent: Iterable[Sent], key_of_conversation: Callable[[str], K]) -> dict[K, list[Sent]]:
    groups: defaultdict[K, list[Sent]] = defaultdict(list)
    for each in sent:
        groups[key_of_conversation(each.event.conversation_id)].append(each)
    return groups
