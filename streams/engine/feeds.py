"""Faust channels that hand an agent a batch, and know when it has finished with it.

Faust's own stream costs several tasks for each record and acknowledges one even when the agent raised.
Here an agent's `async for` walks a list, and whoever delivered the list learns of every failure.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import faust
from faust.exceptions import Skip
from mode.utils.futures import maybe_async

from turnfold.streams.errors import TurnfoldError

Failure = tuple[Any, Exception]
"""A record, and what an agent raised on it."""


class Misuse(TurnfoldError):
    """An agent does what no record could make right, so the worker stops."""


@dataclass
class Parcel:
    records: Iterator[Any]
    done: "asyncio.Future[None]"
    failures: list[Failure] = field(default_factory=list)


class Feed(faust.Channel[Any]):
    """Only the worker writes to one."""

    streams: list["FeedStream"]

    async def hand_over(self, records: Sequence[Any]) -> list[Failure]:
        """Returns when each of the feed's agents, one after the other, has dealt with every record."""
        failures: list[Failure] = []
        for stream in self.streams if records else ():
            parcel = Parcel(iter(records), asyncio.get_running_loop().create_future(), failures)
            await stream.channel.queue.put(parcel)  # type: ignore[attr-defined]
            if stream.broken:
                raise stream.broken
            stream.expected = parcel
            await parcel.done
        return failures

    async def pass_on(self, record: object) -> None:
        """For turnfold's own agents, whose failure is the caller's."""
        for _, error in await self.hand_over([record]):
            raise error

    async def send(self, *_: Any, **__: Any) -> NoReturn:
        raise Misuse("only the worker writes to this channel; send to an app.topic(...) instead")


class FeedStream(faust.Stream[Any]):
    """What an agent iterates over. `filter` works; operators that buffer or repartition cannot."""

    expected: Parcel | None = None
    broken: TurnfoldError | None = None
    record: Any = None
    _parcel: Parcel | None = None

    def __aiter__(self) -> AsyncIterator[Any]:
        return self._records()

    async def _records(self) -> AsyncIterator[Any]:
        app: Any = self.app
        while True:
            # An agent that was entered again, after a failure, goes on with the same parcel.
            if self._parcel is None:
                try:
                    self._parcel = await self.channel.__anext__()
                except StopAsyncIteration:
                    self._stopped.set()
                    return
            for value in self._parcel.records:
                app.current_record = self.record = value
                try:
                    for processor in self._processors:
                        value = await maybe_async(processor(value))
                except Skip:
                    continue
                yield value
            app.current_record = self.record = None
            if not self._parcel.done.done():
                self._parcel.done.set_result(None)
            self._parcel = None

    async def run(self, agent: Callable[[Any], Any], sinks: Sequence[Any]) -> None:
        """Runs an agent's function, and enters it again after each record on which it raises."""
        while not self.should_stop:
            self._processors.clear()
            try:
                await _drive(agent(self), sinks)
                error: Exception = Misuse("it returned; an agent must loop for as long as its stream")
            except Exception as raised:
                error = raised
            if self.should_stop:
                return
            if self._parcel is None or self.record is None or isinstance(error, Misuse):
                self._break(agent, error)
                return
            self._parcel.failures.append((self.record, error))
            self.record = None

    def _break(self, agent: Callable[[Any], Any], error: Exception) -> None:
        """For a failure that no record caused, and that stops the worker."""
        cause = str(error) if isinstance(error, TurnfoldError) else f"{type(error).__name__}: {error}"
        self.broken = TurnfoldError(f"the agent {agent.__name__} cannot run: {cause}")
        if self.expected and not self.expected.done.done():
            self.expected.done.set_exception(self.broken)

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise Misuse("take, group_by, through, events and items would leave the transaction; use `async for`")

    take = take_events = take_with_timestamp = noack_take = _unsupported
    group_by = through = events = items = noack = _unsupported


async def _drive(running: Any, sinks: Sequence[Any]) -> None:
    if not inspect.isasyncgen(running):
        await running
        return
    async for value in running:
        for sink in sinks:
            await (sink.send(value=value) if isinstance(sink, faust.Channel) else maybe_async(sink(value)))
