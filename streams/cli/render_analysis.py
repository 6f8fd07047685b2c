"""Explanations and differences, for people."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from rich.console import RenderableType
from rich.text import Text

from turnfold.schemas.events import Subject
from turnfold.streams.cli.render_text import (
    CLASS_STYLES,
    counted,
    excerpt,
    moment,
    plain,
    states,
    subject_name,
    table,
    terminal,
)
from turnfold.streams.history.diff import SubjectDifference
from turnfold.tables.explanation import ReplyExplanation, SubjectExplanation, Verdict

KINDS = {
    "historical_observation": "observed",
    "state_change": "changed to",
    "current_state_assertion": "asserted",
}
BASES = {"declared": "as the reply declared", "inferred": "inferred from when the reply began"}
TEXT_CHARACTERS = 100


def show_explanation(explanation: SubjectExplanation | ReplyExplanation) -> None:
    console = terminal()
    for piece in (
        _subject(explanation) if isinstance(explanation, SubjectExplanation) else _reply(explanation)
    ):
        console.print(piece)


def _name(subject: Subject) -> Text:
    return subject_name({"type": subject.type, "id": subject.id})


def _subject(found: SubjectExplanation) -> Iterator[RenderableType]:
    where = plain(f"in {found.conversation_id} as of seq {found.watermark}", "dim")
    yield Text.assemble(_name(found.subject), "  ", states(found.states), "  ", where)
    # Two lines a claim: unlike a table, they fit any width, and thousands of them print quickly.
    width = len(str(found.claims[-1].seq))
    for claim in found.claims:
        yield _verdict(claim, width)


def _verdict(claim: Verdict, width: int) -> Text:
    style, indent = CLASS_STYLES[claim.claim_class], "\n" + " " * (width + 21)
    version = "" if claim.version is None else f", version {claim.version}"
    when = moment(claim.time) + (" (its time of admission)" if claim.borrowed and claim.time else "")
    return Text.assemble(
        (f"\n  seq {claim.seq:>{width}}  ", "dim"),
        (f"{claim.claim_class:<13}", style),
        plain(f"{claim.authority} {KINDS[claim.kind]} "),
        plain(claim.state, "bold"),
        version,
        plain(f"  {claim.event_id}  {when}".rstrip(), "dim"),
        indent,
        plain(claim.reason, style),
        *((indent, excerpt(f'"{claim.text}"', TEXT_CHARACTERS, "dim italic")) if claim.text else ()),
    )


def _reply(found: ReplyExplanation) -> Iterator[RenderableType]:
    where = plain(f"in {found.conversation_id}, turn {found.turn_id}, ended at seq {found.seq}", "dim")
    yield Text.assemble("reply ", plain(found.message_id, "bold"), "  ", where)
    yield Text(f"\nBuilt on the conversation as of seq {found.watermark}, {BASES[found.basis]}.")
    yield plain(f"  prompt event     {found.prompt_event_id or 'none'}", "dim")
    yield plain(f"  projection hash  {found.projection_hash}", "dim")
    if found.claims:
        rows: list[list[Text | str]] = [
            [
                str(claim.seq),
                _name(claim.subject),
                plain(claim.state),
                Text(claim.claim_class, CLASS_STYLES[claim.claim_class]),
                plain(claim.event_id, "dim"),
            ]
            for claim in found.claims
        ]
        yield ""
        yield table({"seq": False, "subject": True, "state": True, "then": False, "event": True}, rows)
    else:
        yield Text("  No subject had a state then.", "dim")
    if not found.stale:
        yield Text("\nNothing changed before it ended.", "green")
        return
    yield Text(f"\nStale: {counted(len(found.stale), 'subject')} changed before it ended.", "yellow")
    for stale in found.stale:
        yield Text.assemble("  ", _name(stale.subject), "  ", states(stale.then), " → ", states(stale.now))


def show_differences(differences: Iterable[SubjectDifference]) -> None:
    console, subjects, conversations = terminal(), 0, 0
    for conversation_id, group in groupby(differences, attrgetter("conversation_id")):
        lines = [
            Text.assemble(
                *("  ", _name(each.subject), "  "),
                *(_side(each.before, each.before_authority), " → ", _side(each.after, each.after_authority)),
            )
            for each in group
        ]
        console.print(Text("\n").join([plain(conversation_id, "bold"), *lines]), soft_wrap=True)
        subjects, conversations = subjects + len(lines), conversations + 1
    if subjects:
        console.print(
            f"\n{counted(subjects, 'subject')} in {counted(conversations, 'conversation')} would change."
        )
    else:
        console.print("No subject would change.")


def _side(names: list[str], authority: str | None) -> Text:
    return Text.assemble(states(names), plain(f" ({authority})" if authority else "", "dim"))
