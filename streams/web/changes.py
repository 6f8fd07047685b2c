"""A conversation's admitted events as server-sent events.

A stream is only a position in the stored log. Nothing queues up for a slow reader, and its `id`s let
a reader go on at any worker.
"""

import time
from contextlib import suppress
from functools import partial

from aiohttp import web

from turnfold.schemas.json_form import to_json
from turnfold.streams.engine.view import WorkerView
from turnfold.streams.web import parameters
from turnfold.streams.web.bodies import streaming, write
from turnfold.streams.web.calls import Call
from turnfold.streams.web.commits import Commits
from turnfold.streams.web.log import Log
from turnfold.streams.web.owners import NotHere, Owners
from turnfold.streams.web.problems import Problem
from turnfold.streams.web.queries import Queries
from turnfold.streams.web.threads import Threads

STREAM_TYPE = "text/event-stream"
HEARTBEAT_S = 5
WRITE_BYTES = 128 * 1024

_HEADERS = {"Content-Type": STREAM_TYPE, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Changes:
    def __init__(
        self, view: WorkerView, log: Log, queries: Queries, owners: Owners, commits: Commits, threads: Threads
    ) -> None:
        self._view, self._log, self._queries = view, log, queries
        self._owners, self._commits, self._threads = owners, commits, threads

    async def stream(self, call: Call[parameters.Changes]) -> web.StreamResponse:
        after = call.query.after
        if last_seen := call.request.headers.get("Last-Event-ID"):
            after = parameters.parse_value("Last-Event-ID", last_seen, parameters.Count)

        async def here() -> web.StreamResponse:
            await self._queries.fresh_watermark(call)
            async with streaming(call.request, _HEADERS) as response:
                await write(response, b"retry: 500\n\n")
                # The reader's reconnect finds the new owner, or learns of the erasure.
                with suppress(NotHere, Problem):
                    await self._follow(response, call.conversation_id, after, call.query.until)
            return response

        return await self._owners.ask(call, call.conversation_id, here, partial(self._owners.relay, call))

    async def _follow(
        self, response: web.StreamResponse, conversation_id: str, after: int, until: int | None
    ) -> None:
        written_at = time.monotonic()
        while until is None or after < until:
            self._threads.check()
            self._queries.check_served(conversation_id)
            watermark = self._view.watermark(conversation_id)
            if after < watermark:
                last = watermark if until is None else min(watermark, until)
                after, text = await self._threads.compute(partial(self._read, conversation_id, after, last))
            elif time.monotonic() - written_at >= HEARTBEAT_S:
                text = b":\n\n"
            else:
                await self._commits.next(conversation_id)
                continue
            await write(response, text)
            written_at = time.monotonic()

    def _read(self, conversation_id: str, after: int, until: int) -> tuple[int, bytes]:
        """The next few events, and the seq of the last."""
        text = b""
        for values in self._log.slices(conversation_id, after, until):
            events = self._log.events(values)
            text += b"".join([b"id: %d\ndata: %s\n\n" % (event.seq, to_json(event)) for event in events])
            after += len(values)
            if len(text) >= WRITE_BYTES:
                break
        return after, text
