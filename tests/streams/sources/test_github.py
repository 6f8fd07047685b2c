import json
from urllib.parse import urlencode

import pytest

from turnfold.schemas.events import Subject
from turnfold.schemas.rejection import Rejected
from turnfold.streams.sources.github import read_delivery

AT, AT_MS = "2026-03-01T10:00:00Z", 1772359200000
ASSERTION, CHANGE = "current_state_assertion", "state_change"


def hook(action, **objects):
    return {"action": action, "repository": {"full_name": "acme/app"}, "sender": {}, **objects}


def pull(action, state="open", **fields):
    fields = {"number": 7, "state": state, "updated_at": AT, "head": {"sha": "abc"}} | fields
    return hook(action, pull_request=fields)


def check_run(status, conclusion=None, **times):
    return hook(
        "x", check_run={"id": 5, "status": status, "conclusion": conclusion, "started_at": AT} | times
    )


def commit_status(state, at=AT):
    return hook(None, sha="abc", context="ci", state=state, updated_at=at)


def check_suite(state, at=AT):
    fields = {"status": "completed", "conclusion": state} if state == "success" else {"status": state}
    return hook("x", check_suite={"id": 6, "updated_at": at} | fields)


def claim(payload, **headers):
    return read_delivery(json.dumps(payload).encode(), "c", **headers)


PULL, RUN = Subject("pull_request", "acme/app#7"), Subject("check_run", "5")


@pytest.mark.parametrize(
    ("payload", "subject", "state", "kind"),
    [
        (pull("opened"), PULL, "open", CHANGE),
        (pull("opened", draft=True), PULL, "draft", CHANGE),
        (pull("closed", "closed", draft=True), PULL, "closed", ASSERTION),
        (pull("labeled", "closed", merged=True), PULL, "merged", ASSERTION),
        (pull("closed", "open"), PULL, "open", ASSERTION),
        (
            hook("opened", issue={"number": 1, "state": "open", "updated_at": AT}),
            *(Subject("issue", "acme/app#1"), "open", ASSERTION),
        ),
        (
            hook("pinned", issue={"number": 1, "updated_at": AT}),
            *(Subject("issue", "acme/app#1"), None, "historical_observation"),
        ),
        (check_run("in_progress"), RUN, "in_progress", CHANGE),
        (check_run("completed", "failure", started_at=1, completed_at=AT), RUN, "failure", ASSERTION),
        (check_suite("success"), Subject("check_suite", "6"), "success", ASSERTION),
        (commit_status("error"), Subject("commit_status", "abc:ci"), "error", ASSERTION),
    ],
)
def test_a_payload_is_a_claim_by_source_control(payload, subject, state, kind):
    got = claim(payload)
    assert (got.subject, got.state, got.kind) == (subject, state, kind)
    assert (got.authority, got.version, got.observed_at) == ("source_control", None, AT_MS)


@pytest.mark.parametrize("step", [1, -1])
def test_completed_beats_in_progress_in_the_same_second(files, step):
    payloads = [check_run("in_progress"), check_run("completed", "success")][::step]
    assert files.fold(payloads)["subjects"][0]["states"] == ["success"]


def test_a_pending_status_is_an_assertion_from_just_before_its_time():
    got = claim(commit_status("pending"))
    assert (got.subject, got.state, got.kind) == (Subject("commit_status", "abc:ci"), "pending", ASSERTION)
    assert (got.authority, got.version, got.observed_at) == ("source_control", None, AT_MS - 1)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("report", [commit_status, check_suite])
@pytest.mark.parametrize(("began", "current"), [(AT, "success"), ("2026-03-01T10:00:01Z", "pending")])
def test_a_result_stands_until_the_check_runs_again(files, step, report, began, current):
    payloads = [report("success"), report("pending", began)][::step]
    assert files.fold(payloads)["subjects"][0]["states"] == [current]


def test_closed_against_reopened_in_the_same_second_is_a_conflict(files):
    assert files.fold([pull("closed", "closed"), pull("reopened")])["subjects"][0]["status"] == "conflicting"


def test_the_delivery_id_is_the_event_id_and_else_the_payload_decides(files):
    assert claim(pull("edited"), delivery_id="d-1").event_id == "d-1"
    pretty = json.dumps(pull("edited"), indent=2, sort_keys=True)
    assert (
        files.read(pretty).ids
        == [claim(pull("edited")).event_id]
        != [claim(pull("edited", title="t")).event_id]
    )


def test_the_caller_or_the_files_stem_names_the_conversation(files):
    assert files.read([pull("opened")], name="pr.7.json").events[0].conversation_id == "pr.7"
    (got,) = files.read([pull("opened")], conversation_id="given").events
    assert (got.conversation_id, got.revision) == ("given", "abc")


def test_a_form_encoded_delivery_is_the_same_claim():
    payload = pull("edited", title="a + b & c")
    assert read_delivery(urlencode({"payload": json.dumps(payload)}).encode(), "c") == claim(payload)


def test_other_events_hold_no_state():
    assert claim({"zen": "", "hook_id": 1}) is None
    assert claim(pull("submitted") | {"review": {}}) is None
    assert claim(hook(None, ref="main")) is None
    assert claim(pull("enqueued"), event_name="merge_group") is None


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ([], "not the payload"),
        (pull("x", number=None), "number"),
        (pull("x", updated_at="noon"), "not a time"),
    ],
)
def test_a_broken_payload_names_the_cause(payload, cause):
    with pytest.raises(Rejected, match=cause):
        claim(payload)
