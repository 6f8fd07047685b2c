"""Which of one subject's claims stand."""

from itertools import islice

from msgspec import Struct

from turnfold.schemas.events import Subject
from turnfold.schemas.outputs import DecidedBy
from turnfold.tables.ranking import same_authority


class Contender(Struct, gc=False):
    """What ranking needs of a claim."""

    seq: int
    event_id: str
    state: str
    rank: int
    version: int | None
    time: int
    borrowed: bool


class Peers:
    """Claims on equal evidence. It only grows, so a length names any of its earlier forms."""

    __slots__ = ("claims", "latest", "states")

    def __init__(self, first: Contender) -> None:
        self.claims = [first]
        self.latest = first
        self.states = {first.state: None}

    def add(self, claim: Contender) -> None:
        self.claims.append(claim)
        self.states[claim.state] = None
        if claim.time >= self.latest.time:
            self.latest = claim


class Standing(Struct, gc=False):
    """A subject's current claim, or its conflicting ones, from the event `seq` on."""

    seq: int
    subject: Subject
    winner: Contender
    index: int
    """Its place in the projection's journal."""
    replaces: int | None
    """The place of the subject's standing before it."""
    conflict: Peers | None = None
    claim_count: int = 1
    state_count: int = 1

    def states(self) -> tuple[str, ...]:
        if self.conflict is None:
            return (self.winner.state,)
        return tuple(sorted(islice(self.conflict.states, self.state_count)))

    def claims(self, limit: int | None = None) -> list[Contender]:
        """By seq."""
        if self.conflict is None:
            return [self.winner]
        return self.conflict.claims[: min(self.claim_count, limit or self.claim_count)]


def states_of(standing: Standing | None) -> tuple[str, ...]:
    return () if standing is None else standing.states()


class Contest(Struct, gc=False):
    """Of a subject's claims at the highest rank, those that can still win.

    Versioned and unversioned claims are kept apart. A higher version can drop the claim that
    outlasted an unversioned one, which then returns.
    """

    subject: Subject
    rank: int
    standing: Standing | None = None
    versioned: Peers | None = None
    """The claims with the highest version."""
    unversioned: Contender | None = None
    """The latest claim with no version."""
    tied: Peers | None = None
    """Once a second claim has that time: those whose time is not borrowed."""

    def enter(self, claim: Contender, index: int) -> Standing | None:
        """Takes a claim of at least this rank. Returns the new standing, if there is one."""
        if claim.rank > self.rank:
            self.rank = claim.rank
            self.versioned = self.unversioned = self.tied = None

        if claim.version is not None:
            self._enter_versioned(claim, claim.version)
        elif self.unversioned is None or claim.time > self.unversioned.time:
            self.unversioned, self.tied = claim, None
        elif claim.time == self.unversioned.time:
            self._enter_tied(claim, self.unversioned)
        else:
            return None

        winner, peers = (claim, None) if self.versioned is self.tied is None else self._decide()
        before = self.standing
        after = Standing(claim.seq, self.subject, winner, index, None if before is None else before.index)
        if peers is not None and len(peers.states) > 1:
            after.conflict, after.claim_count, after.state_count = peers, len(peers.claims), len(peers.states)
        if before is not None and before.winner is winner and before.claim_count == after.claim_count:
            return None
        self.standing = after
        return after

    def _enter_versioned(self, claim: Contender, version: int) -> None:
        highest = None if self.versioned is None else self.versioned.latest.version
        if highest is None or version > highest:
            self.versioned = Peers(claim)
        elif self.versioned is not None and version == highest:
            self.versioned.add(claim)

    def _enter_tied(self, claim: Contender, latest: Contender) -> None:
        self.unversioned = claim
        if self.tied is None and not latest.borrowed:
            self.tied = Peers(latest)
        if not claim.borrowed and self.tied is not None:
            self.tied.add(claim)

    def _decide(self) -> tuple[Contender, Peers | None]:
        """The winner is the latest by time, then by seq."""
        plain, versioned = self.unversioned, self.versioned
        if versioned is not None:
            latest = versioned.latest
            if plain is None or (latest.time, latest.seq) > (plain.time, plain.seq):
                return latest, versioned
        assert plain is not None
        return plain, None if plain.borrowed else self.tied


def deciding_rule(claim: Contender, before: Standing | None, after: Standing) -> DecidedBy:
    """The first rule that tells `claim` from the winner before it, or the one on which the two tie."""
    if before is None:
        return "admission"
    rival = before.winner
    if claim.rank != rival.rank:
        return "kind" if same_authority(claim.rank, rival.rank) else "authority"
    if claim.version is not None and rival.version is not None:
        return "version"
    if claim.time != rival.time:
        return "time"
    ties_on_time = (
        after.conflict is not None and claim.version is rival.version is None and not rival.borrowed
    )
    return "time" if ties_on_time else "admission"
