"""A topic's records for people, one line each. Rich would be too slow for a whole topic."""

import sys
from collections.abc import Iterable
from typing import Any

import click
from msgspec import Struct, json

from turnfold.schemas import events, outputs
from turnfold.streams.client.decoder import TeamRecord, Tombstone, Unreadable
from turnfold.streams.sources.batch import printable

TEXT_CHARACTERS = 80
_COLOURS = {
    **dict.fromkeys(("failed", "error", "opened", "grown", "rejected", "unreadable"), "red"),
    **dict.fromkeys(("completed", "resolved", "state"), "green"),
    **dict.fromkeys(("stale", "incomplete", "attention"), "yellow"),
    **dict.fromkeys(("stopped", "superseded", "tombstone", "delta"), "bright_black"),
}


def show_records(records: Iterable[Struct]) -> None:
    in_colour = sys.stdout.isatty()
    click.echo("\n".join(_line(record, in_colour) for record in records))


def _line(record: Any, in_colour: bool) -> str:
    word, *details = _describe(record)
    place = printable(
        f"{getattr(record, 'conversation_id', None) or '-'} {getattr(record, 'seq', 0) or '-':>5}"
    )
    label = f"{word:<10}"
    if in_colour:
        place, label = click.style(place, dim=True), click.style(label, _COLOURS.get(word, "cyan"))
    return f"{place}  {label}  {printable(' '.join(filter(None, details)))}"


def _describe(record: Any) -> tuple[Any, ...]:
    """A word for what it is, and its details, of which empty ones are left out."""
    match record:
        case events.Envelope():
            return record.__struct_config__.tag, *_event(record)
        case outputs.StateChange():
            change = f"{_states(record.before)} → {_states(record.after)}"
            return "state", _subject(record.subject), change, f"({record.event_id}, by {record.decided_by})"
        case outputs.Conflict():
            return record.status, _subject(record.subject), _states(record.states), f"({record.event_id})"
        case outputs.Provenance():
            stale = ", ".join(map(_subject, record.stale_subjects))
            basis = f"built on seq {record.watermark} ({record.basis})"
            return (
                "stale" if stale else "reply",
                record.message_id,
                basis,
                stale and f"before {stale} changed",
            )
        case outputs.TranscriptRecord(row=outputs.TranscriptRow() as row):
            return row.role, record.message_id, f"in turn {row.turn_id}", row.finish, _error(row.error)
        case outputs.TranscriptRecord(part=outputs.TranscriptPart() as part):
            return (
                "part",
                f"{record.message_id}/{part.part_id}",
                part.part_type,
                part.status,
                _text(part.text),
            )
        case outputs.Turn():
            retry = record.retry and "(can be retried)"
            return record.outcome, record.turn_id, record.model, _error(record.error), retry
        case outputs.Summary():
            word = "attention" if record.attention else "busy" if record.busy else "idle"
            conflicts = record.open_conflicts and f"open conflicts: {record.open_conflicts}"
            return word, f"hash {record.projection_hash[:12]}", conflicts
        case outputs.DeadLetter():
            from turnfold.streams.cli.render_text import moment  # It imports Rich.

            return "rejected", moment(record.appended_at), record.event_id, *_refusal(record)
        case Unreadable():
            return "unreadable", *_refusal(record)
        case TeamRecord():
            return "record", json.encode(record.key).decode(), json.encode(record.value).decode()
        case Tombstone():
            return "tombstone", json.encode(record.key).decode()
    return "setting", json.encode(record).decode()[: 2 * TEXT_CHARACTERS]


def _refusal(record: outputs.DeadLetter | Unreadable) -> tuple[str, ...]:
    reason = record.reason.replace(f" ({record.code})", "")
    return f"events {record.partition}:{record.offset}", f"[{record.code}]", reason


def _event(event: Any) -> tuple[str | None, ...]:
    if isinstance(event, events.Claim):
        version = None if event.version is None else f"v{event.version}"
        subject = _subject(event.subject) if event.subject else None
        return subject, event.state, version, f"({event.kind} by {event.authority})", _text(event.text)
    ids = "/".join(filter(None, (getattr(event, name, None) for name in ("message_id", "part_id"))))
    words = (
        getattr(event, name, None) for name in ("role", "part_type", "signal", "status", "reason", "finish")
    )
    return ids, *words, _error(getattr(event, "error", None)), _text(getattr(event, "text", None))


def _subject(subject: events.Subject) -> str:
    return f"{subject.type} {subject.id}"


def _states(states: tuple[str, ...]) -> str:
    return " vs ".join(states) or "none"


def _error(error: events.Error | None) -> str | None:
    return f"{error.name} {_text(error.message) or ''}".rstrip() if error else None


def _text(text: str | None) -> str | None:
    return text and f'"{text[:TEXT_CHARACTERS]}{"…" if len(text) > TEXT_CHARACTERS else ""}"'
