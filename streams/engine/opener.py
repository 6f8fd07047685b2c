"""Finds the folded state of the conversations in a batch, waking those that are not in the cache."""

from collections.abc import Callable

from turnfold.schemas.validation import ID_BYTES_MAX
from turnfold.streams.engine.batch import Batch, Groups
from turnfold.streams.engine.cache import Cache, Waker
from turnfold.streams.engine.transaction import Folded, Transaction
from turnfold.streams.engine.workspace import Workspace
from turnfold.streams.kafka.routing import owner_of

INLINE_WAKE_ENTRIES_MAX = 30_000
"""A longer conversation is folded on a thread, while only its own partition waits."""
FOLDED_BYTES_PER_ENTRY = 250

Opened = dict[str | None, Folded | Exception]
"""A conversation's state, or what a rule raised while it was woken."""


class Opener:
    """Made anew whenever an order changes the layout or the rules."""

    def __init__(self, workspace: Workspace, cache: Cache) -> None:
        self._workspace, self._cache, self.waker = workspace, cache, Waker(workspace)
        layout = workspace.control.layout
        self._owners = [owner_of(shard, layout) for shard in range(layout.shards)]
        self._wake_entries_max = workspace.budget.cache // 2 // FOLDED_BYTES_PER_ENTRY
        self._woken: dict[str, Folded | Exception] = {}
        """Long conversations that a thread has folded, or failed to."""

    def is_weary(self, transaction: Transaction) -> bool:
        """The transaction has woken as much as one may, since none of it can be evicted before the commit."""
        return transaction.woken_entries > self._wake_entries_max

    def waking(self, conversation_id: str) -> Callable[[], None]:
        """The blocking work of folding a long conversation, for `open` to pick up."""
        folded = self.waker.blank(conversation_id)
        watermark = self._workspace.store.watermark(folded.shard, conversation_id)
        self._workspace.metrics.cache_misses.inc()
        return lambda: self._woken.update({conversation_id: folded} | self.waker.wake([(folded, watermark)]))

    def forget_woken(self) -> None:
        """When partitions go: nothing would ever pick up what was woken for them."""
        self._woken.clear()

    def open(self, batch: Batch, partition: int, groups: Groups) -> Opened:
        """The conversations that this partition admits. Cuts `groups` short where waking takes too long."""
        cache, touched, owners = self._cache, batch.transaction.touched, self._owners
        opened: Opened = {}
        sleepers: list[tuple[Folded, int]] = []
        # In the order of arrival, so that all before a cut has been opened.
        for conversation_id in sorted(filter(None, groups), key=lambda name: min(groups[name])):
            if folded := cache.get(conversation_id):
                if owners[folded.shard] == partition:
                    batch.transaction.fates["cache_hit"] += conversation_id not in touched
                    cache.move_to_end(conversation_id)
                    opened[conversation_id] = touched[conversation_id] = folded
            elif self._is_admitted_at(partition, conversation_id):
                found = self._woken.pop(conversation_id, None) or self.waker.blank(conversation_id)
                if isinstance(found, Folded):
                    first = min(groups[conversation_id])
                    if not self._plan_wake(batch, partition, first, found, sleepers):
                        _cut(groups, first)
                        break
                    cache[conversation_id] = touched[conversation_id] = found
                    if found.sealed:
                        cache.missed([found])
                opened[conversation_id] = found
        if sleepers:
            self._workspace.metrics.cache_misses.inc(len(sleepers))
            failures = self.waker.wake(sleepers)
            cache.drop(failures)
            cache.missed(folded for folded, _ in sleepers)
            for conversation_id, error in failures.items():
                del touched[conversation_id]
                opened[conversation_id] = error
        return opened

    def _is_admitted_at(self, partition: int, conversation_id: str) -> bool:
        control = self._workspace.control
        if len(conversation_id) > ID_BYTES_MAX or conversation_id in control.erasures:
            return False
        return self._owners[control.shard_of(conversation_id)] == partition

    def _plan_wake(
        self, batch: Batch, partition: int, first: int, folded: Folded, sleepers: list[tuple[Folded, int]]
    ) -> bool:
        """False if the partition is deferred instead, from the conversation's first record on."""
        conversation_id = folded.conversation.conversation_id
        watermark = self._workspace.store.watermark(folded.shard, conversation_id)
        if unfolded := watermark - folded.sealed:
            long = unfolded > INLINE_WAKE_ENTRIES_MAX
            if long or self.is_weary(batch.transaction):
                _, offset, _ = batch.arrived.as_read(first)
                batch.deferred[partition] = offset, conversation_id if long else None
                return False
            batch.transaction.woken_entries += unfolded
            sleepers.append((folded, watermark))
        return True


def _cut(groups: Groups, end: int) -> None:
    for name, group in groups.items():
        groups[name] = {at: event for at, event in group.items() if at < end}
