"""The bundled sample tells the stories that turnfold exists for."""

import json

import pytest

from turnfold.streams.cli.dev import SAMPLE
from turnfold.streams.history.replay import replay

EVENTS = [json.loads(line) for line in SAMPLE.read_bytes().splitlines()]


def snapshot(conversation_id, after=None):
    """At its end, or just after the event with that id."""
    ids = [event["event_id"] for event in EVENTS if event["conversation_id"] == conversation_id]
    as_of = ids.index(after) + 1 if after else None
    (found,) = replay(SAMPLE, conversation_id=conversation_id, as_of=as_of, on_rejection=pytest.fail)
    return found


def states(found):
    return {subject["id"]: subject["states"] for subject in found["subjects"]}


def classes(found):
    return {claim["event_id"]: claim["class"] for claim in found["claims"]}


def outcomes(found):
    return [turn["outcome"] for turn in found["turns"]]


def test_a_merged_pull_request_outlives_its_reemitted_opening():
    found = snapshot("add-rate-limiter")
    assert states(found) == {"acme/api#412": ["merged"]}
    assert list(classes(found).items())[-2:] == [("pr-merged", "current"), ("pr-opened-again", "historical")]


def test_version_12_stands_when_11_comes_after_it():
    found = snapshot("deploy-checkout", after="rollout-v11")
    assert list(classes(found)) == ["rollout-v10", "rollout-v12", "rollout-v11"]
    assert states(found) == {"checkout/production": ["live"]}


def test_two_results_of_one_run_conflict_until_the_next_run():
    assert states(snapshot("deploy-checkout", "smoke-failed"))["checkout/smoke-test"] == ["failed", "passed"]
    assert states(snapshot("deploy-checkout"))["checkout/smoke-test"] == ["passed"]


def test_a_prompt_fails_while_queued_and_its_retry_adds_no_row():
    failed = snapshot("fix-flaky-test", after="prompt-failed")
    assert (outcomes(failed), failed["retry"]["resend"]) == (["failed"], True)
    retried = snapshot("fix-flaky-test")["turns"][0]
    assert (retried["turn_id"], retried["outcome"], retried["retries"]) == ("u1", "completed", 1)


def test_a_follow_up_queued_in_mid_turn_comes_after_that_turns_replies():
    assert outcomes(snapshot("fix-flaky-test", after="follow-up-queued")) == ["running", "queued"]
    assert [row["message_id"] for row in snapshot("fix-flaky-test")["transcript"]] == ["u1", "a1", "a2", "u2"]


def test_a_stop_stands_beside_a_failure_and_only_that_is_retried():
    found = snapshot("migrate-orders")
    assert outcomes(found) == ["stopped", "failed"]
    assert (found["attention"], found["retry"]["message_id"]) == (True, "u2")


def test_a_reply_was_built_on_a_state_that_changed_under_it():
    (reply,) = snapshot("review-invoice-pr")["provenance"]
    assert "pr-open" in reply["event_ids"]
    assert reply["stale_subjects"] == [{"type": "pull_request", "id": "acme/billing#88"}]
