"""Translates GitHub's webhook payloads to claims."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec import Struct

from turnfold.schemas.events import Claim, Kind
from turnfold.schemas.json_form import event_from_dict
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import validate
from turnfold.streams.sources.batch import Skipped
from turnfold.streams.sources.identity import digest
from turnfold.streams.sources.records import RECORD_BYTES_MAX, parse, too_deep, too_large

Payload = dict[str, Any]
Fields = dict[str, Any]

ASSERTION: Kind = "current_state_assertion"
CHANGE: Kind = "state_change"
_RUN_AGAIN = ("check_suite", "status")
"""Their subjects stay the same from one run to the next."""

# The first key that a payload has names its event. Comments and reviews come first, since they
# carry a pull request or an issue too, and so do the events that carry a check run.
_EVENT_OF_KEY = {
    "zen": "ping",
    "comment": "comment",
    "review": "pull_request_review",
    "thread": "pull_request_review_thread",
    "deployment": "deployment",
    "pull_request": "pull_request",
    "issue": "issues",
    "check_run": "check_run",
    "check_suite": "check_suite",
    "context": "status",
}


class _Repository(Struct):
    full_name: str


class _Commit(Struct):
    sha: str | None = None


class _Issue(Struct, kw_only=True):
    number: int
    state: str | None = None
    updated_at: Any = None
    closed_at: Any = None


class _PullRequest(_Issue):
    merged: bool | None = None
    merged_at: Any = None
    draft: bool | None = None
    head: _Commit | None = None


class _Check(Struct):
    id: int
    status: str | None = None
    conclusion: str | None = None
    name: str | None = None
    head_sha: str | None = None
    started_at: Any = None
    completed_at: Any = None
    updated_at: Any = None


class _CommitStatus(Struct):
    sha: str
    context: str
    state: str
    updated_at: Any = None


class _PullRequestPayload(Struct):
    repository: _Repository
    pull_request: _PullRequest
    action: str | None = None


class _IssuePayload(Struct):
    repository: _Repository
    issue: _Issue
    action: str | None = None


class _CheckRunPayload(Struct):
    check_run: _Check


class _CheckSuitePayload(Struct):
    check_suite: _Check


def read_delivery(
    body: bytes, conversation_id: str, delivery_id: str | None = None, event_name: str | None = None
) -> Claim | None:
    """The valid claim in one delivery, or None for an event that holds no state, such as a ping.

    The last two are the headers X-GitHub-Delivery and X-GitHub-Event. The body is JSON or a form,
    as the webhook was set up. Raises Rejected.
    """
    if len(body) > RECORD_BYTES_MAX:
        raise too_large()
    if body.startswith(b"payload="):
        body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
    payload = parse(body)
    name = (event_name or event_name_of(payload)) if isinstance(payload, dict) else None
    if name is None:
        raise Rejected("invalid", "not the payload of a GitHub webhook")
    try:
        claim = claim_of(payload, name, conversation_id, delivery_id)
    except RecursionError:
        raise too_deep() from None
    if isinstance(claim, Skipped):
        return None
    validate(claim, None)
    return claim


def event_name_of(payload: Payload) -> str | None:
    """What X-GitHub-Event would have said, as far as it matters. None if this is no webhook."""
    for key, name in _EVENT_OF_KEY.items():
        if key in payload and (key not in ("context", "comment") or {"sha", "sender"} & payload.keys()):
            return name
    return "other" if "sender" in payload and "repository" in payload else None


def claim_of(payload: Payload, name: str, conversation_id: str, delivery_id: str | None) -> Claim | Skipped:
    if name not in _READERS:
        return Skipped(f"github.{name}")
    shape, read = _READERS[name]
    try:
        fields = read(msgspec.convert(payload, shape))
    except msgspec.ValidationError as error:
        raise Rejected("invalid", f"{name} webhook: {error}") from None
    if fields["state"] is None:
        fields["kind"] = "historical_observation"  # A pinned issue, for one, comes without its state.
    fields.update(type="claim", authority="source_control", source="github", conversation_id=conversation_id)
    claim = event_from_dict(fields | {"event_id": delivery_id or f"gh-{digest(payload)}"})
    assert isinstance(claim, Claim)
    if name in _RUN_AGAIN and claim.kind == CHANGE and claim.observed_at is not None:
        # It must beat an earlier run's result, and lose to its own, which can have the same whole second.
        claim.kind, claim.observed_at = ASSERTION, claim.observed_at - 1
    return claim


def _pull_request(payload: _PullRequestPayload) -> Fields:
    pull = payload.pull_request
    state = pull.state
    if pull.merged or pull.merged_at:
        state = "merged"
    elif pull.draft and state == "open":
        state = "draft"
    return _numbered("pull_request", payload, pull) | {
        "kind": CHANGE if payload.action == "opened" else ASSERTION,
        "state": state,
        "revision": pull.head.sha if pull.head else None,
    }


def _issue(payload: _IssuePayload) -> Fields:
    return _numbered("issue", payload, payload.issue) | {"kind": ASSERTION, "state": payload.issue.state}


def _numbered(subject_type: str, payload: _PullRequestPayload | _IssuePayload, item: _Issue) -> Fields:
    # No title or body: anyone can write those, and a model reads a claim as source control's word.
    return {
        "subject": {"type": subject_type, "id": f"{payload.repository.full_name}#{item.number}"},
        "text": payload.action,
        "observed_at": item.updated_at,
        "occurred_at": item.closed_at if payload.action == "closed" else None,
    }


def _check_run(payload: _CheckRunPayload) -> Fields:
    run = payload.check_run
    return _check("check_run", run) | {"observed_at": run.completed_at or run.started_at}


def _check_suite(payload: _CheckSuitePayload) -> Fields:
    return _check("check_suite", payload.check_suite) | {"observed_at": payload.check_suite.updated_at}


def _check(subject_type: str, check: _Check) -> Fields:
    return {
        "kind": ASSERTION if check.status == "completed" else CHANGE,
        "subject": {"type": subject_type, "id": str(check.id)},
        "state": check.conclusion or check.status,
        "revision": check.head_sha,
        "text": check.name,
    }


def _commit_status(status: _CommitStatus) -> Fields:
    return {
        "kind": CHANGE if status.state == "pending" else ASSERTION,
        "subject": {"type": "commit_status", "id": f"{status.sha}:{status.context}"},
        "state": status.state,
        "revision": status.sha,
        "observed_at": status.updated_at,
    }


_READERS: dict[str, tuple[type, Callable[[Any], Fields]]] = {
    "pull_request": (_PullRequestPayload, _pull_request),
    "issues": (_IssuePayload, _issue),
    "check_run": (_CheckRunPayload, _check_run),
    "check_suite": (_CheckSuitePayload, _check_suite),
    "status": (_CommitStatus, _commit_status),
}
