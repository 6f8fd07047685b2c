"""What the HTTP client asks, and what it makes of the answers. Nothing here does any I/O."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import json

from turnfold.schemas.events import Envelope, Event, Subject
from turnfold.streams.client.http_answers import (
    ConversationPage,
    ProblemDocument,
    Receipt,
    Receipts,
    Resumption,
    Snapshot,
)
from turnfold.streams.errors import TurnfoldError
from turnfold.tables.attachments import AttachmentMode
from turnfold.tables.context import Context, ResumeAnswer
from turnfold.tables.explanation import ReplyExplanation, SubjectExplanation
from turnfold.tables.retry import SelectedRetry

T = TypeVar("T")
Point = int | str | datetime | None
"""A seq, or a time of admission with a zone."""
EventLike = Event | Mapping[str, Any]

PAUSE_S_MIN, PAUSE_S_MAX = 0.05, 2

_decode_event = json.Decoder(Event).decode


class ApiError(TurnfoldError):
    """The API refused. `status` is None if no worker answered at all."""

    def __init__(self, status: int | None, detail: str, field: str | None = None) -> None:
        super().__init__(status, detail, field)
        self.status, self.detail, self.field = status, detail, field

    def __str__(self) -> str:
        return self.detail if self.status is None else f"{self.detail} (HTTP {self.status})"


@dataclass(frozen=True)
class Call(Generic[T]):
    path: str
    query: dict[str, Any]
    read: Callable[[bytes], T]
    body: bytes | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        given = {name: value for name, value in self.query.items() if value is not None}
        return {
            name: each.isoformat() if isinstance(each, datetime) else each for name, each in given.items()
        }

    def result(self, body: bytes) -> T:
        try:
            return self.read(body)
        except msgspec.DecodeError as error:
            raise ApiError(200, f"the answer is not a turnfold worker's ({error}); check the URL") from None


class Patience:
    """Decides whether to try again, and when. Every request is safe to repeat, since event ids are."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.renew()

    def renew(self) -> None:
        self._deadline: float | None = None
        self._pause_s = PAUSE_S_MIN

    def after_answer(self, status: int, retry_after: str | None, body: bytes) -> float:
        """Seconds to pause. Raises ApiError if trying again cannot help, or the time is up."""
        try:
            problem = json.decode(body, type=ProblemDocument)
            error = ApiError(status, problem.detail, problem.field)
        except ValueError:
            error = ApiError(status, "the answer is not a turnfold worker's; check the URL and any proxy")
        if status not in (429, 502, 503, 504):
            raise error
        return self._pause(error, float(retry_after) if retry_after and retry_after.isdecimal() else 0)

    def after_silence(self, address: str, cause: object) -> float:
        return self._pause(
            ApiError(None, f"no answer from {address} ({cause}); is a worker running there?"), 0
        )

    def _pause(self, error: ApiError, at_least_s: float) -> float:
        now = time.monotonic()
        self._deadline = self._deadline or now + self._seconds
        # With jitter, so that the clients of a returning worker do not come all at once.
        pause_s = at_least_s + random.uniform(self._pause_s / 2, self._pause_s)
        self._pause_s = min(2 * self._pause_s, PAUSE_S_MAX)
        if now + pause_s > self._deadline:
            raise error from None
        return pause_s


class Stream:
    """A place in a conversation's changes, which outlasts connections."""

    def __init__(self, conversation_id: str, after: int, until: int | None) -> None:
        self._conversation_id, self._after, self._until = conversation_id, after, until
        self._unfinished: list[bytes] = []

    @property
    def ended(self) -> bool:
        return self._after >= (math.inf if self._until is None else self._until)

    def reconnect(self) -> Call[Event]:
        self._unfinished = []
        query = {"after": self._after, "until": self._until}
        return Call(_path(self._conversation_id, "/changes"), query, _decode_event)

    def feed(self, piece: bytes) -> Iterator[Event]:
        """Splits bytes, not text: a line of JSON may hold what Unicode takes for a line break."""
        self._unfinished.append(piece)
        if b"\n" in piece:
            *lines, rest = b"".join(self._unfinished).split(b"\n")
            self._unfinished = [rest]
            for line in lines:
                if line.startswith(b"data: "):
                    event: Event = _decode_event(line.removeprefix(b"data: "))
                    self._after = event.seq
                    yield event


def _path(conversation_id: str, route: str = "") -> str:
    if not conversation_id:
        raise TurnfoldError("the conversation's id is empty")
    # Dots too, or the ids "." and ".." would be taken for steps in the path.
    return f"/v1/conversations/{quote(conversation_id, safe='').replace('.', '%2E')}{route}"


def _read(kind: type[T]) -> Callable[[bytes], T]:
    return lambda body: json.decode(body, type=kind)


def send(events: EventLike | Iterable[EventLike], *, wait: float | None = None) -> Call[list[Receipt]]:
    """A receipt for each event. With `wait`, in seconds, it tells the event's fate and seq."""
    listed = [events] if isinstance(events, Envelope | Mapping) else list(events)
    return Call(
        "/v1/events", {"wait": wait}, lambda body: _read(Receipts)(body).receipts, json.encode(listed)
    )


def conversations(
    *,
    attention: bool | None = None,
    conflicts: bool | None = None,
    prefix: str | None = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Call[ConversationPage]:
    """One page, newest first. Pass its `next` as the `cursor` of the following one."""
    query = {
        "attention": attention,
        "conflicts": conflicts,
        "prefix": prefix,
        "limit": limit,
        "cursor": cursor,
    }
    return Call("/v1/conversations", query, _read(ConversationPage))


def snapshot(
    conversation_id: str, *, as_of: Point = None, min_watermark: int | None = None
) -> Call[Snapshot]:
    """Everything that is true of a conversation. `min_watermark` waits for that seq."""
    return Call(_path(conversation_id), {"as_of": as_of, "min_watermark": min_watermark}, _read(Snapshot))


def context(
    conversation_id: str,
    input: str | None = None,
    *,
    since: int | None = None,
    attachments: AttachmentMode | None = None,
    attachment_count: int | None = None,
    budget_bytes: int | None = None,
    as_of: Point = None,
    min_watermark: int | None = None,
) -> Call[Context]:
    """What a model should read to answer the event `input`."""
    query = {"input": input, "since": since, "as_of": as_of, "min_watermark": min_watermark}
    query |= {"attachments": attachments, "attachment_count": attachment_count, "budget_bytes": budget_bytes}
    return Call(_path(conversation_id, "/context"), query, _read(Context))


def resume(
    conversation_id: str,
    input: str,
    *,
    watermark: int | None = None,
    projection_hash: str | None = None,
    reducer_version: str | None = None,
    min_watermark: int | None = None,
) -> Call[ResumeAnswer]:
    """Whether the session that was stored with these can take the event `input`."""
    query = {"input": input, "watermark": watermark, "projection_hash": projection_hash}
    query |= {"reducer_version": reducer_version, "min_watermark": min_watermark}
    return Call(_path(conversation_id, "/resume"), query, lambda body: _read(Resumption)(body).answer)


def retry(
    conversation_id: str,
    *,
    model: str | None = None,
    agent: str | None = None,
    effort: str | None = None,
    min_watermark: int | None = None,
) -> Call[SelectedRetry | None]:
    """The retry plan under a live selection, or None if none is on offer."""
    query = {"model": model, "agent": agent, "effort": effort, "min_watermark": min_watermark}
    return Call(_path(conversation_id, "/retry"), query, json.Decoder(SelectedRetry | None).decode)


def explain_subject(
    conversation_id: str, subject: Subject, *, as_of: Point = None, min_watermark: int | None = None
) -> Call[SubjectExplanation]:
    """Why each claim about the subject won or lost."""
    query = {"type": subject.type, "id": subject.id, "as_of": as_of, "min_watermark": min_watermark}
    return Call(_path(conversation_id, "/explain/subject"), query, _read(SubjectExplanation))


def explain_reply(
    conversation_id: str, message_id: str, *, min_watermark: int | None = None
) -> Call[ReplyExplanation]:
    """What a reply was built on, and what went stale under it."""
    query = {"message": message_id, "min_watermark": min_watermark}
    return Call(_path(conversation_id, "/explain/reply"), query, _read(ReplyExplanation))
