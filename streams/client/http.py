"""Clients of a worker's HTTP API, blocking and for asyncio. `http_calls.py` holds what they share."""

import asyncio
import inspect
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import aclosing, closing
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx2 as httpx

from turnfold.schemas.events import Event
from turnfold.streams.client import http_calls as calls
from turnfold.streams.client.http_calls import Call, Patience, Stream
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.settings import DEFAULT_PORT

P = ParamSpec("P")
T = TypeVar("T")

CONNECT_TIMEOUT_S = 5
ANSWER_TIMEOUT_S = 70
SILENCE_TIMEOUT_S = 20
"""A stream has a heartbeat every five seconds."""

# Each stream keeps a connection, so a cap on them would leave other calls waiting for ever.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


class _Connection:
    def __init__(self, url: str | None, token: str | None, patience_s: float) -> None:
        url = url or os.environ.get("TURNFOLD_URL") or f"http://127.0.0.1:{DEFAULT_PORT}"
        token = (token or os.environ.get("TURNFOLD_TOKEN") or "").strip()
        if not url.lower().startswith(("http://", "https://")):
            raise TurnfoldError("a worker's URL starts with http:// or https://")
        if not (token.isascii() and token.isprintable()):
            raise TurnfoldError("the token holds a character that no token has; check where it came from")
        self._url, self._patience_s = url.rstrip("/"), patience_s
        self._address = httpx.URL(url).netloc.decode()
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def _request(self, call: Call[Any], timeout_s: float) -> httpx.Request:
        timeout = httpx.Timeout(
            timeout_s + (call.query.get("wait") or 0), connect=CONNECT_TIMEOUT_S, pool=None
        )
        return httpx.Request(
            "GET" if call.body is None else "POST",
            self._url + call.path,
            params=call.parameters,
            content=call.body,
            headers=self._headers | ({"Content-Type": "application/json"} if call.body else {}),
            extensions={"timeout": timeout.as_dict()},
        )

    def _pause(self, patience: Patience, outcome: httpx.Response | httpx.TransportError) -> float:
        if isinstance(outcome, httpx.TransportError):
            return patience.after_silence(self._address, str(outcome) or type(outcome).__name__)
        if outcome.status_code == 200:
            return patience.after_silence(self._address, "the stream ended")
        return patience.after_answer(outcome.status_code, outcome.headers.get("Retry-After"), outcome.content)


def _blocking(make: Callable[P, Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client._perform(make(*args, **kwargs))

    _name_as(make, method)
    return method


def _awaitable(make: Callable[P, Call[T]]) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await client._perform(make(*args, **kwargs))

    _name_as(make, method)
    return method


def _name_as(make: Callable[..., Any], method: Any) -> None:
    """So that `help` shows the call's own parameters."""
    signature = inspect.signature(make)
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__name__, method.__doc__ = make.__name__, make.__doc__
    method.__signature__ = inspect.Signature([this, *signature.parameters.values()])


class Client(_Connection):
    """Use it in a `with` block, from any number of threads. `url` and `token` default to TURNFOLD_URL and
    TURNFOLD_TOKEN. A 503 or a lost connection is tried again for `patience_s`; then, or at any other
    refusal, a call raises ApiError.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, patience_s: float = 30) -> None:
        super().__init__(url, token, patience_s)
        self._http = httpx.Client(limits=_LIMITS)

    send = _blocking(calls.send)
    conversations = _blocking(calls.conversations)
    snapshot = _blocking(calls.snapshot)
    context = _blocking(calls.context)
    resume = _blocking(calls.resume)
    retry = _blocking(calls.retry)
    explain_subject = _blocking(calls.explain_subject)
    explain_reply = _blocking(calls.explain_reply)

    def _perform(self, call: Call[T]) -> T:
        patience = Patience(self._patience_s)
        while True:
            try:
                answer = self._http.send(self._request(call, ANSWER_TIMEOUT_S))
            except httpx.TransportError as error:
                time.sleep(self._pause(patience, error))
                continue
            if answer.status_code == 200:
                return call.result(answer.content)
            time.sleep(self._pause(patience, answer))

    def changes(self, conversation_id: str, *, after: int = 0, until: int | None = None) -> Iterator[Event]:
        """Each admitted event once, in order and across reconnects: for ever, or up to the seq `until`."""
        stream, patience = Stream(conversation_id, after, until), Patience(self._patience_s)
        while not stream.ended:
            request = self._request(stream.reconnect(), SILENCE_TIMEOUT_S)
            outcome: httpx.Response | httpx.TransportError
            try:
                with closing(outcome := self._http.send(request, stream=True)):
                    if outcome.status_code != 200:
                        outcome.read()
                    else:
                        for piece in outcome.iter_bytes():
                            patience.renew()
                            yield from stream.feed(piece)
            except httpx.TransportError as error:
                outcome = error
            time.sleep(0 if stream.ended else self._pause(patience, outcome))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection):
    """`Client` for asyncio: use it in an `async with` block, await its calls, and `async for` its changes."""

    def __init__(self, url: str | None = None, token: str | None = None, *, patience_s: float = 30) -> None:
        super().__init__(url, token, patience_s)
        self._http = httpx.AsyncClient(limits=_LIMITS)

    send = _awaitable(calls.send)
    conversations = _awaitable(calls.conversations)
    snapshot = _awaitable(calls.snapshot)
    context = _awaitable(calls.context)
    resume = _awaitable(calls.resume)
    retry = _awaitable(calls.retry)
    explain_subject = _awaitable(calls.explain_subject)
    explain_reply = _awaitable(calls.explain_reply)

    async def _perform(self, call: Call[T]) -> T:
        patience = Patience(self._patience_s)
        while True:
            try:
                answer = await self._http.send(self._request(call, ANSWER_TIMEOUT_S))
            except httpx.TransportError as error:
                await asyncio.sleep(self._pause(patience, error))
                continue
            if answer.status_code == 200:
                return call.result(answer.content)
            await asyncio.sleep(self._pause(patience, answer))

    async def changes(
        self, conversation_id: str, *, after: int = 0, until: int | None = None
    ) -> AsyncIterator[Event]:
        stream, patience = Stream(conversation_id, after, until), Patience(self._patience_s)
        while not stream.ended:
            request = self._request(stream.reconnect(), SILENCE_TIMEOUT_S)
            outcome: httpx.Response | httpx.TransportError
            try:
                async with aclosing(outcome := await self._http.send(request, stream=True)):
                    if outcome.status_code != 200:
                        await outcome.aread()
                    else:
                        async for piece in outcome.aiter_bytes():
                            patience.renew()
                            for event in stream.feed(piece):
                                yield event
            except httpx.TransportError as error:
                outcome = error
            await asyncio.sleep(0 if stream.ended else self._pause(patience, outcome))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
