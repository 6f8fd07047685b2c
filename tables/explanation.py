"""Why a state is current, and what a reply was built on."""

from typing import Literal, cast

from msgspec import Struct

from turnfold.schemas.events import Claim, Kind, Subject
from turnfold.schemas.outputs import BasisKind, DecidedBy
from turnfold.tables.contest import Standing, states_of
from turnfold.tables.conversation import Conversation
from turnfold.tables.errors import UnknownId
from turnfold.tables.projection import ClaimClass, class_of_loser, class_of_standing
from turnfold.tables.ranking import Ranking, same_authority
from turnfold.tables.timing import time_of

Rule = DecidedBy | Literal["observation", "unlisted_authority", "unopposed"]

_RULES_IN_ORDER: tuple[Rule, ...] = ("unopposed", "authority", "kind", "version", "time", "admission")


class Verdict(Struct, rename={"claim_class": "class"}):
    event_id: str
    seq: int
    claim_class: ClaimClass
    rule: Rule
    """What it lost on, or tied on. For the current claim, the last rule needed to tell it from the rest."""
    reason: str
    kind: Kind
    authority: str
    state: str | None
    version: int | None
    time: int
    borrowed: bool
    text: str | None


class SubjectExplanation(Struct):
    conversation_id: str
    watermark: int
    subject: Subject
    status: Literal["current", "conflicting"] | None
    """None if no claim competes."""
    states: tuple[str, ...]
    claims: list[Verdict]


class BasisClaim(Struct, rename={"claim_class": "class"}):
    event_id: str
    seq: int
    claim_class: ClaimClass
    subject: Subject
    state: str


class StaleSubject(Struct):
    subject: Subject
    then: tuple[str, ...]
    """Its states at the basis."""
    now: tuple[str, ...]
    """Its states at the reply's end."""


class ReplyExplanation(Struct):
    conversation_id: str
    message_id: str
    turn_id: str
    seq: int
    """The event that ended the reply."""
    reducer_version: str
    basis: BasisKind
    watermark: int
    projection_hash: str
    prompt_event_id: str | None
    event_ids: list[str]
    """As in the provenance record, with none omitted."""
    claims: list[BasisClaim]
    stale: list[StaleSubject]


def explain_subject(conversation: Conversation, subject: Subject) -> SubjectExplanation:
    """Every claim about a subject, by seq. Raises UnknownId if there is none."""
    projection = conversation.projection
    logged = cast("list[Claim]", conversation.events(projection.claim_seqs))
    claims = [claim for claim in logged if claim.subject == subject]
    if not claims:
        about = f"{subject.type!r} {subject.id!r}"
        raise UnknownId(f"conversation {conversation.conversation_id!r} has no claim about {about}")
    contest = projection.contests.get(subject)
    standing = None if contest is None else contest.standing
    rulings = _rulings(claims, standing, conversation.ranking)
    classes = {claim.seq: class_of_standing(standing) for claim in standing.claims()} if standing else {}
    return SubjectExplanation(
        conversation_id=conversation.conversation_id,
        watermark=conversation.watermark,
        subject=subject,
        status=None if standing is None else class_of_standing(standing),
        states=states_of(standing),
        claims=[
            _verdict(claim, classes.get(claim.seq) or class_of_loser(claim), *rulings[claim.seq])
            for claim in claims
        ],
    )


def _verdict(claim: Claim, claim_class: ClaimClass, rule: Rule, reason: str) -> Verdict:
    return Verdict(
        event_id=claim.event_id,
        seq=claim.seq,
        claim_class=claim_class,
        rule=rule,
        reason=reason,
        kind=claim.kind,
        authority=claim.authority,
        state=claim.state,
        version=claim.version,
        time=time_of(claim),
        borrowed=time_of(claim) != claim.observed_at,
        text=claim.text,
    )


def _rulings(claims: list[Claim], standing: Standing | None, ranking: Ranking) -> dict[int, tuple[Rule, str]]:
    rulings: dict[int, tuple[Rule, str]] = {}
    ranks = {}
    for claim in claims:
        if claim.kind == "historical_observation":
            rulings[claim.seq] = "observation", "an observation never competes"
        elif claim.authority not in ranking.authorities:
            rulings[claim.seq] = "unlisted_authority", f"{claim.authority} is not on the list of authorities"
        else:
            ranks[claim.seq] = ranking.ranks[claim.kind][claim.authority]
    if standing is None:
        return rulings

    rivals = {claim.seq: claim for claim in claims if claim.seq in ranks}
    winner, top = rivals[standing.winner.seq], standing.winner.rank
    versions = [claim.version for claim in rivals.values() if ranks[claim.seq] == top]
    highest = max((version for version in versions if version is not None), default=None)
    for peer in standing.claims():
        del rivals[peer.seq]
    for seq, rival in rivals.items():
        if not same_authority(ranks[seq], top):
            rulings[seq] = "authority", f"{winner.authority} outranks {rival.authority}"
        elif ranks[seq] != top:
            rulings[seq] = "kind", "an assertion outranks a change"
        elif rival.version is not None and rival.version != highest:
            rulings[seq] = "version", f"version {rival.version} is below {highest}"
        elif time_of(rival) != time_of(winner):
            rulings[seq] = "time", f"{winner.event_id} has a later time"
        else:
            rulings[seq] = "admission", f"{winner.event_id} has the same time, and was admitted later"

    ruling = _standing_ruling(standing, [rulings[seq][0] for seq in rivals])
    return rulings | {claim.seq: ruling for claim in standing.claims()}


def _standing_ruling(standing: Standing, lost_on: list[Rule]) -> tuple[Rule, str]:
    if standing.conflict is not None:
        tied_on: Rule = "time" if standing.winner.version is None else "version"
        return tied_on, f"a claim of the same authority, kind and {tied_on} gives another state"
    rule = max(lost_on, key=_RULES_IN_ORDER.index, default=_RULES_IN_ORDER[0])
    return rule, "no other claim competes" if rule == "unopposed" else f"it beats its closest rival on {rule}"


def explain_reply(conversation: Conversation, message_id: str) -> ReplyExplanation:
    """A reply's whole basis. Raises UnknownId unless the message is an assistant row that has ended."""
    projection, session = conversation.projection, conversation.session
    reply = session.replies.get(message_id)
    if reply is None:
        raise UnknownId(_why_no_reply(conversation, message_id))
    record = session.provenance(reply)
    then, now = (projection.standings_at(seq) for seq in (reply.basis.watermark, reply.seq))
    claims = [
        BasisClaim(claim.event_id, claim.seq, class_of_standing(standing), standing.subject, claim.state)
        for standing in then.values()
        for claim in standing.claims()
    ]
    claims.sort(key=lambda claim: claim.seq)
    prompt = [] if reply.prompt_event_id is None else [reply.prompt_event_id]
    return ReplyExplanation(
        conversation_id=conversation.conversation_id,
        message_id=message_id,
        turn_id=reply.turn_id,
        seq=reply.seq,
        reducer_version=record.reducer_version,
        basis=record.basis,
        watermark=record.watermark,
        projection_hash=record.projection_hash,
        prompt_event_id=reply.prompt_event_id,
        event_ids=prompt + [claim.event_id for claim in claims],
        claims=claims,
        stale=[
            StaleSubject(subject, states_of(then.get(subject)), now[subject].states())
            for subject in record.stale_subjects
        ],
    )


def _why_no_reply(conversation: Conversation, message_id: str) -> str:
    row = conversation.session.transcript.rows.get(message_id)
    if row is None:
        return f"conversation {conversation.conversation_id!r} has no reply {message_id!r}"
    if row.role == "user":
        return f"message {message_id!r} is a prompt; name one of its replies"
    return f"reply {message_id!r} has not ended, so it has no provenance yet"
