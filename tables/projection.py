"""What a conversation's claims say is current, now and at any earlier seq."""

from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import Literal

from turnfold.schemas.events import Claim, Subject
from turnfold.schemas.outputs import Conflict, ConflictStatus, StateChange
from turnfold.tables.changes import Changes
from turnfold.tables.contest import Contender, Contest, Standing, deciding_rule
from turnfold.tables.projection_hash import EMPTY_HASH, hash_text, standing_digest
from turnfold.tables.ranking import Ranking
from turnfold.tables.timing import time_of

ClaimClass = Literal["current", "conflicting", "superseded", "historical"]

EVENT_IDS_MAX = 100
"""In one conflict or provenance record."""

# Measured with tracemalloc; tests/tables/test_memory.py holds them to it.
_CONTENDER_BYTES = 250
_SUBJECT_BYTES = 280


class Projection:
    """Every subject's contest, and a journal of their standings."""

    __slots__ = (
        "_hash",
        "_hash_total",
        "_hashed",
        "_ranks",
        "_reducer_version",
        "claim_seqs",
        "contests",
        "journal",
        "open_conflicts",
        "size",
    )

    def __init__(self, ranking: Ranking) -> None:
        self._ranks = ranking.ranks
        self._reducer_version = ranking.reducer_version
        self.claim_seqs: list[int] = []
        self.contests: dict[Subject, Contest] = {}
        self.journal: list[Standing] = []
        self.open_conflicts = 0
        self.size = 0
        self._hashed = 0
        self._hash_total = 0
        self._hash = EMPTY_HASH

    def apply(self, event: Claim, changes: Changes | None) -> None:
        self.claim_seqs.append(event.seq)
        rank = self._ranks[event.kind].get(event.authority)
        subject, state = event.subject, event.state
        if rank is None or subject is None or state is None:
            return
        contest = self.contests.get(subject)
        if contest is None:
            contest = self.contests[subject] = Contest(subject, rank)
            self.size += _SUBJECT_BYTES + len(subject.type) + len(subject.id)
        elif rank < contest.rank:
            return

        time = time_of(event)
        claim = Contender(
            event.seq, event.event_id, state, rank, event.version, time, time != event.observed_at
        )
        before = contest.standing
        after = contest.enter(claim, len(self.journal))
        if after is None:
            # Another claim with its version may yet make it a peer.
            self.size += 0 if claim.version is None else _CONTENDER_BYTES + len(state)
            return
        self.size += _CONTENDER_BYTES + len(state)
        self.journal.append(after)

        if after.conflict is not None or (before is not None and before.conflict is not None):
            self._note_conflict(event, before, after, changes)
        elif before is not None and before.winner.state == after.winner.state:
            return
        if changes is None:
            return
        was, now = () if before is None else before.states(), after.states()
        if was != now:
            rule = deciding_rule(claim, before, after)
            changes.state.append(
                StateChange(
                    event.conversation_id,
                    event.seq,
                    self._reducer_version,
                    subject,
                    was,
                    now,
                    event.event_id,
                    rule,
                )
            )

    def _note_conflict(
        self, event: Claim, before: Standing | None, after: Standing, changes: Changes | None
    ) -> None:
        steps: list[tuple[ConflictStatus, Standing]] = []
        if before is not None and before.conflict is after.conflict:
            steps.append(("grown", after))
        else:
            if before is not None and before.conflict is not None:
                self.open_conflicts -= 1
                steps.append(("resolved", before))
            if after.conflict is not None:
                self.open_conflicts += 1
                steps.append(("opened", after))
        if changes is not None:
            changes.conflicts += [self._conflict_record(event, *step) for step in steps]

    def _conflict_record(self, event: Claim, status: ConflictStatus, standing: Standing) -> Conflict:
        event_ids = tuple([claim.event_id for claim in standing.claims(EVENT_IDS_MAX)])
        return Conflict(
            event.conversation_id,
            event.seq,
            self._reducer_version,
            subject=standing.subject,
            status=status,
            states=standing.states(),
            event_ids=event_ids,
            event_ids_omitted=standing.claim_count - len(event_ids),
            event_id=event.event_id,
            resolved_by=event.event_id if status == "resolved" else None,
        )

    def hash(self) -> str:
        """Digests only the subjects that changed since it was last asked for."""
        end = len(self.journal)
        if self._hashed != end:
            total = self._hash_total
            for before, after in self.net_changes(self._hashed, end):
                total += standing_digest(after) - standing_digest(before)
            self._hashed, self._hash_total, self._hash = end, total, hash_text(total)
        return self._hash

    def journal_length_at(self, seq: int) -> int:
        journal = self.journal
        if not journal or journal[-1].seq <= seq:
            return len(journal)
        return bisect_right(journal, seq, key=attrgetter("seq"))

    def net_changes(self, start: int, end: int) -> list[tuple[Standing | None, Standing]]:
        """Each subject in `journal[start:end]`, with its standings before and after that stretch."""
        journal = self.journal
        replaced: dict[int, Standing | None] = {}
        for standing in journal[start:end]:
            earlier = standing.replaces
            if earlier is None:
                replaced[standing.index] = None
            else:
                replaced[standing.index] = journal[earlier] if earlier < start else replaced.pop(earlier)
        return [(before, journal[index]) for index, before in replaced.items()]

    def standings(self) -> Iterator[Standing]:
        return (contest.standing for contest in self.contests.values() if contest.standing is not None)

    def standings_at(self, seq: int) -> dict[Subject, Standing]:
        return {standing.subject: standing for standing in self.journal[: self.journal_length_at(seq)]}

    def stands(self, claim: Claim) -> bool:
        """Whether it is current or conflicting."""
        contest = None if claim.subject is None else self.contests.get(claim.subject)
        standing = None if contest is None else contest.standing
        return standing is not None and any(other.seq == claim.seq for other in standing.claims())

    def standing_classes(self) -> dict[int, ClaimClass]:
        """The current and conflicting claims, by seq."""
        return {
            claim.seq: class_of_standing(standing)
            for standing in self.standings()
            for claim in standing.claims()
        }


def class_of_standing(standing: Standing) -> Literal["current", "conflicting"]:
    return "current" if standing.conflict is None else "conflicting"


def class_of_loser(claim: Claim) -> ClaimClass:
    """An assertion that does not stand is wrong by now. A change or an observation still happened."""
    return "superseded" if claim.kind == "current_state_assertion" else "historical"
