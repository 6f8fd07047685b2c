"""Conversations folded for queries. The worker's own run ahead of its commits, so these are kept apart."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from turnfold.streams.engine.view import WorkerView
from turnfold.streams.web.log import Log
from turnfold.streams.web.threads import Threads, unattended
from turnfold.tables.conversation import Conversation
from turnfold.tables.errors import UnknownId
from turnfold.tables.ranking import Ranking

T = TypeVar("T")

LARGE_ENTRIES = 5000
EVENT_OVERHEAD_BYTES = 300
FOLD_OVERHEAD_BYTES = 1000


@dataclass(slots=True)
class Fold:
    """Only the holder of `lock` may touch `conversation`."""

    conversation: Conversation | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    snapshot: tuple[int, bytes] = (-1, b"")
    """A watermark, and the snapshot at it as JSON."""
    event_bytes: int = 0
    size: int = 0


class Folds:
    """The least recently used go first. One that outgrows the budget stays until another is read."""

    def __init__(self, view: WorkerView, log: Log, threads: Threads, bytes_max: int) -> None:
        self._view, self._log, self._threads, self._bytes_max = view, log, threads, bytes_max
        # Time travel has a fold of its own, so that a slider does not unfold the present.
        self._folds: OrderedDict[tuple[str, bool], Fold] = OrderedDict()
        self.size = 0
        self._generation = view.control.generation
        self._ranking = Ranking(self._generation.authorities)
        self._erasures = len(view.control.erasures)
        view.on_commit(lambda _: self._follow_orders())

    def _follow_orders(self) -> None:
        control = self._view.control
        if control.generation is not self._generation:
            self._generation, self._ranking = control.generation, Ranking(control.generation.authorities)
            self._folds.clear()
            self.size = 0
        if len(control.erasures) != self._erasures:
            self._erasures = len(control.erasures)
            for key in [key for key in self._folds if key[0] in control.erasures]:
                self.size -= self._folds.pop(key).size

    def kept_snapshot(self, conversation_id: str, seq: int, past: bool) -> bytes | None:
        self._follow_orders()
        fold = self._folds.get((conversation_id, past))
        if fold is None or (kept := fold.snapshot)[0] != seq:
            return None
        self._folds.move_to_end((conversation_id, past))
        return kept[1]

    async def read(
        self,
        conversation_id: str,
        seq: int,
        job: Callable[[Conversation, Fold], T],
        *,
        past: bool = False,
        whole: bool = False,
    ) -> T:
        """Runs `job` on a thread, on the conversation at `seq` if that is `past`, else at `seq` or later.

        `whole` says that the job's cost follows the conversation's length.
        """
        self._follow_orders()
        key, ranking = (conversation_id, past), self._ranking
        fold = self._folds.get(key) or self._folds.setdefault(key, Fold())
        self._folds.move_to_end(key)
        await fold.lock.acquire()
        try:
            if fold.conversation is None or (past and fold.conversation.watermark > seq):
                fold.conversation = Conversation(
                    conversation_id, ranking, partial(self._log.pick, conversation_id)
                )
                fold.event_bytes = 0
            entries = seq if whole else seq - fold.conversation.watermark
            work = self._threads.compute(partial(self._run, fold, seq, job), large=entries > LARGE_ENTRIES)
        except BaseException:
            fold.lock.release()
            raise
        # The thread goes on when the client hangs up, so the lock follows the work and not the request.
        work.add_done_callback(lambda _: self._release(key, fold))
        return await asyncio.shield(unattended(work))

    def _run(self, fold: Fold, seq: int, job: Callable[[Conversation, Fold], T]) -> T:
        conversation = fold.conversation
        assert conversation is not None
        try:
            for values in self._log.slices(conversation.conversation_id, conversation.watermark, seq):
                for event in self._log.events(values):
                    conversation.admit(event)
                fold.event_bytes += sum(map(len, values)) + EVENT_OVERHEAD_BYTES * len(values)
                if fold.event_bytes > self._bytes_max // 16:
                    conversation.release(conversation.watermark)
                    fold.event_bytes = 0
            return job(conversation, fold)
        except UnknownId:
            raise
        except Exception:
            fold.conversation = None  # It may be half way through an event.
            raise

    def _release(self, key: tuple[str, bool], fold: Fold) -> None:
        if self._folds.get(key) is fold:
            folded = fold.conversation.size + fold.event_bytes if fold.conversation else 0
            size = FOLD_OVERHEAD_BYTES + folded + len(fold.snapshot[1])
            self.size += size - fold.size
            fold.size = size
            self._folds.move_to_end(key)
            while self.size > self._bytes_max and len(self._folds) > 1:
                self.size -= self._folds.popitem(last=False)[1].size
        fold.lock.release()
