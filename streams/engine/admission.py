"""Decides each input record's fate, and folds the events that are new."""

import logging
from collections import Counter

from turnfold.schemas.outputs import DeadLetter
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import validate
from turnfold.streams.engine.batch import Batch, Group
from turnfold.streams.engine.cache import NOT_A_RULE_FAILURE, Cache
from turnfold.streams.engine.opener import Opener
from turnfold.streams.engine.refusals import dead_letter, turn_away
from turnfold.streams.engine.transaction import Folded
from turnfold.streams.engine.workspace import Workspace

CAREFUL_FOLDS_MAX = 3
"""A conversation's refolds, to tell a failure from its after-effects. Beyond them, all its failures count."""

logger = logging.getLogger("turnfold.admission")


class Admission:
    def __init__(self, workspace: Workspace, cache: Cache) -> None:
        self._workspace, self._cache, self._control = workspace, cache, workspace.control
        self._failed: dict[tuple[str | None, str | None], Rejected] = {}
        """Events on which an agent raised. When they are read again, they become dead letters."""
        self._refolds: Counter[str | None] = Counter()
        self.follow_orders()

    def follow_orders(self) -> None:
        self.opener = Opener(self._workspace, self._cache)
        self._authorities = dict.fromkeys(self._control.generation.authorities)

    def admit(self, batch: Batch) -> None:
        for partition, groups in batch.decode(self._workspace.schemas):
            opened = self.opener.open(batch, partition, groups)
            for conversation_id, group in groups.items():
                found = opened.get(conversation_id)
                if isinstance(found, Folded):
                    self._fold(batch, found, self._without_failed(batch, group) if self._failed else group)
                elif found is None:
                    for at in sorted(group):
                        turn_away(self._control, batch, partition, at, group[at])
                else:
                    rejection = _rule_failed(conversation_id, found)
                    for at, event in group.items():
                        dead_letter(self._control, batch, at, event, rejection)

    def _fold(self, batch: Batch, folded: Folded, group: Group) -> None:
        admit, authorities, changes = folded.conversation.admit, self._authorities, batch.changes
        times, admitted = batch.arrived.times, batch.admitted
        before, history, stored = len(admitted), folded.conversation.history, folded.uncommitted.after
        for at in sorted(group):
            event = group[at]
            event.admitted_at = times[at]
            try:
                validate(event, authorities)
                if admit(event, changes):
                    admitted.append(at)
                    continue
                batch.transaction.fates["duplicate"] += 1
                # One old repeat seldom comes alone: a producer is sending its history again.
                if history.at_hand is None and (folded.conversation.seq_of(event.event_id) or 0) <= stored:
                    history.at_hand = self.opener.waker.originals(folded, group.values())
            except Rejected as rejection:
                dead_letter(self._control, batch, at, event, rejection)
            except NOT_A_RULE_FAILURE:
                raise
            except Exception as error:
                self.blame(batch, event.conversation_id, event.event_id, error)
        history.at_hand = None
        if new := len(admitted) - before:
            batch.grown.append((folded, new))

    def _without_failed(self, batch: Batch, group: Group) -> Group:
        kept = {}
        for at, event in group.items():
            if failure := self._failed.get((event.conversation_id, event.event_id)):
                dead_letter(self._control, batch, at, event, failure)
            else:
                kept[at] = event
        return kept

    def blame(self, batch: Batch, conversation_id: str, event_id: str, error: Exception) -> None:
        """Spoils the batch, and keeps the event out when it is read again."""
        # What fails after it in the same conversation may only have tripped over its remains.
        first = conversation_id not in batch.spoiled
        batch.spoiled.add(conversation_id)
        self._refolds[conversation_id] += first
        if first or self._refolds[conversation_id] > CAREFUL_FOLDS_MAX:
            self._failed[conversation_id, event_id] = _rule_failed(conversation_id, error)

    def forget_failures(self, committed: list[DeadLetter]) -> None:
        for letter in committed if self._failed else ():
            self._failed.pop((letter.conversation_id, letter.event_id), None)
            self._refolds.pop(letter.conversation_id, None)


def _rule_failed(conversation_id: str | None, error: Exception) -> Rejected:
    logger.error("an agent raised", extra={"conversation_id": conversation_id}, exc_info=error)
    return Rejected(
        "rule_failed", f"an agent raised {type(error).__name__}; fix it, then run `turnfold redrive`"
    )
