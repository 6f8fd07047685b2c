import re
from itertools import permutations
from pathlib import Path

import pytest

from tests.tables.script import BUILD, Fold, asserted, changed, observed

MANUAL = Path(__file__).parents[2] / "docs" / "rules.md"


@pytest.mark.parametrize(
    ("loser", "winner", "rule"),
    [
        (asserted("a", at=9, by="human", version=9), changed("b", at=1, version=1), "authority"),
        (changed("a", at=9, version=9), asserted("b", at=1, version=1), "kind"),
        (asserted("a", at=9, version=1), asserted("b", at=1, version=2), "version"),
        (asserted("a", at=1, revision="z"), asserted("b", at=2, revision="a"), "time"),
        (asserted("a", at=1, version=7), asserted("b", at=2), "time"),
    ],
)
def test_stronger_evidence_wins_in_either_order(loser, winner, rule):
    change = Fold(loser, winner).changes.state[-1]
    assert (change.before, change.after, change.event_id, change.decided_by) == (("a",), ("b",), "e2", rule)
    assert [change.after for change in Fold(winner, loser).changes.state] == [("b",)]


def test_borrowed_times_never_conflict():
    fold = Fold(asserted("a", at=5), asserted("b"))
    assert fold.classes() == ["superseded", "current"]
    assert fold.changes.state[-1].decided_by == "admission"


def test_a_losing_change_and_any_observation_are_history():
    fold = Fold(asserted("merged", at=1), changed("open", at=9), observed("built", subject=BUILD))
    assert fold.classes() == ["current", "historical", "historical"]
    assert len(fold["subjects"]) == 1


def test_mixed_versions_have_one_winner_in_any_order():
    claims = [asserted("v2", at=1, version=2), asserted("plain", at=2), asserted("v1", at=3, version=1)]
    assert {Fold(*order)["subjects"][0]["states"][0] for order in permutations(claims)} == {"plain"}


def test_a_superseded_claim_returns_when_its_conqueror_is_dropped():
    fold = Fold(asserted("plain", at=2), asserted("v1", at=3, version=1))
    (change,) = fold.add(asserted("v2", at=1, version=2)).state
    assert (change.after, change.event_id, change.decided_by) == (("plain",), "e3", "version")


def test_a_conflict_opens_grows_and_is_resolved():
    fold = Fold(*(asserted(state, at=1) for state in ("open", "closed", "open")), asserted("merged", at=2))
    assert [(c.status, c.states, c.event_ids, c.resolved_by) for c in fold.changes.conflicts] == [
        ("opened", ("closed", "open"), ("e1", "e2"), None),
        ("grown", ("closed", "open"), ("e1", "e2", "e3"), None),
        ("resolved", ("closed", "open"), ("e1", "e2", "e3"), "e4"),
    ]
    assert [(change.seq, change.decided_by) for change in fold.changes.state[1:]] == [
        (2, "time"),
        (4, "time"),
    ]


def test_a_conflict_record_lists_a_hundred_claims_and_counts_the_rest():
    fold = Fold(*(asserted("ab"[number % 2], version=1) for number in range(130)))
    record = fold.changes.conflicts[-1]
    assert (len(record.event_ids), record.event_ids_omitted) == (100, 30)
    assert (len(fold["subjects"][0]["event_ids"]), fold["open_conflicts"]) == (130, 1)


def test_a_logged_claim_of_an_unlisted_authority_stops_competing():
    fold = Fold(asserted("a", by="human"), asserted("b", by="runtime"), authorities=["human"])
    assert fold.classes() == ["current", "superseded"]


def test_asserting_a_state_again_changes_neither_hash_nor_topic():
    fold = Fold(asserted("open", at=1))
    before = fold["projection_hash"]
    assert fold.add(asserted("open", at=2)).state == []
    assert (fold["projection_hash"], fold.classes()) == (before, ["superseded", "current"])


def test_the_manuals_hash_example_is_what_its_code_and_the_rules_give():
    text = MANUAL.read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    fold = Fold(
        asserted("merged"), asserted("red", at=1, subject=BUILD), asserted("green", at=1, subject=BUILD)
    )
    assert names["projection_hash"](names["example"]) == fold["projection_hash"]
    assert fold["projection_hash"] in text
    assert Fold()["projection_hash"] == "0" * 64
