"""Answers about one conversation, from its owner's committed log."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web
from msgspec import Raw, Struct, json
from msgspec.structs import asdict

from turnfold.schemas.events import Subject
from turnfold.streams.client.http_answers import Resumption
from turnfold.streams.engine.view import WorkerView
from turnfold.streams.web import parameters
from turnfold.streams.web.bodies import send_json
from turnfold.streams.web.calls import Call
from turnfold.streams.web.commits import Commits
from turnfold.streams.web.folds import LARGE_ENTRIES, Fold, Folds
from turnfold.streams.web.log import Log
from turnfold.streams.web.owners import NotHere, Owners
from turnfold.streams.web.problems import Problem, TryAgain
from turnfold.streams.web.threads import Threads
from turnfold.tables.context import context, resume
from turnfold.tables.conversation import Conversation
from turnfold.tables.errors import UnknownId
from turnfold.tables.explanation import explain_reply, explain_subject
from turnfold.tables.retry import select_retry
from turnfold.tables.snapshot import snapshot

ITEMS_A_SLICE = 256


class Queries:
    def __init__(
        self, view: WorkerView, log: Log, folds: Folds, owners: Owners, commits: Commits, threads: Threads
    ) -> None:
        self._view, self._log, self._folds = view, log, folds
        self._owners, self._commits, self._threads = owners, commits, threads

    async def snapshot(self, call: Call[parameters.Moment]) -> web.StreamResponse:
        async def answer(seq: int, past: bool) -> bytes:
            kept = self._folds.kept_snapshot(call.conversation_id, seq, past)
            return kept or await self._folds.read(call.conversation_id, seq, _snapshot, past=past, whole=True)

        return await self._serve(call, answer)

    async def context(self, call: Call[parameters.ContextQuery]) -> web.StreamResponse:
        query = call.query
        ask = partial(
            context,
            input_event_id=query.input,
            since=query.since,
            attachments=query.attachments,
            attachment_count=query.attachment_count,
            budget_bytes=query.budget_bytes,
        )
        return await self._ask(call, ask, "input", whole=True)

    async def resume(self, call: Call[parameters.ResumeQuery]) -> web.StreamResponse:
        query = call.query
        stored = query.watermark, query.projection_hash, query.reducer_version
        return await self._ask(call, lambda folded: Resumption(resume(folded, query.input, *stored)), "input")

    async def retry(self, call: Call[parameters.RetryQuery]) -> web.StreamResponse:
        query = call.query
        select = partial(select_retry, model=query.model, agent=query.agent, effort=query.effort)
        return await self._ask(call, lambda folded: select(folded.retry))

    async def explain_subject(self, call: Call[parameters.SubjectQuery]) -> web.StreamResponse:
        subject = Subject(call.query.type, call.query.id)
        return await self._ask(call, lambda folded: explain_subject(folded, subject), "id", whole=True)

    async def explain_reply(self, call: Call[parameters.ReplyQuery]) -> web.StreamResponse:
        message_id = call.query.message
        return await self._ask(call, lambda folded: explain_reply(folded, message_id), "message", whole=True)

    async def _ask(
        self,
        call: Call[parameters.Moment],
        question: Callable[[Conversation], Struct | None],
        id_field: str | None = None,
        whole: bool = False,
    ) -> web.StreamResponse:
        def job(conversation: Conversation, _: Fold) -> bytes:
            found = question(conversation)
            return b"null" if found is None else _encode_in_slices(asdict(found))

        async def answer(seq: int, past: bool) -> bytes:
            try:
                return await self._folds.read(call.conversation_id, seq, job, past=past, whole=whole)
            except UnknownId as error:
                raise Problem(404, str(error), id_field) from None

        return await self._serve(call, answer)

    async def _serve(
        self, call: Call[parameters.Moment], answer: Callable[[int, bool], Awaitable[bytes]]
    ) -> web.StreamResponse:
        conversation_id = call.conversation_id
        as_of = None if call.query.as_of is None else parameters.parse_as_of(call.query.as_of)

        async def here() -> web.StreamResponse:
            seq = watermark = await self.fresh_watermark(call)
            if not watermark:
                raise Problem(404, "no event of this conversation has been admitted", "id")
            if as_of and as_of.seq is not None:
                seq = min(as_of.seq, watermark)
            elif as_of and as_of.time is not None:
                find = partial(self._log.seq_at, conversation_id, as_of.time, watermark)
                seq = await self._threads.compute(find, large=watermark > LARGE_ENTRIES)
            body = await answer(seq, as_of is not None)
            self.check_served(conversation_id)
            return await send_json(call.request, body)

        return await self._owners.ask(call, conversation_id, here, partial(self._owners.relay, call))

    def check_served(self, conversation_id: str) -> None:
        self._log.refuse_erased(conversation_id)
        if not self._view.serves(conversation_id):
            raise NotHere

    async def fresh_watermark(self, call: Call[parameters.Current]) -> int:
        """The watermark, once it has reached the caller's minimum."""
        conversation_id, wanted = call.conversation_id, call.query.min_watermark
        self._log.refuse_erased(conversation_id)
        while (watermark := self._view.watermark(conversation_id)) < wanted:
            if not call.seconds_left:
                raise TryAgain(f"the watermark is {watermark}, and has not reached {wanted}", "min_watermark")
            await self._commits.next(conversation_id, call.seconds_left)
            self._threads.check()
            self.check_served(conversation_id)
        return watermark


def _snapshot(conversation: Conversation, fold: Fold) -> bytes:
    if fold.snapshot[0] != conversation.watermark:
        fold.snapshot = conversation.watermark, _encode_in_slices(snapshot(conversation))
    return fold.snapshot[1]


def _encode_in_slices(answer: dict[str, Any]) -> bytes:
    """The encoder holds the GIL for the whole of a call, so a long list takes many."""
    for name, items in answer.items():
        if isinstance(items, list) and len(items) > ITEMS_A_SLICE:
            starts = range(0, len(items), ITEMS_A_SLICE)
            answer[name] = [Raw(json.encode(items[start : start + ITEMS_A_SLICE])[1:-1]) for start in starts]
    return json.encode(answer)
