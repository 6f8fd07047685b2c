"""The worker's one loop: poll, fold, commit, store. It folds the next batch while the last one commits."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial

from confluent_kafka import KafkaException

from turnfold.streams.engine.admission import Admission
from turnfold.streams.engine.app import App
from turnfold.streams.engine.arrived import Arrived
from turnfold.streams.engine.batch import Batch
from turnfold.streams.engine.cache import Cache
from turnfold.streams.engine.committed import count_committed, store_committed
from turnfold.streams.engine.committer import Committer
from turnfold.streams.engine.intake import Intake
from turnfold.streams.engine.orders import Orders
from turnfold.streams.engine.partitions import Partitions
from turnfold.streams.engine.threads import in_thread
from turnfold.streams.engine.transaction import Transaction
from turnfold.streams.engine.workspace import Workspace
from turnfold.streams.kafka.cluster import is_passing
from turnfold.streams.kafka.routing import owner_of
from turnfold.streams.kafka.transactions import Positions

COMMIT_INTERVAL_S = 0.1
BACKLOG_RECORDS = 256
"""A poll that brings fewer has caught up, and is committed at once."""
IDLE_WAIT_S, RECOVERY_WAIT_S = 0.05, 0.015
WRITE_AFTER_S = 2
TRUSTED_FOR_S = 3
"""Half a session. After a longer pause, the worker may have been replaced without knowing it."""

logger = logging.getLogger("turnfold.worker")


class PollLoop:
    """`run` returns after `finish`, and raises what the worker cannot get past."""

    def __init__(
        self, app: App, workspace: Workspace, cache: Cache, orders: Orders, committer: Committer
    ) -> None:
        self._app, self._workspace, self._cache = app, workspace, cache
        self.orders, self._committer = orders, committer
        self.intake = Intake(workspace.cluster, workspace.budget)
        self.partitions = Partitions(workspace, self.intake)
        self.listeners: list[Callable[[Mapping[str, int]], None]] = []
        self.turned_at = self._doubted_at = self._confirmed_at = time.monotonic()
        self._open = Transaction()
        self._committing: tuple[Transaction, asyncio.Task[Positions], float] | None = None
        self._failures = 0
        self._finishing = False
        app.workspace, app.admission = workspace, Admission(workspace, cache)

    @property
    def trusted(self) -> bool:
        """What is open here is, as far as anyone can know, owned by nobody else."""
        return self._confirmed_at >= self._doubted_at and time.monotonic() - self.turned_at < TRUSTED_FOR_S

    def finish(self) -> None:
        self._finishing = True

    async def run(self) -> None:
        while not self._app.subscribed:
            await asyncio.sleep(0)
        self._app.check_agents()
        while not self._finishing or self._open or self._committing:
            try:
                await self._turn()
            except Exception as error:
                if not is_passing(error):
                    raise
                await self._rewind(error)

    async def _turn(self) -> None:
        if self._committing and self._committing[1].done():
            await self._finish_commit()
        if not self._open and not self._finishing:
            await self._between_transactions()
        transaction = self._open
        # One poll can bring a whole batch, so a transaction that holds half of one takes no more.
        full = 2 * transaction.input_bytes >= self._workspace.budget.batch
        full = full or self._app.admission.opener.is_weary(transaction)
        polled = 0 if full or self._finishing else await self._poll()
        due = polled < BACKLOG_RECORDS or time.monotonic() - transaction.opened_at >= COMMIT_INTERVAL_S
        if self._committing is None:
            if self._open and due:
                await self._begin_commit()
        elif not polled:
            await asyncio.wait([self._committing[1]], timeout=IDLE_WAIT_S)
        self._write_behind()

    async def _between_transactions(self) -> None:
        """Ownership and orders change only here, where nothing is folded but not yet sealed."""
        now = time.monotonic()
        if now - self.turned_at >= TRUSTED_FOR_S:
            self._doubted_at = now
        if self.orders.pending():
            await self._finish_commit()
            await self.orders.carry_out(self._close_for_orders)
        if taken := self.orders.poll_group():
            self.partitions.close(taken)
            self.partitions.forget_lag(taken)
            self._app.admission.opener.forget_woken()
            self._cache.drop_where(
                lambda folded: owner_of(folded.shard, self._workspace.control.layout) in taken
            )
            await self._finish_commit()
        self.turned_at = now
        self._open.opened_at = time.monotonic()
        for recovered in self.partitions.advance(self.orders.assigned):
            self._open.outgoing += recovered.overdue
        acknowledgement = self.partitions.acknowledgement()
        for number, partition in self.partitions.open.items():
            if partition.acknowledged != acknowledgement or not (self.trusted or self._committing):
                self._open.offsets[number] = partition.next_offset

    def _close_for_orders(self, stale: Callable[..., bool]) -> None:
        self.partitions.close_all()
        self._cache.drop_where(stale)
        self._app.admission.follow_orders()

    async def _poll(self) -> int:
        """Step 1: agents fold what has arrived, into memory only."""
        arrived = self.intake.take()
        if not (arrived.next_offsets or self._open or self._committing):
            recovering = len(self.partitions.open) < len(self.orders.assigned) or not self.orders.joined
            wait_s = RECOVERY_WAIT_S if recovering and not self.orders.standing_by else IDLE_WAIT_S
            arrived = await in_thread(partial(self.intake.take, wait_s))
        alone = not self._open.input_bytes
        batch = await self._fold(arrived) if arrived else Batch(self._open, arrived)
        refolded = alone and bool(batch.spoiled)
        while alone and batch.spoiled:
            batch = await self._fold_again(arrived)
        if batch.spoiled:
            await self._rewind(None)
            return 0
        offsets = arrived.next_offsets
        for number, (offset, long_conversation) in batch.deferred.items():
            offsets[number] = offset
            self.intake.stop(number)
            if long_conversation:
                self.partitions.open[number].waking = in_thread(
                    self._app.admission.opener.waking(long_conversation)
                )
        for number, offset in offsets.items():
            if offset > self.partitions.open[number].next_offset:
                self._open.offsets[number] = self.partitions.open[number].next_offset = offset
        if batch.deferred:  # So that the transaction ends, and the partition is fetched again.
            self._open.offsets |= {
                number: self.partitions.open[number].next_offset for number in batch.deferred
            }
        return 0 if refolded else len(arrived)  # What was refolded is committed at once.

    async def _fold_again(self, arrived: Arrived) -> Batch:
        """From memory: each new read could bring another event that fails, and nothing would ever commit."""
        await self._finish_commit()
        self._cache.drop(self._open.touched)
        self._open = Transaction(offsets=self._open.offsets, outgoing=self._open.outgoing)
        return await self._fold(arrived)

    async def _fold(self, arrived: Arrived) -> Batch:
        batch = Batch(self._open, arrived)
        self._open.input_bytes += arrived.size
        for number, first_appended_at in arrived.first_appended_at.items():
            appended_at = self._open.appended_at.setdefault(number, first_appended_at)
            self.partitions.waiting_since.setdefault(number, appended_at)
        await self._app.polled.pass_on(batch)
        return batch

    async def _begin_commit(self) -> None:
        """Steps 2 to 4: the records, the offsets with the group's metadata, and the commit."""
        transaction, acknowledgement = self._open, self.partitions.acknowledgement()
        for number in transaction.offsets:
            transaction.acknowledgements[number] = self.partitions.open[number].acknowledged = acknowledgement
        await self._app.closing.pass_on(transaction)
        began = time.monotonic()
        commit = asyncio.create_task(self._committer.commit(transaction, self.orders.group_metadata()))
        self._committing, self._open = (transaction, commit, began), Transaction(previous=transaction)
        await asyncio.sleep(0)

    async def _finish_commit(self) -> None:
        """Step 5: only now does the store, and so a query, learn of the batch."""
        if self._committing is None:
            return
        transaction, commit, began = self._committing
        positions = await commit
        self._committing = self._open.previous = None
        transaction.outgoing.clear()  # An agent's loop holds on to the transaction until the next.
        self._confirmed_at, self._failures = began, 0
        store_committed(self._workspace, self._cache, transaction, positions, self._open)
        count_committed(self._workspace.metrics, transaction, time.monotonic() - began)
        self._app.admission.forget_failures(transaction.dead_letters)
        for number, offset in transaction.offsets.items():
            if partition := self.partitions.open.get(number):
                partition.committed_offset = offset
            self.partitions.waiting_since.pop(number, None)
        self.partitions.waiting_since = self._open.appended_at | self.partitions.waiting_since
        for listener in self.listeners:
            listener(transaction.watermarks)

    async def _rewind(self, cause: Exception | None) -> None:
        """Forgets all that is not known to be committed. Recovery then asks Kafka what was."""
        try:
            await self._finish_commit()
        except Exception as error:
            if not is_passing(error):
                raise
            cause = error
        if self._committing:
            self._cache.drop(self._committing[0].touched)
        self._cache.drop(self._open.touched)
        self._committing, self._open = None, Transaction()
        self.partitions.close(set(self.partitions.open))
        self._workspace.metrics.aborts.inc()
        if cause:
            self._failures += 1
            ordinary = (
                self._failures == 1
                and isinstance(cause, KafkaException)
                and cause.args[0].txn_requires_abort()
            )
            logger.log(
                logging.INFO if ordinary else logging.WARNING,
                "reading a batch again",
                extra={"reason": str(cause)},
            )
            await asyncio.sleep(min(0.02 * (2 ** min(self._failures, 6) - 2), 1))

    def _write_behind(self) -> None:
        """What this turn added and one shard more, so that no write holds up a commit for long."""
        store = self._workspace.store
        store.write_excess()
        if not store.write_oldest(WRITE_AFTER_S):
            store.flush_if_due()
