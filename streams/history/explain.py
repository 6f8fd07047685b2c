"""Why a subject is in its state, or what a reply was built on."""

from functools import partial

from turnfold.schemas.events import Subject
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.folding import AsOf, Fold
from turnfold.streams.history.source import Source
from turnfold.streams.sources.batch import printable
from turnfold.tables.errors import UnknownId
from turnfold.tables.explanation import ReplyExplanation, SubjectExplanation, explain_reply, explain_subject

NAMES_SUGGESTED = 3

Explanation = SubjectExplanation | ReplyExplanation


def explain(source: Source, about: Subject | str, as_of: AsOf | None = None) -> Explanation:
    """Of a subject, or of a reply by its message id. The source holds one conversation."""
    [explanation] = source.map(partial(_explain, about, as_of))
    return explanation


def _explain(about: Subject | str, as_of: AsOf | None, fold: Fold) -> Explanation:
    conversation = fold.run(as_of)
    try:
        if isinstance(about, Subject):
            return explain_subject(conversation, about)
        return explain_reply(conversation, about)
    except UnknownId as error:
        if isinstance(about, Subject):
            known = [f"{subject.type} {subject.id}" for subject in conversation.projection.contests]
        else:
            known = list(conversation.session.replies)
        when = f" (as of seq {conversation.watermark})" if as_of else ""
        noun = "subjects" if isinstance(about, Subject) else "replies"
        hint = f"; its latest {noun}: {', '.join(known[-NAMES_SUGGESTED:])}" if known else ""
        raise TurnfoldError(printable(f"{error}{when}{hint}")) from None
