"""The list of conversations, from the `conversations` topic. Nothing is read until someone asks."""

import asyncio
import sqlite3
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from pathlib import Path
from typing import Any

from aiohttp import web
from confluent_kafka import KafkaException, Message
from msgspec import json

from turnfold.schemas.codec import CODECS
from turnfold.schemas.outputs import Summary
from turnfold.streams.client.http_answers import ConversationPage
from turnfold.streams.engine.threads import in_thread
from turnfold.streams.engine.view import WorkerView
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import describe
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.web import parameters
from turnfold.streams.web.bodies import send_json
from turnfold.streams.web.calls import Call
from turnfold.streams.web.index import Index, Place
from turnfold.streams.web.problems import Problem, TryAgain
from turnfold.streams.web.threads import Threads, unattended

PENDING_KEYS_MAX = 4000
CATCH_UP_S_MIN = 1
TOMBSTONES_KEPT_S = 12 * 3600
"""Half of Kafka's `delete.retention.ms`. An index that has not moved for longer may have missed some."""


class Listing:
    def __init__(self, view: WorkerView, folder: Path, threads: Threads) -> None:
        self._view, self._folder, self._threads = view, folder, threads
        self._copy: _Copy | None = None
        self._pass: asyncio.Future[Index] | None = None
        self._pass_began_at = 0.0
        self._paging = asyncio.Lock()
        view.on_commit(lambda _: self._forget_erased())

    async def page(self, call: Call[parameters.Listing]) -> web.StreamResponse:
        query, allowed = call.query, call.grant.prefix
        after = _place_of(query.cursor) if query.cursor else None
        prefix = max(query.prefix, allowed, key=len)
        found: list[Summary] = []
        if prefix.startswith(query.prefix) and prefix.startswith(allowed):
            index = await self._caught_up(max(call.seconds_left, CATCH_UP_S_MIN))
            flags = {"attention": query.attention, "conflicts": query.conflicts}
            async with self._paging:
                found = await in_thread(lambda: index.page(prefix, flags, after, query.limit + 1))
        following = _cursor_of(Place.of(found[-2])) if len(found) > query.limit else None
        erased = self._view.control.erasures
        shown = [summary for summary in found[: query.limit] if summary.conversation_id not in erased]
        return await send_json(call.request, json.encode(ConversationPage(shown, following)))

    async def _caught_up(self, seconds: float) -> Index:
        """With every commit before this call. Requests share passes, and a pass outlives their patience."""
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                while True:
                    current, began_at = self._start_pass(), self._pass_began_at
                    index = await asyncio.shield(current)
                    if began_at >= asked_at:
                        return index
        except TimeoutError:
            raise TryAgain("the list of conversations is still being read from Kafka") from None
        except KafkaException as error:
            raise TryAgain(describe(error)) from None
        except TurnfoldError as error:
            raise TryAgain(str(error)) from None

    def _start_pass(self) -> "asyncio.Future[Index]":
        if self._pass is None or self._pass.done():
            self._pass_began_at = time.monotonic()
            self._pass = unattended(in_thread(self._catch_up))
        return self._pass

    def _forget_erased(self) -> None:
        if self._copy and self._copy.erasures != len(self._view.control.erasures):
            self._start_pass()

    def _catch_up(self) -> Index:
        topic = self._view.cluster.topic("conversations", self._view.control.generation.number)
        copy = self._copy
        try:
            if copy is None or copy.topic != topic or time.monotonic() - copy.read_at > TOMBSTONES_KEPT_S:
                copy = self._copy = _Copy(self._view, topic, Index(self._folder))
            copy.catch_up(self._threads)
        except (sqlite3.Error, OSError) as error:
            self._copy = None
            raise TurnfoldError(
                f"cannot keep the list of conversations in the state folder: {error}"
            ) from error
        return copy.index


class _Copy:
    """One generation's topic, up to some offsets."""

    def __init__(self, view: WorkerView, topic: str, index: Index) -> None:
        self._view, self.topic, self.index = view, topic, index
        self._positions = dict.fromkeys(range(view.control.layout.output_partitions), 0)
        self.erasures = 0
        """How many of the erasures, which are never taken back, have been carried out."""
        self.read_at = time.monotonic()

    def catch_up(self, threads: Threads) -> None:
        if erased := list(self._view.control.erasures)[self.erasures :]:
            self.index.erase(conversation_id.encode() for conversation_id in erased)
            self.erasures += len(erased)
        ends = self._view.cluster.ends(self.topic, self._positions)
        if behind := {number: start for number, start in self._positions.items() if start < ends[number]}:
            latest: dict[Any, Any] = {}
            with Reader(self._view.cluster, self.topic, behind) as reader:
                for _, records in reader.until(ends):
                    threads.check()
                    latest.update(zip(map(Message.key, records), map(Message.value, records), strict=True))
                    if len(latest) >= PENDING_KEYS_MAX:
                        self._store(latest)
            self._store(latest)
            self._positions = ends
        self.read_at = time.monotonic()

    def _store(self, latest: dict[bytes, bytes | None]) -> None:
        control = self._view.control
        values = [value for value in latest.values() if value is not None]
        decoded: list[Any] = CODECS["conversations"].decode(values, control.schemas.get)
        if unread := next((each for each in decoded if not isinstance(each, Summary)), None):
            raise TurnfoldError(f"a record of {self.topic} cannot be read: {unread}")
        self.index.put([summary for summary in decoded if summary.conversation_id not in control.erasures])
        self.index.delete(key for key, value in latest.items() if value is None)
        latest.clear()


def _cursor_of(place: Place) -> str:
    return urlsafe_b64encode(place.age.to_bytes(8, signed=True) + place.id).decode()


def _place_of(cursor: str) -> Place:
    try:
        packed = urlsafe_b64decode(cursor)
    except ValueError:
        packed = b""
    if len(packed) <= 8:
        raise Problem(400, '"cursor" is not the "next" of an earlier page', "cursor")
    return Place(int.from_bytes(packed[:8], signed=True), packed[8:])
