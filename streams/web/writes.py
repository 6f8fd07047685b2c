"""Sends events to Kafka, and answers with a receipt for each."""

import asyncio
from contextlib import suppress
from functools import partial

from aiohttp import web
from confluent_kafka import KafkaException
from msgspec import json

from turnfold.schemas.events import Event
from turnfold.schemas.rejection import Rejected
from turnfold.streams.client.aio import AsyncProducer
from turnfold.streams.client.http_answers import Receipt, Receipts
from turnfold.streams.client.outbox import NotDelivered
from turnfold.streams.client.producer import Fate, Placed
from turnfold.streams.engine.view import WorkerView
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import describe
from turnfold.streams.web import github, parameters
from turnfold.streams.web.batches import check_count, read_batch, screened
from turnfold.streams.web.bodies import BODY_BYTES_MAX, Uploads, send_json
from turnfold.streams.web.calls import Call
from turnfold.streams.web.problems import Problem, TryAgain
from turnfold.streams.web.receipts import Sent, Tracker
from turnfold.streams.web.threads import Threads
from turnfold.streams.web.tokens import EVERYTHING

ACKNOWLEDGEMENT_TIMEOUT_S = 8
"""GitHub gives up on a delivery after ten."""
LARGE_BODY_BYTES = 1024 * 1024
CLOSE_TIMEOUT_S = 1


class Writes:
    def __init__(
        self, view: WorkerView, github_secret: str | None, tracker: Tracker, threads: Threads
    ) -> None:
        self._view, self._github_secret, self._tracker, self._threads = view, github_secret, tracker, threads
        self._producer = AsyncProducer(view.cluster.settings)
        self._uploads = Uploads(2 * BODY_BYTES_MAX)
        # A webhook is a stranger until all of it has been read, and must not crowd out those with a token.
        self._webhooks = Uploads(BODY_BYTES_MAX)

    async def events(self, call: Call[parameters.Write]) -> web.StreamResponse:
        async with self._uploads.read(call.request) as body:
            read = partial(read_batch, body, call.grant, self._view.control)
            batch = await self._threads.compute(read, large=len(body) > LARGE_BODY_BYTES)
            receipts = await self._send(call.restarted(), batch)
        return await send_json(call.request, json.encode(Receipts(receipts)))

    async def webhook(self, call: Call[parameters.Webhook]) -> web.StreamResponse:
        secret = github.require_signature(call.request, self._github_secret)
        async with self._webhooks.read(call.request) as body:
            read = partial(github.signed_claim, call.request, body, secret, call.conversation_id)
            claim = await self._threads.compute(read, large=len(body) > LARGE_BODY_BYTES)
        batch = [screened(claim, EVERYTHING, self._view.control)] if claim else []
        return await send_json(call.request, json.encode(Receipts(await self._send(call.restarted(), batch))))

    async def receipts(self, call: Call[parameters.Read]) -> web.StreamResponse:
        """For the worker that took the events and does not own their conversations."""
        async with self._uploads.read(call.request) as body:
            sent = await self._threads.compute(partial(_read_sent, body), large=len(body) > LARGE_BODY_BYTES)
            for each in sent:
                call.grant.require(each.event.conversation_id)
            receipts = await self._tracker.receipts(call, sent)
        return await send_json(call.request, json.encode(Receipts(receipts)))

    async def _send(self, call: Call[parameters.Write], batch: list[Event | Receipt]) -> list[Receipt]:
        waits = call.query.wait is not None
        events = {index: each for index, each in enumerate(batch) if not isinstance(each, Receipt)}
        fates = await self._submit(list(events.values()), call.seconds_left if waits else None)
        receipts = {index: each for index, each in enumerate(batch) if isinstance(each, Receipt)}
        sent = {}
        for (index, event), fate in zip(events.items(), fates, strict=True):
            if isinstance(fate, Rejected):
                receipts[index] = Receipt(event.event_id, "rejected", reason=fate.reason)
            elif isinstance(fate, Placed):
                receipts[index] = Receipt(event.event_id, "accepted")
                sent[index] = Sent(event, *fate)
            elif waits:
                receipts[index] = Receipt(event.event_id, "unknown", reason=str(fate))
            else:
                raise TryAgain(str(fate))
        if waits:
            receipts.update(zip(sent, await self._tracker.receipts(call, list(sent.values())), strict=True))
        return [receipts[index] for index in range(len(batch))]

    async def _submit(self, events: list[Event], wait_s: float | None) -> list[Fate]:
        try:
            # Even the shortest wait lasts until Kafka has had its chance to take the events.
            async with asyncio.timeout(max(wait_s or 0, ACKNOWLEDGEMENT_TIMEOUT_S)):
                return await self._producer.submit(events) if events else []
        except TimeoutError:
            return [NotDelivered("Kafka has not acknowledged; send again, since repeats are dropped")] * len(
                events
            )
        except KafkaException as error:
            raise TryAgain(describe(error)) from None
        except TurnfoldError as error:
            raise TryAgain(str(error)) from None

    async def close(self) -> None:
        """What is still queued was promised to nobody, and is not waited for."""
        with suppress(TimeoutError, NotDelivered):
            async with asyncio.timeout(CLOSE_TIMEOUT_S):
                await self._producer.__aexit__(NotDelivered, NotDelivered(), None)


def _read_sent(body: bytes) -> list[Sent]:
    try:
        sent = json.decode(body, type=list[Sent])
    except (ValueError, RecursionError) as error:
        raise Problem(
            400, f"not a list of events with their partitions and offsets: {error}", "body"
        ) from None
    check_count(len(sent))
    return sent
