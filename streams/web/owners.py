"""Finds a conversation's owner, and passes a request on to it: one hop, with the caller's token."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

import aiohttp
from aiohttp import web
from confluent_kafka import KafkaException
from yarl import URL

from turnfold.streams.engine.threads import in_thread
from turnfold.streams.engine.view import WorkerView
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.group import read_owners
from turnfold.streams.kafka.routing import owner_of
from turnfold.streams.web.bodies import streaming, write
from turnfold.streams.web.calls import Call
from turnfold.streams.web.problems import Problem, TryAgain
from turnfold.streams.web.threads import Threads, unattended

T = TypeVar("T")

HOP = "Turnfold-Hop"
"""Marks a request between workers. It holds the pipeline's prefix, and grants nothing."""
MISDIRECTED = 421
OWNERS_FRESH_S = 2
RETRY_S = 0.1
LOOK_UP_TIMEOUT_S = 2
ANSWER_TIMEOUT_S = 60
"""For the owner to begin its answer, beyond the request's own wait."""
SILENCE_TIMEOUT_S = 15

_PASSED_ON = ("Authorization", "Last-Event-ID")
_PASSED_BACK = ("Content-Type", "Content-Length", "Cache-Control", "Retry-After", "WWW-Authenticate")


class NotHere(Exception):
    """The worker that was asked does not serve the conversation, or no longer does."""


class Owners:
    def __init__(self, view: WorkerView, address: str, threads: Threads) -> None:
        self._view, self._address, self._threads = view, address, threads
        self._addresses: asyncio.Future[dict[int, str]] | None = None
        self._asked_at = 0.0

    async def ask(
        self,
        call: Call[Any],
        conversation_id: str,
        here: Callable[[], Awaitable[T]],
        there: Callable[[str], Awaitable[T]],
    ) -> T:
        """Runs `here` on the owner, else `there` with its address. NotHere from either starts over."""
        hop = call.request.headers.get(HOP)
        if hop not in (None, self._view.cluster.prefix):
            raise Problem(MISDIRECTED, "this worker belongs to another pipeline", HOP)
        fresh_s: float = OWNERS_FRESH_S
        while True:
            cause = "no worker serves this conversation at the moment, as during a restore or a rebalance"
            try:
                if self._view.serves(conversation_id):
                    return await here()
                if not hop and (address := await self._address_of(conversation_id, fresh_s)):
                    return await there(address)
            except NotHere as refusal:
                cause = str(refusal) or cause
            except TryAgain:
                # The worker that passed this on can wait for the next owner.
                if not (hop and self._threads.stopping):
                    raise
            if hop:
                raise Problem(MISDIRECTED, cause, HOP)
            self._threads.check()
            if not call.seconds_left:
                raise TryAgain(cause)
            await asyncio.sleep(min(RETRY_S, call.seconds_left))
            fresh_s = RETRY_S

    async def _address_of(self, conversation_id: str, fresh_s: float) -> str | None:
        """Of the other worker that the group names, if it names one."""
        known = self._addresses
        if known is None or (known.done() and time.monotonic() - self._asked_at > fresh_s):
            self._asked_at = time.monotonic()
            known = unattended(in_thread(lambda: read_owners(self._view.cluster)))
            self._addresses = known
        if not known.done():
            await asyncio.wait([known], timeout=LOOK_UP_TIMEOUT_S)
        try:
            addresses = known.result()
        except (asyncio.InvalidStateError, KafkaException, TurnfoldError):
            raise NotHere("Kafka does not say which worker owns this conversation") from None
        control = self._view.control
        partition = owner_of(control.shard_of(conversation_id), control.layout) if control.complete else None
        address = None if partition is None else addresses.get(partition)
        return None if address == self._address else address

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=LOOK_UP_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    @asynccontextmanager
    async def request(
        self, call: Call[Any], conversation_id: str, address: str, target: URL, body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The owner's answer to a GET of `target`, or to a POST of `body`, within the rest of the wait."""
        given = call.request.headers
        headers = {name: given[name] for name in _PASSED_ON if name in given and given[name].isprintable()}
        query = target.update_query(wait=f"{call.seconds_left:.3f}").raw_query_string
        sending = self._session.request(
            "GET" if body is None else "POST",
            URL(f"{address.rstrip('/')}{target.raw_path}?{query}", encoded=True),
            headers=headers | {HOP: self._view.cluster.prefix},
            data=body,
            allow_redirects=False,
        )
        answer = unattended(asyncio.ensure_future(sending))
        try:
            await self._watch(answer, call, conversation_id, address)
            async with answer.result() as response:
                if response.status == MISDIRECTED:
                    raise NotHere
                yield response
        except (aiohttp.ClientError, TimeoutError):
            raise NotHere(f"the owner of this conversation does not answer at {address}") from None
        finally:
            answer.cancel()

    async def _watch(
        self, answer: "asyncio.Future[Any]", call: Call[Any], conversation_id: str, address: str
    ) -> None:
        """A frozen owner keeps its connections open, so only the group tells that it is gone."""
        while not (await asyncio.wait([answer], timeout=1))[0]:
            self._threads.check()
            if time.monotonic() > call.deadline + ANSWER_TIMEOUT_S:
                raise TimeoutError
            owner: str | None = address
            with suppress(NotHere):
                owner = await self._address_of(conversation_id, OWNERS_FRESH_S)
            if self._view.serves(conversation_id) or owner not in (None, address):
                raise NotHere

    async def relay(self, call: Call[Any], address: str) -> web.StreamResponse:
        """Hands the owner's answer on as it comes, a stream included."""
        async with self.request(call, call.conversation_id, address, call.request.rel_url) as answer:
            headers = {name: answer.headers[name] for name in _PASSED_BACK if name in answer.headers}
            async with streaming(call.request, headers, answer.status) as response:
                while piece := await _next_piece(answer):
                    await write(response, piece)
        return response

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()


async def _next_piece(answer: aiohttp.ClientResponse) -> bytes:
    try:
        async with asyncio.timeout(SILENCE_TIMEOUT_S):
            return await answer.content.readany()
    except aiohttp.ClientError:
        raise ConnectionError from None
