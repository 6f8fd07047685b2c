import pytest

from tests.tables.script import ABORT, OUTAGE, Fold, answer, delivery, prompt, revert, signal, step
from turnfold.tables.retry import select_retry

FAILURE = [prompt("u", 1, model="hub/acme/large"), step("a", "u", 2, error=OUTAGE, model="x/y", agent="code")]


@pytest.mark.parametrize(
    ("events", "outcome"),
    [
        ([step("a", "u", error=OUTAGE)], "failed"),
        ([step("a", "u", error=ABORT)], "stopped"),
        ([signal("stop_requested"), step("a", "u", error=OUTAGE)], "stopped"),
        (
            [step("a", "u", error=OUTAGE), signal("stop_requested", message_id="a"), answer("a", "u")],
            "failed",
        ),
        ([answer("a", "u"), signal("error", message_id="u")], "completed"),
        ([answer("a", "u", finish="error")], "failed"),
        ([answer("a", "u", finish="tool-calls")], "running"),
        ([signal("error")], "failed"),
        ([signal("error", message_id="nobody")], "running"),
        ([signal("error"), step("a", "u")], "running"),
        ([signal("turn_closed", reason="interrupted")], "stopped"),
        ([signal("turn_closed", reason="completed")], "running"),
        ([step("a", "u"), signal("turn_closed", reason="completed")], "completed"),
        ([prompt("v", 9), step("b", "v")], "superseded"),
        ([step("a", "u"), signal("idle")], "incomplete"),
        ([signal("idle"), step("a", "u")], "running"),
        ([step("a", "u"), signal("busy", at=9), signal("idle", at=8)], "running"),
        ([step("a", "u"), signal("idle"), signal("error", error=ABORT)], "stopped"),
        ([signal("stop_requested"), step("a", "u", error=ABORT), step("b", "u", error=OUTAGE)], "failed"),
    ],
)
def test_the_first_evidence_that_fits_gives_the_outcome(events, outcome):
    assert Fold(prompt("u", 1), *events).outcomes()["u"] == outcome


def test_an_unaddressed_error_goes_to_the_turn_at_work_not_to_a_follow_up():
    fold = Fold(
        prompt("u", 1), signal("busy"), step("a", "u"), prompt("v", 2), delivery("q", at=3), signal("error")
    )
    assert (fold.outcomes(), fold["attention"]) == ({"u": "failed", "v": "running", "q": "queued"}, False)
    fold.add(signal("idle"))
    assert (fold["attention"], fold["retry"]) == (True, None)


def test_an_ending_stays_under_its_openers_id():
    assert Fold(step("a", "u"), signal("error"), prompt("u")).outcomes() == {"u": "running"}


def test_until_its_first_busy_a_session_is_busy_while_a_turn_runs():
    assert Fold(signal("idle"), prompt("u"))["busy"]
    assert not Fold(signal("busy"), signal("idle"), prompt("u"))["busy"]


def test_a_failed_turn_keeps_its_error_through_a_bare_close():
    fold = Fold(
        prompt("u"), signal("error", error=OUTAGE), signal("turn_closed", reason="error", message_id="u")
    )
    assert fold["turns"][0]["error"] == OUTAGE


@pytest.mark.parametrize("event", [signal("busy"), revert("a"), answer("b", "u", 3)])
def test_attention_and_the_retry_plan_are_withdrawn_together(event):
    fold = Fold(*FAILURE)
    assert (fold["attention"], fold.changes.turns["c", "u"].retry.revert_to) == (True, "a")
    assert fold.add(event).turns["c", "u"].retry is None
    assert (fold["attention"], fold["retry"]) == (False, None)


def test_a_prompt_that_never_arrived_is_sent_again_with_a_new_token_each_time():
    fold = Fold(delivery("u", "failed"))
    first = fold["retry"]
    fold.add(delivery("u", "failed"))
    assert (first["resend"], first["revert_to"]) == (True, None)
    assert fold["retry"]["token"] != first["token"]


def test_one_failure_keeps_its_token_however_often_it_is_reported():
    fold = Fold(prompt("u"), signal("busy"), step("a", "u"), signal("error"), signal("idle"))
    token = fold["retry"]["token"]
    fold.add(step("a", "u", error=OUTAGE), signal("turn_closed", reason="error"), signal("idle"))
    assert fold["retry"]["token"] == token


@pytest.mark.parametrize("failure", [step("b", "u", 3, error=OUTAGE), signal("error")])
def test_a_retry_that_fails_gets_a_new_token(failure):
    fold = Fold(*FAILURE)
    token = fold["retry"]["token"]
    fold.add(signal("busy"), failure, signal("idle"))
    assert fold["retry"]["token"] != token


def test_a_live_selection_overrides_the_recorded_one_field_by_field():
    plan = Fold(*FAILURE).conversation.retry
    recorded, selected = select_retry(plan), select_retry(plan, model="local", effort="high")
    assert (recorded.provider_id, recorded.model_id, recorded.agent) == ("hub", "acme/large", "code")
    assert (selected.provider_id, selected.model_id) == (None, "local")
    assert (selected.agent, selected.effort, selected.token) == ("code", "high", recorded.token)
    assert select_retry(None, model="local") is None


def test_a_turn_sums_its_steps():
    fold = Fold(
        prompt("u", 1), step("a", "u", 2, error=OUTAGE, cost=0.1, output_tokens=5), step("b", "u", 3, cost=7)
    )
    fold.add(answer("b", "u", cost=0.2, model="x/y"))
    expected = {
        "cost": 0.3,
        "output_tokens": 5,
        "input_tokens": None,
        "steps": 2,
        "retries": 1,
        "model": "x/y",
    }
    assert fold["turns"][0].items() >= {**expected, "started_at": 1, "ended_at": 999, "error": None}.items()


def test_a_sum_that_fits_no_record_is_left_out():
    steps = [step(name, "u", output_tokens=2**63 - 1, cost=1e308) for name in "ab"]
    (turn,) = Fold(prompt("u"), *steps)["turns"]
    assert (turn["output_tokens"], turn["cost"]) == (None, None)
