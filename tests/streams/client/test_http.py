"""The clients against a scripted server. `tests/streams/web` has them against real workers."""

import asyncio
import inspect
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from turnfold.streams import ApiError, AsyncClient, Client, Revert, TurnfoldError
from turnfold.streams.client.http_calls import Patience

RECEIPTS = 200, b'{"receipts": [{"event_id": "e", "status": "accepted"}]}'
HANG_UP = None, b""


def refusal(status):
    return status, json.dumps({"title": "", "status": status, "detail": "not now", "field": "wait"}).encode()


def change(seq):
    return b'id: %d\ndata: {"type":"revert","conversation_id":"c","event_id":"e","seq":%d}\n\n' % (seq, seq)


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
        status, body = self.server.script.pop(0)
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as scripted:
        scripted.url, scripted.asked = f"http://127.0.0.1:{scripted.server_port}", []
        threading.Thread(target=scripted.serve_forever, args=[0.01], daemon=True).start()
        yield scripted
        scripted.shutdown()


@pytest.fixture(params=["blocking", "asyncio"])
def call(request, server):
    """Makes one call with either client, and reads a stream to its end."""

    def blocking(name, *arguments, patience_s=30, **options):
        with Client(server.url, patience_s=patience_s) as client:
            result = getattr(client, name)(*arguments, **options)
            return list(result) if name == "changes" else result

    async def awaited(name, *arguments, patience_s=30, **options):
        async with AsyncClient(server.url, patience_s=patience_s) as client:
            result = getattr(client, name)(*arguments, **options)
            return [each async for each in result] if name == "changes" else await result

    return blocking if request.param == "blocking" else lambda *a, **k: asyncio.run(awaited(*a, **k))


def test_a_write_is_sent_again_whole_after_a_503_or_a_lost_connection(server, call):
    server.script = [refusal(503), HANG_UP, RECEIPTS]
    (receipt,) = call("send", iter([Revert("c", "e")]))
    assert receipt.status == "accepted"
    assert server.asked == [("/v1/events", b'[{"type":"revert","conversation_id":"c","event_id":"e"}]')] * 3


@pytest.mark.parametrize(("status", "patience_s"), [(400, 30), (503, 0)])
def test_a_refusal_is_raised_with_its_cause(server, call, status, patience_s):
    for name in "snapshot", "changes":
        server.script = [refusal(status)]
        with pytest.raises(ApiError, match=rf"not now \(HTTP {status}\)") as caught:
            call(name, "c", patience_s=patience_s)
        assert (caught.value.status, caught.value.field) == (status, "wait")


@pytest.mark.parametrize("status", [200, 404])
def test_another_servers_page_is_named_as_such(server, call, status):
    server.script = [(status, b"<html>\xff")]
    with pytest.raises(ApiError, match="check the URL"):
        call("snapshot", "c")


def test_a_stream_that_breaks_in_mid_event_goes_on_after_the_last_whole_one(server, call):
    server.script = [(200, change(1) + change(2)[:30]), refusal(503), HANG_UP, (200, change(2) + change(3))]
    assert [event.seq for event in call("changes", "c", until=3)] == [1, 2, 3]
    assert server.asked[-1][0] == "/v1/conversations/c/changes?after=1&until=3"


def test_a_pause_is_at_least_retry_after_and_within_the_patience():
    status, body = refusal(503)
    assert 3 <= Patience(30).after_answer(status, "3", body) < 4
    with pytest.raises(ApiError):
        Patience(2).after_answer(status, "3", body)


@pytest.mark.parametrize(("url", "token"), [("localhost:6066", None), ("http://localhost", "a\r\nb: c")])
def test_a_bad_url_or_token_is_refused_at_once(url, token):
    with pytest.raises(TurnfoldError):
        Client(url, token)


def test_both_clients_have_the_same_calls():
    def calls(kind):
        public = [name for name in vars(kind) if not name.startswith("_")]
        return {name: inspect.signature(getattr(kind, name)).parameters for name in public}

    assert calls(Client) == calls(AsyncClient)
    assert "min_watermark" in calls(Client)["context"]
