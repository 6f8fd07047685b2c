"""Lets requests sleep until the worker has committed something."""

import asyncio
from collections.abc import Mapping

from turnfold.streams.engine.view import WorkerView

LOOK_AGAIN_S = 0.25
"""A rebalance or an erasure wakes nobody, so no sleep is longer than this."""


class Commits:
    def __init__(self, view: WorkerView) -> None:
        self._sleepers: dict[asyncio.Future[None], str | None] = {}
        view.on_commit(self._committed)

    def _committed(self, watermarks: Mapping[str, int]) -> None:
        for sleeper, conversation_id in self._sleepers.items():
            if conversation_id is None or conversation_id in watermarks:
                _wake(sleeper)

    def wake_all(self) -> None:
        for sleeper in self._sleepers:
            _wake(sleeper)

    async def next(self, conversation_id: str | None, seconds_max: float = LOOK_AGAIN_S) -> None:
        """Until a commit to the conversation, or any commit for None. It may return sooner."""
        loop = asyncio.get_running_loop()
        sleeper: asyncio.Future[None] = loop.create_future()
        self._sleepers[sleeper] = conversation_id
        alarm = loop.call_later(min(seconds_max, LOOK_AGAIN_S), _wake, sleeper)
        try:
            await sleeper
        finally:
            alarm.cancel()
            del self._sleepers[sleeper]


def _wake(sleeper: "asyncio.Future[None]") -> None:
    if not sleeper.done():
        sleeper.set_result(None)
