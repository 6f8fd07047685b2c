"""What a model reads, in order: messages and claims."""

from bisect import bisect_left
from itertools import accumulate
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from turnfold.schemas.events import Claim, Error, Kind, Role, Subject
from turnfold.schemas.outputs import TranscriptPart
from turnfold.tables.attachments import ContextAttachment
from turnfold.tables.conversation import Conversation
from turnfold.tables.parts import seqs_of
from turnfold.tables.projection import ClaimClass, class_of_loser
from turnfold.tables.row import Row


class MessageEntry(Struct, tag="message"):
    message_id: str
    role: Role
    turn_id: str
    error: Error | None
    parts: list[TranscriptPart]
    """A prompt's files have no `url` here: they are among the attachments."""


class ClaimEntry(Struct, tag="claim", rename={"claim_class": "class"}):
    """A claim's text under its header."""

    event_id: str
    seq: int
    claim_class: ClaimClass
    kind: Kind
    authority: str
    subject: Subject | None
    state: str | None
    version: int | None
    revision: str | None
    observed_at: int | None
    occurred_at: int | None
    admitted_at: int | None
    text: str | None


Entry = MessageEntry | ClaimEntry


class Item(Struct):
    """An entry, with what it brings and where it stands."""

    entry: Entry
    attachments: list[ContextAttachment]
    section: int
    """How many turns open at or before it."""


def items_of(conversation: Conversation) -> list[Item]:
    """The native rows in order, with each claim after the last turn that opened before it was admitted."""
    rows: list[tuple[Row, int]] = []
    opened_seqs = []
    for turn in conversation.session.turns:
        if listed := [row for row in turn.rows() if row.shown and row.native_seq]:
            opened_seqs.append(turn.opener.native_seq or min(row.native_seq for row in listed))
            rows += [(row, len(opened_seqs)) for row in listed]
    items = message_items(conversation, rows)

    # For each turn, the earliest opening from it on. That ascends, even where turns arrived out of order.
    earliest = list(accumulate(reversed(opened_seqs), min))[::-1]
    classes = conversation.projection.standing_classes()
    for claim in cast("list[Claim]", conversation.events(conversation.projection.claim_seqs)):
        claim_class = classes.get(claim.seq) or class_of_loser(claim)
        if claim_class != "superseded":
            items.append(_claim_item(claim, claim_class, bisect_left(earliest, claim.seq)))
    return sorted(items, key=lambda item: item.section)


def message_items(conversation: Conversation, rows: list[tuple[Row, int]]) -> list[Item]:
    """Takes each row with its section."""
    events = conversation.history.by_seq(seqs_of(part for row, _ in rows for part in row.visible_parts()))
    items = []
    for row, section in rows:
        parts, attachments = [], []
        for logged in row.visible_parts():
            part = logged.show(events)
            if row.role == "user" and part.part_type == "file" and part.url is not None:
                attachments.append(ContextAttachment(part.part_id, part.mime, part.url, logged.seq))
                part = replace(part, url=None)
            parts.append(part)
        entry = MessageEntry(row.message_id, row.role, row.turn_id, row.error, parts)
        items.append(Item(entry, attachments, section))
    return items


def _claim_item(claim: Claim, claim_class: ClaimClass, section: int) -> Item:
    entry = ClaimEntry(
        event_id=claim.event_id,
        seq=claim.seq,
        claim_class=claim_class,
        kind=claim.kind,
        authority=claim.authority,
        subject=claim.subject,
        state=claim.state,
        version=claim.version,
        revision=claim.revision,
        observed_at=claim.observed_at,
        occurred_at=claim.occurred_at,
        admitted_at=claim.admitted_at,
        text=claim.text,
    )
    attachments = [
        ContextAttachment(file.id, file.mime, file.url, claim.seq) for file in claim.attachments or ()
    ]
    return Item(entry, attachments, section)


def size_of(entry: Entry) -> int:
    """The UTF-8 bytes of its text and data."""
    if isinstance(entry, ClaimEntry):
        return len((entry.text or "").encode())
    return sum(len(body.encode()) for part in entry.parts for body in (part.text, part.data) if body)
