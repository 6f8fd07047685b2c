"""Cuts a request's body into events, and turns away each that its sender may not write."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice

from msgspec import Struct, json

from turnfold.schemas.events import Event
from turnfold.schemas.json_form import event_from_json
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import ID_BYTES_MAX, validate
from turnfold.streams.client.http_answers import Receipt
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.control import Control
from turnfold.streams.sources.documents import split_documents
from turnfold.streams.sources.layout import split_records
from turnfold.streams.sources.opening import require_text
from turnfold.streams.sources.records import Record
from turnfold.streams.web.problems import Problem
from turnfold.streams.web.receipts import ERASED
from turnfold.streams.web.tokens import Grant

EVENTS_MAX = 10_000
CHUNK_BYTES = 64 * 1024


class _Named(Struct):
    event_id: str


def read_batch(body: bytes, grant: Grant, control: Control) -> list[Event | Receipt]:
    """For each record, in order: its event, or the receipt that rejects it."""
    records = list(islice(_records(body), EVENTS_MAX + 1))
    check_count(len(records))
    batch: list[Event | Receipt] = []
    for _, text in records:
        try:
            if isinstance(text, Rejected):
                raise text
            batch.append(screened(event_from_json(text), grant, control))
        except Rejected as rejected:
            batch.append(Receipt(_id_in(text), "rejected", reason=rejected.reason))
    return batch


def check_count(events: int) -> None:
    if events > EVENTS_MAX:
        raise Problem(
            413, f"the body holds over {EVENTS_MAX:,} events; send them in several requests", "body"
        )


def screened(event: Event, grant: Grant, control: Control) -> Event | Receipt:
    authorities = control.generation.authorities
    try:
        validate(event, authorities)
    except Rejected as rejected:
        reason: str | None = rejected.reason
    else:
        reason = grant.refusal(event, authorities) or (
            ERASED if event.conversation_id in control.erasures else None
        )
    return Receipt(event.event_id[:ID_BYTES_MAX], "rejected", reason=reason) if reason else event


def _records(body: bytes) -> Iterator[Record]:
    try:
        require_text(body, "the body")
    except TurnfoldError as error:
        raise Problem(400, str(error), "body") from None
    text = body.removeprefix(codecs.BOM_UTF8).strip()
    if not text:
        raise Problem(400, "the body is empty; send JSON Lines or an array of events", "body")
    chunks = (text[start : start + CHUNK_BYTES] for start in range(0, len(text), CHUNK_BYTES))
    return chain.from_iterable((split_documents if text.startswith(b"[") else split_records)(chunks))


def _id_in(text: bytes | Rejected) -> str | None:
    try:
        return None if isinstance(text, Rejected) else json.decode(text, type=_Named).event_id[:ID_BYTES_MAX]
    except (ValueError, RecursionError):
        return None
