import json
from contextlib import ExitStack

import psutil
import pytest

from tests.streams.web.support import claim, event, new_id, problem, prompt, raw_request
from tests.workers import eventually
from turnfold.streams.web.api import OPEN_MAX


def delta(conversation, text):
    return event(conversation, "delta", message_id="a", part_id="p", text=text)


@pytest.mark.parametrize("at", ["owner", "other"])
def test_a_stream_gives_the_past_and_then_each_delta_as_it_comes(site, at):
    conversation = new_id()
    site.admit(claim(conversation, "open"), claim(conversation, "merged"))
    stream = site.client(getattr(site, at)(conversation)).changes(conversation, after=1)
    assert next(stream).state == "merged"
    for seq, text in enumerate(["one\n\ndata: {}\n\n", "two\r\u2028\x85"], 3):
        site.client().send(delta(conversation, text))
        assert ((got := next(stream)).seq, got.text) == (seq, text)
    stream.close()


def test_a_browsers_reconnect_goes_on_after_its_last_id(site):
    path = "/v1/conversations/migrate-orders/changes?after=1&until=6"
    for worker in site.workers:
        answer = site.get(path, worker, headers={"Last-Event-ID": "4"})
        assert answer.headers["Content-Type"] == "text/event-stream"
        fields = [line.partition(": ") for line in answer.text.splitlines()]
        assert [value for name, _, value in fields if name == "id"] == ["5", "6"]
        assert [json.loads(value)["event_id"] for name, _, value in fields if name == "data"] == ["e5", "e6"]


def test_streams_have_a_limit_which_leaves_room_for_queries(site):
    worker = site.owner("migrate-orders")
    path = "/v1/conversations/migrate-orders/changes"
    with ExitStack() as connections:
        for _ in range(OPEN_MAX["streams"]):
            connections.enter_context(raw_request(worker, f"GET {path} HTTP/1.1".encode())).recv(20)
        assert problem(site.get(f"{path}?until=1", worker)) == (503, None)
        assert site.get("/v1/conversations/migrate-orders", worker).status_code == 200
    eventually(lambda: site.get(f"{path}?until=1", worker).status_code == 200)


@pytest.mark.long
def test_a_client_that_stops_reading_is_dropped_and_holds_up_nobody(site):
    conversation = new_id()
    for number in range(4):
        site.admit(*prompt(conversation, f"u{number}", "x" * 6_000_000))

    def connected(worker, connection):
        peers = [each.raddr for each in psutil.Process(worker.pid).net_connections()]
        return connection.getsockname() in peers

    with ExitStack() as connections:
        stalled = []
        for worker in site.workers:
            for route in "", "/changes":
                head = f"GET /v1/conversations/{conversation}{route} HTTP/1.1".encode()
                stalled.append((worker, connections.enter_context(raw_request(worker, head, 4096))))
                assert stalled[-1][1].recv(12) == b"HTTP/1.1 200"
        last = site.admit(claim(conversation, "open"))
        assert [each.seq for each in site.client().changes(conversation, until=last)] == list(range(1, 10))
        assert connected(*stalled[-1])
        eventually(lambda: not any(connected(*each) for each in stalled))
