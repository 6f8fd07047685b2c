"""Everything that is true of a conversation, as plain dicts and lists."""

from operator import attrgetter
from typing import Any, cast

from msgspec import Struct, to_builtins
from msgspec.structs import asdict

from turnfold.schemas.events import Claim
from turnfold.tables.conversation import Conversation
from turnfold.tables.parts import seqs_of
from turnfold.tables.projection import class_of_loser, class_of_standing
from turnfold.tables.records import row_record
from turnfold.tables.timing import time_of

Json = dict[str, Any]


def snapshot(conversation: Conversation) -> Json:
    """Reads the archive once for the claims and once for the parts."""
    summary, session = conversation.summary(), conversation.session
    return {
        "conversation_id": conversation.conversation_id,
        "watermark": summary.watermark,
        "projection_hash": summary.projection_hash,
        "reducer_version": summary.reducer_version,
        "busy": summary.busy,
        "attention": summary.attention,
        "open_conflicts": summary.open_conflicts,
        "reverted": bool(session.transcript.hidden),
        "subjects": subjects(conversation),
        "claims": _claims(conversation),
        "transcript": _transcript(conversation),
        "turns": [
            _fields(session.turn_record(turn, summary.watermark), "conversation_id", "seq", "reducer_version")
            for turn in session.turns
            if turn.shown
        ],
        "retry": to_builtins(session.retry),
        "provenance": [_provenance(session.provenance(reply)) for reply in session.replies.values()],
    }


def subjects(conversation: Conversation) -> list[Json]:
    return [
        {
            "type": standing.subject.type,
            "id": standing.subject.id,
            "status": class_of_standing(standing),
            "states": list(standing.states()),
            "event_ids": [claim.event_id for claim in standing.claims()],
        }
        for standing in sorted(conversation.projection.standings(), key=attrgetter("subject"))
    ]


def _claims(conversation: Conversation) -> list[Json]:
    projection = conversation.projection
    classes = projection.standing_classes()
    return [
        {
            "event_id": claim.event_id,
            "seq": claim.seq,
            "class": classes.get(claim.seq) or class_of_loser(claim),
            "kind": claim.kind,
            "authority": claim.authority,
            "subject": claim.subject and {"type": claim.subject.type, "id": claim.subject.id},
            "state": claim.state,
            "version": claim.version,
            "time": time_of(claim),
            "text": claim.text,
        }
        for claim in cast("list[Claim]", conversation.events(projection.claim_seqs))
    ]


def _transcript(conversation: Conversation) -> list[Json]:
    shown = [
        (row, turn, row.visible_parts())
        for turn in conversation.session.turns
        for row in turn.rows()
        if row.shown
    ]
    events = conversation.history.by_seq(seqs_of(part for _, _, parts in shown for part in parts))
    return [
        {
            "message_id": row.message_id,
            **to_builtins(row_record(row, turn)),
            "parts": [asdict(part.show(events)) for part in parts],
        }
        for row, turn, parts in shown
    ]


def _provenance(record: Struct) -> Json:
    fields = _fields(record)
    for name in ("event_ids", "stale_subjects"):
        fields[name] = list(fields[name])
    return fields


def _fields(record: Struct, *left_out: str) -> Json:
    """An output record without what only matters on a topic."""
    fields: Json = to_builtins(record)
    for name in ("truncated", "whole_at", *left_out):
        fields.pop(name, None)
    return fields
