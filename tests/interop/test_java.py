from itertools import islice

from tests import workloads
from tests.interop.java_client import java_producer, read_in_java
from turnfold.schemas.json_form import event_from_dict
from turnfold.streams import replay
from turnfold.streams.kafka.partitioner import partition_of

CLAIM = {"type": "claim", "kind": "current_state_assertion", "authority": "runtime", "observed_at": 5}
SUBJECT = {"type": "büro", "id": 'a"1'}
AWKWARD = [
    # UTF-16, which Java compares by, orders these two states the other way round.
    {**CLAIM, "subject": SUBJECT, "state": "😀", "attachments": [{"id": "a", "mime": "b", "url": "c"}]},
    {**CLAIM, "subject": SUBJECT, "state": "\uffee"},
    {"type": "message", "message_id": "later", "role": "user", "created_at": 20},
    {"type": "message", "message_id": "first", "role": "user", "created_at": -10},
    {"type": "message", "message_id": "reply", "role": "assistant", "parent_id": "first", "cost": 0.5},
    {"type": "message", "message_id": "gone", "role": "user", "created_at": 30, "synthetic": False},
    {"type": "delivery", "message_id": "queued", "status": "queued", "text": "hi"},
]


def test_a_java_client_writes_events_and_arrives_at_the_same_hashes_and_rows(pipeline):
    awkward = [{**body, "conversation_id": "é/😀", "event_id": f"e{n}"} for n, body in enumerate(AWKWARD)]
    events = [
        *awkward,
        *islice(workloads.events("sessions", 1, 5), 1500),
        *islice(workloads.events("claims", 2, 5), 200),
    ]
    events = [{"observed_at": 100, **event} for event in events]
    removal = {"type": "removed", "conversation_id": "é/😀", "event_id": "last", "message_id": "gone"}
    pipeline.worker()
    with java_producer(pipeline.settings) as send:
        for event in events:
            send(event)
    pipeline.settle().send([removal])
    found = read_in_java(pipeline.settle().settings)

    sent = sorted(map(event_from_dict, [*events, removal]), key=lambda e: partition_of(e.conversation_id, 2))
    assert pipeline.read("events") == sent
    snapshots = {each["conversation_id"]: each for each in replay(settings=pipeline.settings)}
    assert found["hashes"] == {name: s["projection_hash"] for name, s in snapshots.items() if s["subjects"]}
    assert {name: [row[0] for row in rows] for name, rows in found["transcripts"].items()} == {
        name: [row["message_id"] for row in s["transcript"]]
        for name, s in snapshots.items()
        if s["transcript"]
    }
    assert found["transcripts"]["é/😀"] == [["first"], ["reply"], ["later"], ["queued", "delivery"]]
    assert len(found["hashes"]) > 5
