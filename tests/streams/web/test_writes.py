import gzip
import json

import pytest

from tests.streams.web.support import claim, event, lines, new_id, problem, prompt, raw_request
from turnfold.streams.web.batches import EVENTS_MAX
from turnfold.streams.web.bodies import BODY_BYTES_MAX


def fates(answer):
    assert answer.status_code == 200, answer.text
    return [(each["event_id"], each["status"], each.get("seq")) for each in answer.json()["receipts"]]


@pytest.mark.parametrize("at", ["owner", "other"])
def test_a_receipt_tells_each_events_fate(site, at):
    conversation = new_id()
    worker = getattr(site, at)(conversation)
    opened, merged = claim(conversation, "open", "a"), claim(conversation, "merged", "b")
    assert fates(site.post("/v1/events?wait=60", lines(opened), worker)) == [("a", "admitted", 1)]

    again = lines(merged, merged, opened | {"observed_at": 5}, opened | {"state": "closed"})
    answer = site.post("/v1/events?wait=60", again, worker)
    assert fates(answer) == [
        ("b", "admitted", 2),
        ("b", "duplicate", 2),
        ("a", "duplicate", 1),
        ("a", "rejected", None),
    ]
    assert answer.json()["receipts"][3]["reason"].startswith("id_reused")


def test_one_request_may_span_every_owner_and_outrun_the_tail(site):
    conversations = [new_id() for _ in range(20)]
    batch = [claim(conversation, "open") for _ in range(100) for conversation in conversations]
    receipts = site.client().send(batch + batch[:20], wait=60)
    expected = [("admitted", seq) for seq in range(1, 101) for _ in conversations] + [("duplicate", 1)] * 20
    assert [(receipt.status, receipt.seq) for receipt in receipts] == expected


def test_without_a_wait_an_event_is_accepted_and_never_backdated(site):
    conversation = new_id()
    sent = claim(conversation, "open", "a", admitted_at=1000, seq=7)
    assert fates(site.post("/v1/events", lines(sent))) == [("a", "accepted", None)]
    (logged,) = site.client().changes(conversation, until=1)
    assert logged.admitted_at > 1_700_000_000_000


@pytest.mark.parametrize("as_array", [False, True])
def test_a_bad_event_rejects_only_itself(site, as_array):
    conversation = new_id()
    bad = {
        "a JSON object": "7",
        'unknown authority "toString"': claim(conversation, "open", "x", authority="toString"),
        '"role"': event(conversation, "message", "y", message_id="m"),
        "nested too deeply": '{"a":' * 5000 + "1" + "}" * 5000,
        "8 MiB": claim(conversation, "open", "z", text="x" * 8 * 1024 * 1024),
    }
    body = lines(*bad.values(), claim(conversation, "open", "good"))
    answer = site.post("/v1/events?wait=60", b"[%s]" % body.replace(b"\n", b",") if as_array else body)
    rejected = [(name, "rejected", None) for name in (None, "x", "y", None, "z")]
    assert fates(answer) == [*rejected, ("good", "admitted", 1)]
    for cause, receipt in zip(bad, answer.json()["receipts"], strict=False):
        assert cause in receipt["reason"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda events: b"\xef\xbb\xbf" + lines(*events).replace(b"\n", b"\r\n\r\n") + b"\r\n",
        lambda events: b"\xef\xbb\xbf" + json.dumps(events, indent=2).encode(),
        lambda events: "\n".join(json.dumps(each, indent=2) for each in events).encode(),
    ],
)
def test_a_body_may_be_saved_as_people_save_it(site, saved):
    answer = site.post("/v1/events?wait=60", saved(prompt(new_id(), "u", "caf\u00e9\u2028")))
    assert [fate[1:] for fate in fates(answer)] == [("admitted", 1), ("admitted", 2)]


def test_an_event_of_almost_8_mib_goes_through_another_worker(site):
    conversation, text = new_id(), "x" * (8 * 1024 * 1024 - 1000)
    client, events = site.client(site.other(conversation)), prompt(conversation, "u", text)
    assert [receipt.status for receipt in client.send(events + events[1:], wait=60)][1:] == [
        "admitted",
        "duplicate",
    ]
    assert client.snapshot(conversation).transcript[0].parts[0].text == text


def test_an_event_that_a_teams_agent_fails_on_is_rejected(open_client):
    conversation = new_id()
    receipts = open_client.send([claim(conversation, "poison"), claim(conversation, "open")], wait=60)
    assert [(receipt.status, receipt.seq) for receipt in receipts] == [("rejected", None), ("admitted", 1)]
    assert "dead letters" in receipts[0].reason


@pytest.mark.parametrize(
    ("query", "body", "headers", "expected"),
    [
        ("", b" \n", {}, (400, "body")),
        ("", "[]".encode("utf-16"), {}, (400, "body")),
        ("", b"{}\n" * (EVENTS_MAX + 1), {}, (413, "body")),
        ("", gzip.compress(b" " * (BODY_BYTES_MAX + 1), 1), {"Content-Encoding": "gzip"}, (413, "body")),
        ("wait=61", b"[]", {}, (400, "wait")),
        ("wait=nan", b"[]", {}, (400, "wait")),
    ],
    ids=["empty", "utf-16", "too many", "too large unpacked", "long wait", "no number"],
)
def test_a_request_that_cannot_be_taken_says_why(site, query, body, headers, expected):
    assert problem(site.post(f"/v1/events?{query}", body, headers=headers)) == expected


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(site):
    head = b"POST /v1/events HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d"
    with raw_request(site.workers[0], head % (BODY_BYTES_MAX + 1)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    with raw_request(site.workers[0], head % 2) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"[]")
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
