import httpx2 as httpx
import pytest

from tests.streams.web.support import (
    ADMIN,
    GITHUB_SECRET,
    READER,
    SANDBOX,
    claim,
    lines,
    new_id,
    problem,
    prompt,
    raw_request,
)
from turnfold.streams import ApiError
from turnfold.streams.web.routes import ROUTES

QUERIES = {"resume": "input=e1", "explain_subject": "type=a&id=b", "explain_reply": "message=a1"}


@pytest.mark.parametrize("token", [None, "not-a-token-0123456789", ADMIN[:-1]])
def test_every_route_with_data_asks_for_a_token(site, token):
    for route in ROUTES:
        if route.access != "signature":
            answer = site.request(route.method, route.path.format(id="migrate-orders"), token=token)
            assert problem(answer) == (401, "Authorization"), route.name
            assert answer.headers["WWW-Authenticate"] == "Bearer"


def test_probes_and_pages_need_none(site):
    for path in "/healthz", "/readyz", "/metrics", "/", "/openapi.json", "/inspector/main.js":
        assert site.get(path, token=None).status_code == 200


def test_a_token_reads_only_within_its_prefix_at_any_worker(site):
    about_one = [route for route in ROUTES if "{id}" in route.path]
    for worker in site.workers:
        for route in about_one:
            query = QUERIES.get(route.name, "")
            direct = f"{route.path.format(id='migrate-orders')}?{query}"
            disguised = f"{route.path.format(id='team%2Fx')}?conversation=migrate-orders&{query}"
            for path in direct, disguised:
                hop = {"Turnfold-Hop": site.settings.prefix}
                assert problem(site.get(path, worker, token=READER)) == (403, "id")
                assert problem(site.get(path, worker, token=READER, headers=hop)) == (403, "id")


def test_requests_between_workers_obey_the_token_too(site):
    probe = [{"event": claim("add-rate-limiter", "open", "pr-opened"), "partition": 0, "offset": 0}]
    assert problem(site.request("POST", "/v1/receipts", token=SANDBOX, json=probe)) == (403, "id")


def test_a_sandbox_cannot_say_that_its_pull_request_merged(site):
    mine = new_id("team/")
    sandbox = site.client(site.other(mine), SANDBOX)
    receipts = sandbox.send(
        [
            claim(mine, "merged"),
            claim(mine, "open", authority="delegated_task"),
            *prompt("elsewhere", "u", ""),
        ],
        wait=60,
    )
    assert [receipt.status for receipt in receipts] == ["rejected", "admitted", "rejected", "rejected"]
    assert '"authority" is "source_control"' in receipts[0].reason
    assert '"conversation_id" does not start with "team/"' in receipts[2].reason
    assert sandbox.snapshot(mine).subjects[0].states == ["open"]
    with pytest.raises(ApiError, match="may not write"):
        site.client(token=READER).send(prompt(mine, "u", "hello"))


@pytest.mark.parametrize(
    ("headers", "refused"),
    [
        ({}, None),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, None),
        ({"Host": "[::1]:8000"}, None),
        ({"Host": "rebound.example"}, "Host"),
        ({"Host": "127.0.0.1.example"}, "Host"),
        ({"Host": "[broken"}, "Host"),
        ({"Origin": "https://site.example"}, "Origin"),
        ({"Origin": "http://localhost:3000"}, "Origin"),
        ({"Origin": "null"}, "Origin"),
    ],
)
def test_without_tokens_other_sites_are_refused(open_worker, headers, refused):
    answer = httpx.post(f"{open_worker.url}/v1/events", content=b"[]", headers=headers, trust_env=False)
    assert problem(answer) == (403, refused) if refused else answer.json() == {"receipts": []}


def test_no_secret_and_no_text_reaches_the_log(site):
    conversation, text = new_id(), "a-marker-in-a-message"
    worker = site.other(conversation)
    site.post("/v1/events?wait=60", lines(*prompt(conversation, "u", text), f'{{"text": "{text}'), worker)
    assert text in site.get(f"/v1/conversations/{conversation}", worker).text
    with raw_request(worker, f"GET / HTTP/1.1\r\nAuthorization : Bearer {ADMIN}\x01".encode()) as connection:
        assert b" 400 " in connection.recv(100)
    logged = "".join(worker.output() for worker in site.workers)
    assert "started" in logged
    assert not [secret for secret in (text, ADMIN, GITHUB_SECRET) if secret in logged]
