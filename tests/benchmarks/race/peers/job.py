"""The peers' job, over any store with `get` and `put`. KafkaStreamsPeer.java is the same in Java.

It drops repeats, numbers and logs each event, keeps the strongest claim about each subject and the content
of each message and part, and emits those changes. Unlike turnfold it has no conflicts, projection hash,
provenance, turn order or outcomes.
"""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fastavro

SCHEMAS = {
    name: fastavro.parse_schema(schema)
    for name, schema in json.loads(Path(__file__).with_name("schemas.json").read_bytes()).items()
}
OUTPUTS = ("log", "state", "transcript")
AUTHORITIES = {"human": 0, "delegated_task": 1, "automation": 2, "runtime": 3, "source_control": 4}
KINDS = {"state_change": 1, "current_state_assertion": 2}

Get = Callable[[str], Any]
Put = Callable[[str, Any], None]
Output = tuple[str, bytes]


def encode(output: str, **record: Any) -> Output:
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, SCHEMAS[output], record)
    return output, buffer.getvalue()


def fold(raw: bytes, admitted_at: int, get: Get, put: Put) -> Iterator[Output]:
    """The outputs of one event. Keys are local to its conversation."""
    event = fastavro.schemaless_reader(io.BytesIO(raw), SCHEMAS["event"], None, return_record_name=True)
    kind, body = event["body"]
    if get(event["event_id"]):
        return
    seq = (get("seq") or 0) + 1
    put(event["event_id"], seq)
    put("seq", seq)
    yield encode("log", seq=seq, admitted_at=admitted_at, event=raw)
    place = {"conversation_id": event["conversation_id"], "seq": seq}
    if kind == "Claim":
        if change := claim(event, body, get, put):
            yield encode("state", **place, **change)
    elif kind == "Signal":
        put("signal", body["signal"])
    else:
        message_id, part_id = body["message_id"], body.get("part_id")
        key = f"{message_id}|{part_id}"
        if kind == "Delta":
            put(key, (get(key) or "") + body["text"])
        else:
            content = body.get("finish") or body.get("text") or body.get("data")
            put(key, content or "")
            yield encode("transcript", **place, message_id=message_id, part_id=part_id, content=content)


def claim(event: dict[str, Any], body: dict[str, Any], get: Get, put: Put) -> dict[str, Any] | None:
    """The change of state that a claim makes, if any."""
    if body["kind"] not in KINDS:
        return None
    about = body["subject"][1] if isinstance(body["subject"], tuple) else body["subject"]
    subject = f"{about['type']}|{about['id']}"
    rank = [AUTHORITIES[body["authority"]], KINDS[body["kind"]], event["observed_at"]]
    held_rank, before = get(subject) or ([], None)
    if rank < held_rank:
        return None
    put(subject, [rank, body["state"]])
    if before == body["state"]:
        return None
    return {"subject": subject, "before": before, "after": body["state"], "event_id": event["event_id"]}
