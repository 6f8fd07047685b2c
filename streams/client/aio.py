"""The producer and the consumer for asyncio. Each runs its blocking twin on one thread, in call order."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import length_hint
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from turnfold.streams.client.consumer import Consumer, Topic
from turnfold.streams.client.encoder import EventLike
from turnfold.streams.client.producer import Fate, OnRejected, Producer
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.settings import Settings

T = TypeVar("T")
Twin = TypeVar("Twin", bound=Producer | Consumer[Any])


class _OnThread(Generic[Twin]):
    """Connects at its first use, or on entering an `async with` block."""

    def __init__(self, connect: Callable[[], Twin]) -> None:
        self._connect = connect
        self._twin: Twin | None = None
        self._closed = False
        self._thread = ThreadPoolExecutor(1, "turnfold-client")

    async def _call(self, work: Callable[[Twin], T]) -> T:
        def connect_and_work() -> T:
            self._twin = self._twin or self._connect()
            return work(self._twin)

        if self._closed:
            raise TurnfoldError("the client is closed; make a new one")
        return await asyncio.wrap_future(self._thread.submit(connect_and_work))

    async def close(self) -> None:
        await self.__aexit__(None, None, None)

    async def __aenter__(self) -> Self:
        return await self._call(lambda twin: self)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not self._closed:
            self._closed = True
            closing = self._thread.submit(lambda: self._twin and self._twin.__exit__(kind, error, trace))
            self._thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closing))


class AsyncProducer(_OnThread[Producer]):
    """`Producer`, with every wait off the event loop. Iterables and `on_rejected` run on its thread."""

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(partial(Producer, settings))

    async def send(self, event: EventLike) -> None:
        await self._call(lambda producer: producer.send(event))

    async def send_all(self, events: Iterable[EventLike], on_rejected: OnRejected | None = None) -> int:
        return await self._call(lambda producer: producer.send_all(events, on_rejected))

    async def submit(self, events: Iterable[EventLike]) -> list[Fate]:
        """Returns once each event's fate is known. Other calls go on meanwhile."""
        return await asyncio.wrap_future(await self._call(lambda producer: producer.submit(events)))

    async def flush(self) -> None:
        await self._call(Producer.flush)


class AsyncConsumer(_OnThread[Consumer[T]]):
    """`Consumer`, for `async for`. Cancelling a wait loses no record."""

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
        super().__init__(
            lambda: Consumer(
                topic, settings, group=group, follow=follow, conversation=conversation, generation=generation
            )
        )

    async def __aiter__(self) -> AsyncIterator[T]:
        while fetched := await self._call(_fetched):
            for record in fetched:
                yield record

    async def batches(self) -> AsyncIterator[list[T]]:
        while fetched := await self._call(_fetched):
            if batch := list(fetched):
                yield batch

    async def commit(self) -> None:
        await self._call(Consumer.commit)


def _fetched(consumer: Consumer[T]) -> Iterable[T] | None:
    """None at the end. What a cancelled wait fetched comes first."""
    return consumer.fetched if length_hint(consumer.fetched) or consumer.fetch() else None
