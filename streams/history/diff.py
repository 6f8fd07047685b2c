"""What another list of authorities would change."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import chain
from typing import Any

from msgspec import Struct

from turnfold.schemas.events import Subject
from turnfold.streams.history.folding import AsOf, Fold
from turnfold.streams.history.source import Source
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking
from turnfold.tables.snapshot import subjects


class Side(Struct):
    """A subject under one list. It has no states if none of its claims competes."""

    states: list[str] = []
    authority: str | None = None
    event_ids: list[str] = []


class SubjectDifference(Struct):
    conversation_id: str
    subject: Subject
    before: list[str]
    after: list[str]
    before_authority: str | None
    after_authority: str | None
    before_event_ids: list[str]
    after_event_ids: list[str]


def differences(source: Source, other: Ranking, as_of: AsOf | None = None) -> Iterator[SubjectDifference]:
    """Each subject whose states differ between the source's ranking and `other`, in order."""
    return chain.from_iterable(source.map(partial(_differences, other, as_of)))


def _differences(other: Ranking, as_of: AsOf | None, fold: Fold) -> list[SubjectDifference]:
    conversation = fold.run(as_of)
    # Only claims decide a state, and these already have their order and their times.
    alternative = Conversation(conversation.conversation_id, other)
    for claim in conversation.events(conversation.projection.claim_seqs):
        alternative.admit(copy(claim))
    was, would_be = _sides(conversation), _sides(alternative)
    pairs = ((name, was.get(name, Side()), would_be.get(name, Side())) for name in sorted(was | would_be))
    return [
        SubjectDifference(
            conversation.conversation_id,
            subject,
            *(before.states, after.states),
            *(before.authority, after.authority),
            *(before.event_ids, after.event_ids),
        )
        for subject, before, after in pairs
        if before.states != after.states
    ]


def _sides(conversation: Conversation) -> dict[Subject, Side]:
    found = subjects(conversation)
    winners: list[Any] = conversation.events(conversation.seq_of(each["event_ids"][0]) or 0 for each in found)
    return {
        winner.subject: Side(each["states"], winner.authority, each["event_ids"])
        for each, winner in zip(found, winners, strict=True)
    }
