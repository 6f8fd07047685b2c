import hmac
import json

import httpx2 as httpx
import pytest

from tests.streams.web.support import ADMIN, GITHUB_SECRET, READER, SANDBOX, claim, new_id, problem

MERGED = json.dumps(
    {
        "action": "closed",
        "repository": {"full_name": "acme/app"},
        "pull_request": {
            "number": 7,
            "state": "closed",
            "merged": True,
            "updated_at": "2026-03-01T10:00:00Z",
        },
    }
).encode()


def signature(body, secret):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def deliver(site, query, body=MERGED, secret=GITHUB_SECRET, name="pull_request", token=None):
    headers = {"X-GitHub-Event": name, "X-GitHub-Delivery": "delivery-1"}
    if secret:
        headers["X-Hub-Signature-256"] = f"sha256={signature(body, secret)}"
    return site.post(f"/v1/sources/github?{query}", body, token=token, headers=headers)


def test_a_signed_delivery_is_source_controls_word_and_counts_once(site):
    conversation = new_id()
    answer = deliver(site, f"conversation={conversation}")
    assert answer.json() == {"receipts": [{"event_id": "delivery-1", "status": "accepted"}]}
    again = deliver(site, f"conversation={conversation}&wait=60", token=ADMIN)
    assert again.json() == {"receipts": [{"event_id": "delivery-1", "status": "duplicate", "seq": 1}]}
    (stored,) = site.client().snapshot(conversation).claims
    assert (stored.authority, stored.subject.id, stored.state) == ("source_control", "acme/app#7", "merged")


def test_a_ping_is_answered_and_writes_nothing(site):
    assert deliver(site, "conversation=c", b'{"zen": "Hi"}', name="ping").json() == {"receipts": []}


def test_a_conversations_own_secret_opens_no_other(site):
    mine = new_id()
    secret = signature(f"conversation:{mine}".encode(), GITHUB_SECRET)
    assert deliver(site, f"conversation={mine}", secret=secret).status_code == 200
    assert problem(deliver(site, f"conversation={mine}x", secret=secret)) == (401, "X-Hub-Signature-256")


@pytest.mark.parametrize(
    ("query", "options", "expected"),
    [
        ("conversation=c", {"secret": None}, (401, "X-Hub-Signature-256")),
        ("conversation=c", {"secret": "guessed"}, (401, "X-Hub-Signature-256")),
        ("conversation=team/c", {"secret": None, "token": SANDBOX}, (401, "X-Hub-Signature-256")),
        ("conversation=c", {"token": SANDBOX}, (403, "id")),
        ("conversation=team/c", {"token": READER}, (403, "Authorization")),
        ("", {}, (400, "conversation")),
        ("conversation=c", {"body": b"{"}, (400, "body")),
        ("conversation=c", {"body": json.dumps(claim("other", "merged")).encode()}, (400, "body")),
    ],
)
def test_what_is_not_githubs_is_refused(site, query, options, expected):
    assert problem(deliver(site, query, **options)) == expected


def test_with_no_secret_the_route_refuses(open_worker):
    headers = {"X-Hub-Signature-256": f"sha256={signature(MERGED, '')}"}
    url = f"{open_worker.url}/v1/sources/github?conversation=c"
    assert problem(httpx.post(url, content=MERGED, headers=headers, trust_env=False)) == (403, None)
