"""What each reply was built on."""

from itertools import islice

from msgspec import Struct
from sortedcontainers import SortedList

from turnfold.schemas.events import Message, Subject
from turnfold.schemas.outputs import BasisKind, Provenance
from turnfold.tables.contest import Contender, Standing, states_of
from turnfold.tables.projection import EVENT_IDS_MAX, Projection
from turnfold.tables.projection_hash import EMPTY_HASH, hash_text, standing_digest


class Basis(Struct, frozen=True, gc=False):
    kind: BasisKind
    watermark: int


def basis_of(event: Message) -> Basis:
    declared = event.basis_watermark
    if declared is not None and declared < event.seq:
        return Basis("declared", declared)
    return Basis("inferred", event.seq - 1)


class Reply(Struct, gc=False):
    """An assistant row that ended at `seq`. With the projection's journal, this gives its record."""

    seq: int
    message_id: str
    turn_id: str
    prompt_event_id: str | None
    basis: Basis


class BasisReader:
    """The projection as of a basis. It moves along the journal, so a reply costs the claims since the last.

    This is only a cache: a record is the same whatever was read before it.
    """

    __slots__ = (
        "_at",
        "_claims",
        "_compared",
        "_event_ids",
        "_hash",
        "_hash_total",
        "_projection",
        "_stale",
        "_stale_subjects",
    )

    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self._at = 0
        self._claims = SortedList()
        self._event_ids: tuple[str, ...] = ()
        self._hash_total = 0
        self._hash = EMPTY_HASH
        # Each subject that is stale after `_compared` journal entries, with its states at the basis.
        self._compared = 0
        self._stale: dict[Subject, tuple[str, ...]] = {}
        self._stale_subjects: tuple[Subject, ...] = ()

    def record(self, conversation_id: str, reducer_version: str, reply: Reply) -> Provenance:
        basis = reply.basis
        self._move(self._projection.journal_length_at(basis.watermark))
        self._compare(self._projection.journal_length_at(reply.seq))
        prompt = () if reply.prompt_event_id is None else (reply.prompt_event_id,)
        event_ids = (prompt + self._event_ids)[:EVENT_IDS_MAX]
        return Provenance(
            conversation_id,
            reply.seq,
            reducer_version,
            reply.message_id,
            reply.turn_id,
            basis.kind,
            basis.watermark,
            self._hash,
            event_ids,
            len(prompt) + len(self._claims) - len(event_ids),
            self._stale_subjects,
        )

    def _move(self, to: int) -> None:
        if to == self._at:
            return
        for earlier, later in self._projection.net_changes(min(self._at, to), max(self._at, to)):
            old, new = (earlier, later) if to > self._at else (later, earlier)
            self._hash_total += standing_digest(new) - standing_digest(old)
            for claim in _claims_only_in(old, new):
                self._claims.remove((claim.seq, claim.event_id))
            for claim in _claims_only_in(new, old):
                self._claims.add((claim.seq, claim.event_id))
        self._at = to
        self._hash = hash_text(self._hash_total)
        self._event_ids = tuple([event_id for _, event_id in islice(self._claims, EVENT_IDS_MAX)])
        self._forget_stale()

    def _compare(self, end: int) -> None:
        if end < self._compared:
            self._forget_stale()
        if end == self._compared:
            return
        for before, after in self._projection.net_changes(self._compared, end):
            at_basis = self._stale.pop(after.subject) if after.subject in self._stale else states_of(before)
            if at_basis != after.states():
                self._stale[after.subject] = at_basis
        self._compared, self._stale_subjects = end, tuple(sorted(self._stale))

    def _forget_stale(self) -> None:
        self._compared, self._stale, self._stale_subjects = self._at, {}, ()


def _claims_only_in(standing: Standing | None, other: Standing | None) -> list[Contender]:
    """What to swap between two standings: all, unless they are one conflict at two sizes."""
    if standing is None:
        return []
    if other is not None and standing.conflict is not None and standing.conflict is other.conflict:
        return standing.conflict.claims[other.claim_count : standing.claim_count]
    return standing.claims()
