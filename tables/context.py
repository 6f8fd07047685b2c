"""What a model should read for an input, and whether a runtime's stored session is still good."""

from itertools import groupby
from typing import Literal

from msgspec import Struct

from turnfold.schemas.events import Claim, Delivery, Delta, Event, Message, Part
from turnfold.tables.attachments import (
    ATTACHMENT_COUNT,
    AttachmentMode,
    ContextAttachment,
    prepare_attachments,
)
from turnfold.tables.conversation import Conversation
from turnfold.tables.entries import ClaimEntry, Entry, Item, items_of, message_items, size_of
from turnfold.tables.errors import UnknownId
from turnfold.tables.projection import class_of_loser

ResumeAnswer = Literal["skip", "rebuild", "warm"]


class Context(Struct):
    conversation_id: str
    watermark: int
    projection_hash: str
    reducer_version: str
    input_event_id: str | None
    since: int | None
    """Set if `entries` follow the context read at this watermark. Otherwise they replace it."""
    entries: list[Entry]
    attachments: list[ContextAttachment]
    notice: str | None
    turns_omitted: int
    claims_omitted: int


def context(
    conversation: Conversation,
    input_event_id: str | None,
    *,
    since: int | None = None,
    attachments: AttachmentMode = "direct",
    attachment_count: int = ATTACHMENT_COUNT,
    budget_bytes: int | None = None,
) -> Context:
    """The context with its input last. Raises UnknownId for an input that was not admitted.

    With `since`, only what follows the context of that watermark, provided that none of it has changed.
    `budget_bytes` bounds the entries' text and data. The input and standing claims may exceed it.
    """
    event = None if input_event_id is None else _input(conversation, input_event_id)
    items, last = _split_input(conversation, event)

    known = 0
    if since is not None:
        earlier, _ = _split_input(_as_of(conversation, since), event)
        if [item.entry for item in earlier] == [item.entry for item in items[: len(earlier)]]:
            known = len(earlier)
        else:
            since = None

    new = items[known:]
    kept = (
        new if budget_bytes is None else _fit(new, budget_bytes - sum(size_of(item.entry) for item in last))
    )
    files = [file for item in (*items[:known], *kept, *last) for file in item.attachments]
    prepared, notice = prepare_attachments(files, attachments, attachment_count)
    return Context(
        conversation_id=conversation.conversation_id,
        watermark=conversation.watermark,
        projection_hash=conversation.projection.hash(),
        reducer_version=conversation.ranking.reducer_version,
        input_event_id=input_event_id,
        since=since,
        entries=[item.entry for item in (*kept, *last)],
        attachments=prepared,
        notice=notice,
        turns_omitted=_turn_count(new) - _turn_count(kept),
        claims_omitted=_claim_count(new) - _claim_count(kept),
    )


def resume(
    conversation: Conversation,
    input_event_id: str,
    watermark: int | None = None,
    projection_hash: str | None = None,
    reducer_version: str | None = None,
) -> ResumeAnswer:
    """Takes what was stored with a runtime's session. Raises UnknownId for an input that was not admitted."""
    event = _input(conversation, input_event_id)
    projection, transcript = conversation.projection, conversation.session.transcript
    if isinstance(event, Claim) and class_of_loser(event) == "superseded" and not projection.stands(event):
        return "skip"
    if projection_hash and projection_hash != projection.hash():
        return "rebuild"
    if reducer_version and reducer_version != conversation.ranking.reducer_version:
        return "rebuild"
    # Of the last two of each kind, one at most is the input.
    latest = projection.claim_seqs[-2:]
    latest += [row.native_seq for row in transcript.prompts[-2:] if row.message_id != _message_id(event)]
    latest += transcript.rewritten_seqs[-2:]
    return "rebuild" if any(seq > (watermark or 0) and seq != event.seq for seq in latest) else "warm"


def _input(conversation: Conversation, event_id: str) -> Event:
    seq = conversation.seq_of(event_id)
    if seq is None:
        raise UnknownId(f"conversation {conversation.conversation_id!r} has no event {event_id!r}")
    return conversation.history.event(seq)


def _message_id(event: Event | None) -> str | None:
    return event.message_id if isinstance(event, Message | Part | Delta | Delivery) else None


def _split_input(conversation: Conversation, event: Event | None) -> tuple[list[Item], list[Item]]:
    """Everything but the input; and the input's own entry, if it has one."""
    message_id = _message_id(event)
    others: list[Item] = []
    last: list[Item] = []
    for item in items_of(conversation):
        if isinstance(item.entry, ClaimEntry):
            is_input = event is not None and item.entry.seq == event.seq
        else:
            is_input = item.entry.message_id == message_id
        (last if is_input else others).append(item)
    row = None if message_id is None else conversation.session.transcript.rows.get(message_id)
    if row is not None and not row.native_seq:
        # The one synthetic row that a model reads is the prompt that it is about to answer.
        last = message_items(conversation, [(row, 0)])
    return others, last


def _as_of(conversation: Conversation, seq: int) -> Conversation:
    if seq >= conversation.watermark:
        return conversation
    earlier = Conversation(conversation.conversation_id, conversation.ranking)
    for event in conversation.events(range(1, seq + 1)):
        earlier.admit(event)
    return earlier


def _fit(items: list[Item], budget_bytes: int) -> list[Item]:
    """Drops the oldest turns whole, each with the historical claims that follow it."""
    excess = sum(size_of(item.entry) for item in items) - budget_bytes
    kept = []
    for _, section in groupby(items, key=lambda item: item.section):
        is_dropped = excess > 0
        for item in section:
            if is_dropped and not (
                isinstance(item.entry, ClaimEntry) and item.entry.claim_class != "historical"
            ):
                excess -= size_of(item.entry)
            else:
                kept.append(item)
    return kept


def _turn_count(items: list[Item]) -> int:
    return len({item.section for item in items if not isinstance(item.entry, ClaimEntry)})


def _claim_count(items: list[Item]) -> int:
    return sum(isinstance(item.entry, ClaimEntry) for item in items)
