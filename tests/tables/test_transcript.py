import pytest

from tests.tables.script import (
    ABORT,
    OUTAGE,
    Fold,
    answer,
    delivery,
    delta,
    part,
    prompt,
    removed,
    revert,
    step,
)

TWO_TURNS = [prompt("u1", 10), answer("a1", "u1", 11), prompt("u2", 20), answer("a2", "u2", 21)]


def test_a_stale_copy_undoes_nothing_and_moves_nothing():
    fold = Fold(
        prompt("u", 1), answer("a", "u", 2, error=OUTAGE), prompt("a", 50, parent_id="other", model="x/y")
    )
    row = fold.row("a")
    assert (row["role"], row["parent_id"], row["created_at"]) == ("assistant", "u", 2)
    assert (row["completed_at"], row["error"], row["model"]) == (999, OUTAGE, "x/y")


def test_a_queued_prompt_stands_at_its_earliest_delivery_until_it_is_echoed():
    fold = Fold(prompt("u", 20), delivery("q", "sent", at=30), delivery("q", at=10, text="Go"))
    assert (fold.order(), fold.row("q")["synthetic"], fold.texts("q")) == (["q", "u"], True, ["Go"])
    fold.add(prompt("q", 40), part("q", "Go on"), prompt("q", 1, synthetic=True))
    assert (fold.order(), fold.row("q")["synthetic"], fold.texts("q")) == (["u", "q"], False, ["Go on"])


def test_unplaced_prompts_come_last_in_order_of_admission():
    fold = Fold(prompt("z", 2, synthetic=True), prompt("y", 1, synthetic=True), prompt("u", 2**63 - 1))
    assert fold.order() == ["u", "z", "y"]


def test_only_a_user_row_can_be_synthetic():
    assert not Fold(step("a", None, synthetic=True)).row("a")["synthetic"]


def test_a_creation_time_far_ahead_counts_as_the_observation():
    assert Fold(prompt("b", 900_000, observed_at=5), prompt("a", 10)).order() == ["b", "a"]
    assert Fold(prompt("b", 900_000), prompt("a", 10)).order() == ["a", "b"]


def test_a_part_is_replaced_but_keeps_its_text_and_never_moves_back():
    fold = Fold(step("a", None), part("a", "out", status="running", data="1"), part("a", "", status="error"))
    fold.add(part("a", "old", status="pending"))
    (shown,) = fold.row("a")["parts"]
    assert (shown["text"], shown["status"], shown["data"]) == ("out", "error", None)


def test_offsets_count_utf8_bytes_and_keep_out_late_or_repeated_deltas():
    fold = Fold(
        delta("a", "né", 0), delta("a", "x", 2), delta("a", "e", 3), delta("a", "e", 3), step("a", None)
    )
    fold.add(delta("a", "!"), delta("a", "€", 5), delta("a", "?", 8))
    assert fold.texts("a") == ["née!€?"]


def test_what_is_removed_stays_removed():
    fold = Fold(removed("x"), prompt("x"), delivery("y", "canceled"), delivery("y"))
    fold.add(prompt("u"), removed("u", "p"), part("u", "back"), delta("u", "back"))
    assert (fold.order(), fold.texts("u")) == (["u"], [])


def test_a_late_parent_rehomes_its_rows_and_its_removal_frees_them():
    fold = Fold(step("a2", "a1", 40), step("a1", "u1", 30), prompt("u2", 20), prompt("u1", 10))
    assert (fold.order(), fold.row("a2")["turn_id"]) == (["u1", "a1", "a2", "u2"], "u1")
    fold.add(removed("u1"))
    assert (fold.order(), fold.row("a2")["turn_id"]) == (["u2", "a1", "a2"], "a1")


def test_rows_in_or_below_a_cycle_open_their_own_turns_until_it_breaks():
    fold = Fold(step("a", "b", 1), step("c", "a", 3), step("b", "a", 2))
    assert list(fold.outcomes()) == ["a", "b", "c"]
    fold.add(removed("b"))
    assert (list(fold.outcomes()), fold.order()) == (["a"], ["a", "c"])


def test_a_parent_chain_may_be_longer_than_the_stack():
    fold = Fold(*(step(f"a{n + 1}", f"a{n}", n) for n in range(3000)), prompt("a0", 0))
    assert [(turn["turn_id"], turn["steps"]) for turn in fold["turns"]] == [("a0", 3000)]


def test_a_revert_hides_native_rows_moves_and_is_undone():
    fold = Fold(*TWO_TURNS, delivery("q", at=30), revert("a1"))
    assert (fold.order(), fold.outcomes()) == (["u1", "q"], {"u1": "completed", "q": "queued"})
    fold.add(revert("a2"), revert("q"), revert("nobody"))
    assert fold.order() == ["u1", "a1", "u2", "q"]
    fold.add(revert())
    assert fold.order() == ["u1", "a1", "u2", "a2", "q"]


@pytest.mark.parametrize(
    ("event", "order"), [(prompt("u3", 30), ["u1", "a1", "u3"]), (removed("a2"), ["u1", "a1"])]
)
def test_a_native_row_or_a_hidden_rows_removal_makes_a_revert_final(event, order):
    assert Fold(*TWO_TURNS, revert("u2"), event, revert(), *TWO_TURNS).order() == order


def test_an_empty_failure_is_left_out_once_followed_and_real_output_brings_it_back():
    fold = Fold(
        prompt("u", 1),
        step("a", "u", 2, error=OUTAGE),
        part("a", part_type="step-start"),
        delivery("q", at=3),
    )
    assert fold.order() == ["u", "a", "q"]
    fold.add(prompt("q", 3), revert("q"))
    assert (fold.order(), fold.outcomes()) == (["u"], {"u": "failed"})
    fold.add(part("a", part_id="p2", part_type="yet-unknown"))
    assert fold.order() == ["u", "a"]


def test_an_empty_stop_is_kept():
    assert Fold(prompt("u", 1), step("a", "u", 2, error=ABORT), prompt("v", 3)).order() == ["u", "a", "v"]


def test_a_failure_is_empty_again_once_its_output_is_removed():
    fold = Fold(step("a", None, 1, error=OUTAGE), delta("a", "I began"), prompt("u", 2))
    assert fold.order() == ["a", "u"]
    assert fold.add(removed("a", "p")).transcript == {("c", "a", "p"): None, ("c", "a", None): None}
    assert fold.order() == ["u"]
