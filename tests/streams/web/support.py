"""Workers with tokens, and short ways to write events and requests."""

import json
import socket
import uuid
from itertools import count

import httpx2 as httpx

from tests.workers import ROOT, Pipeline, eventually
from turnfold.streams import Client
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.group import read_owners
from turnfold.streams.kafka.routing import owner_of

SAMPLE = ROOT / "streams" / "sample.jsonl"
ADMIN, SANDBOX, READER = "admin-0123456789abcdef", "sandbox-0123456789abcdef", "reader-0123456789abcdef"
GITHUB_SECRET = "a-secret-that-github-has"
TOKENS = f"""
[[token]]
secret = "{ADMIN}"
prefix = ""
write = true
authority = "source_control"

[[token]]
secret = "{SANDBOX}"
prefix = "team/"
write = true
authority = "delegated_task"

[[token]]
secret = "{READER}"
prefix = "team/"
"""


class Site(Pipeline):
    """A pipeline whose workers ask for tokens."""

    def __init__(self, settings, folder):
        super().__init__(settings, folder)
        (folder / "tokens.toml").write_text(TOKENS)
        self.control = read_control(self.cluster)
        self.http = self.enter_context(httpx.Client(timeout=70, trust_env=False))

    def start(self, *names):
        """Returns once each of the live workers serves a partition."""
        options = "--tokens-file", self.folder / "tokens.toml", "--log-level", "debug"
        for name in names:
            self.worker(*options, name=name, env={"TURNFOLD_GITHUB_SECRET": GITHUB_SECRET})
        live = [worker for worker in self.workers if worker.exit_status is None]
        for worker in live:
            worker.ready()
        eventually(lambda: set(read_owners(self.cluster).values()) == {worker.url for worker in live})
        eventually(lambda: sum(worker.metric("turnfold_partitions") for worker in live) == 2)
        return self

    def owner(self, conversation_id):
        partition = owner_of(self.control.shard_of(conversation_id), self.control.layout)
        address = eventually(lambda: read_owners(self.cluster).get(partition))
        return next(worker for worker in self.workers if worker.url == address)

    def other(self, conversation_id):
        owner = self.owner(conversation_id)
        return next(worker for worker in self.workers if worker is not owner and worker.exit_status is None)

    def client(self, worker=None, token=ADMIN):
        return self.enter_context(Client((worker or self.workers[0]).url, token, patience_s=90))

    def request(self, method, path, worker=None, token=ADMIN, headers=None, **options):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return self.http.request(method, (worker or self.workers[0]).url + path, headers=headers, **options)

    def get(self, path, worker=None, **options):
        return self.request("GET", path, worker, **options)

    def post(self, path, content, worker=None, **options):
        return self.request("POST", path, worker, content=content, **options)

    def admit(self, *events):
        """The last one's seq."""
        receipts = self.client().send(events, wait=60)
        assert {receipt.status for receipt in receipts} == {"admitted"}, receipts[:5]
        return receipts[-1].seq


def new_id(prefix="c"):
    return f"{prefix}{uuid.uuid4().hex[:12]}"


_numbers = count()


def event(conversation_id, type, event_id=None, **fields):
    return {
        "conversation_id": conversation_id,
        "event_id": event_id or f"e{next(_numbers)}",
        "type": type,
        **fields,
    }


def claim(conversation_id, state, event_id=None, authority="source_control", subject="acme/app#7", **fields):
    fields = {"kind": "current_state_assertion", "subject": {"type": "pull_request", "id": subject}, **fields}
    return event(conversation_id, "claim", event_id, authority=authority, state=state, **fields)


def prompt(conversation_id, message_id, text):
    return [
        event(conversation_id, "message", message_id=message_id, role="user"),
        event(conversation_id, "part", message_id=message_id, part_id="p", part_type="text", text=text),
    ]


def lines(*events):
    return "\n".join(each if isinstance(each, str) else json.dumps(each) for each in events).encode()


def problem(answer):
    """The status and field of what must be a problem document."""
    assert answer.headers["Content-Type"] == "application/problem+json", answer.text
    document = answer.json()
    assert document["status"] == answer.status_code
    assert document["detail"]
    return answer.status_code, document.get("field")


def raw_request(worker, head, receive_bytes=None):
    """A connection that has sent this request line and headers, and reads only when told to."""
    connection = socket.socket()
    if receive_bytes:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", worker.port))
    connection.sendall(head + f"\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN}\r\n\r\n".encode())
    return connection
