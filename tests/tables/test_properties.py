"""The incremental rules against the naive model, and against themselves however they are driven.

For a long run: PROPERTY_EXAMPLES=20000 pytest tests/tables/test_properties.py
"""

import os
import random

import msgspec
from hypothesis import given, settings, strategies as st

from tests.tables.consumer import Consumer, plain
from tests.tables.logs import random_log
from tests.tables.model import AUTHORITIES, Model
from turnfold.schemas.events import Claim, Delta, Event, Signal, Subject
from turnfold.schemas.rejection import Rejected
from turnfold.tables.changes import Changes
from turnfold.tables.context import context, resume
from turnfold.tables.conversation import Conversation
from turnfold.tables.explanation import explain_reply, explain_subject
from turnfold.tables.ranking import Ranking
from turnfold.tables.snapshot import snapshot

EXAMPLES = int(os.environ.get("PROPERTY_EXAMPLES", "600"))


def for_many_logs(test):
    # A seed, since drawing each field through Hypothesis would leave time for a tenth of the logs.
    seeded = given(rng=st.integers(0, 2**64).map(random.Random))(test)
    return settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)(seeded)


def admit(conversation, event, changes=None):
    try:
        return "admitted" if conversation.admit(msgspec.convert(event, Event), changes) else "repeat"
    except Rejected as rejection:
        return rejection.code


def folded(log):
    conversation = Conversation("c", Ranking())
    for event in log:
        admit(conversation, event)
    return conversation


def like(actual, expected):
    """`actual` without the fields that `expected` leaves out."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {name: like(actual[name], value) for name, value in expected.items()}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(like, actual, expected))
    return actual


def records(changes):
    return changes.state, changes.conflicts, changes.provenance, changes.transcript, changes.turns


class Archived:
    """A conversation whose released events come back as copies, as they do from a store."""

    def __init__(self):
        self.log = log = []

        def archive(seqs):
            assert list(seqs) == sorted(set(seqs))
            return [msgspec.json.decode(log[seq - 1], type=Event) for seq in seqs]

        self.conversation = Conversation("c", Ranking(), archive)

    def release(self, seq):
        events = self.conversation.events(range(len(self.log) + 1, seq + 1))
        self.log += map(msgspec.json.encode, events)
        self.conversation.release(seq)


@for_many_logs
def test_every_prefix_matches_the_model(rng):
    authorities = rng.choice([AUTHORITIES, ["source_control", "runtime"]])
    conversation, model = Conversation("c", Ranking(authorities)), Model(authorities)
    for event in random_log(rng):
        assert admit(conversation, event, rng.choice([None, Changes()])) == model.admit(event)
        expected = model.snapshot()
        assert like(snapshot(conversation), expected) == expected


@for_many_logs
def test_a_consumer_arrives_at_the_snapshot_after_every_event(rng):
    conversation, consumer = Conversation("c", Ranking()), Consumer()
    streaming = False
    for event in random_log(rng):
        changes = Changes()
        if admit(conversation, event, changes) == "admitted":
            (last,) = conversation.events([conversation.watermark])
            settles = isinstance(last, Signal) and last.signal == "idle"
            streaming = isinstance(last, Delta) or (streaming and not settles)
        consumer.apply(changes)
        seen, whole = consumer.snapshot(), snapshot(conversation)
        if streaming:
            for row in seen["transcript"] + whole["transcript"]:
                if row["completed_at"] is None and row["error"] is None:
                    del row["parts"]
        expected = {name: whole[name] for name in seen}
        assert like(seen, expected) == expected
        conflicting = [subject for subject in whole["subjects"] if subject["status"] == "conflicting"]
        assert consumer.conflicts == {(s["type"], s["id"]): s["event_ids"] for s in conflicting}


@for_many_logs
def test_records_depend_on_no_batch_size_release_or_read(rng):
    steady, batched = Conversation("c", Ranking()), Archived()
    expected, batch = Changes(), Changes()
    for event in random_log(rng):
        single = Changes()
        assert admit(steady, event, single) == admit(batched.conversation, event, batch)
        for merged, new in zip(records(expected), records(single), strict=True):
            (merged.update if isinstance(merged, dict) else merged.extend)(new)
        assert records(batch) == records(expected)
        if rng.random() < 0.3:
            batched.release(rng.randint(0, steady.watermark))
            expected, batch = Changes(), Changes()
        if rng.random() < 0.2:
            snapshot(batched.conversation)
    assert snapshot(batched.conversation) == snapshot(steady)


@for_many_logs
def test_a_conversation_woken_in_silence_emits_the_same_from_then_on(rng):
    log = random_log(rng)
    cut = rng.randrange(len(log))
    live, woken = Conversation("c", Ranking()), Conversation("c", Ranking())
    for event in log[:cut]:
        admit(live, event, Changes())
        live.summary()
    for event in live.events(range(1, live.watermark + 1)):
        woken.admit(event)
    for event in log[cut:]:
        expected, actual = Changes(), Changes()
        assert admit(woken, event, actual) == admit(live, event, expected)
        assert records(actual) == records(expected)
        assert woken.summary() == live.summary()


@for_many_logs
def test_claims_with_times_of_their_own_give_one_hash_in_any_order(rng):
    claims = [event for event in random_log(rng) if event["type"] == "claim"]
    for number, claim in enumerate(claims):
        # Only a tie between a versioned claim and an unversioned one is left to admission.
        time = 2 * rng.randrange(3) + (claim["version"] is None)
        claim.update(event_id=f"e{number}", observed_at=time, admitted_at=None)
    shuffled = rng.sample(claims, len(claims))
    assert folded(shuffled).summary().projection_hash == folded(claims).summary().projection_hash


@for_many_logs
def test_context_and_resume_are_the_same_warm_and_cold(rng):
    log, warm, model = random_log(rng), Archived(), Model()
    for event in log:
        admit(warm.conversation, event, Changes())
        model.admit(event)
        warm.release(warm.conversation.watermark)
    cold = folded(log)
    entries = plain(context(cold, None).entries)
    assert [(e["type"], e.get("message_id", e.get("event_id"))) for e in entries] == model.context()
    for event in rng.choices(log, k=3):
        event_id, watermark = event["event_id"], rng.randint(0, cold.watermark)
        assert context(warm.conversation, event_id, since=watermark) == context(
            cold, event_id, since=watermark
        )
        assert resume(warm.conversation, event_id, watermark) == resume(cold, event_id, watermark)


@for_many_logs
def test_the_context_since_a_watermark_completes_the_earlier_one(rng):
    log = random_log(rng, 20)
    cut = rng.randint(len(log) // 2, len(log))
    earlier, conversation = context(folded(log[:cut]), None), folded(log)
    whole, rest = context(conversation, None), context(conversation, None, since=earlier.watermark)
    if whole.entries[: len(earlier.entries)] == earlier.entries:
        assert (rest.since, earlier.entries + rest.entries) == (earlier.watermark, whole.entries)
    else:
        assert rest == whole


@for_many_logs
def test_explanations_agree_with_the_snapshot(rng):
    conversation = folded(random_log(rng))
    whole = snapshot(conversation)
    verdicts = {}
    for event in conversation.events(range(1, conversation.watermark + 1)):
        if isinstance(event, Claim):
            verdicts |= {
                v.event_id: v.claim_class for v in explain_subject(conversation, event.subject).claims
            }
    assert verdicts == {claim["event_id"]: claim["class"] for claim in whole["claims"]}
    for record in rng.sample(whole["provenance"], len(whole["provenance"])):
        reply = explain_reply(conversation, record["message_id"])
        assert (reply.event_ids, reply.projection_hash) == (record["event_ids"], record["projection_hash"])
        changed = [stale.subject for stale in reply.stale if stale.then != stale.now]
        assert changed == [Subject(**subject) for subject in record["stale_subjects"]]
