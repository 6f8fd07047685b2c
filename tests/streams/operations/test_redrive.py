from datetime import UTC, datetime

from tests.streams.operations.support import claim, drain, run
from turnfold.schemas.codec import CODECS
from turnfold.schemas.events import DEFAULT_AUTHORITIES
from turnfold.schemas.outputs import DeadLetter
from turnfold.streams.kafka.headers import past_headers

FIRST_TIME = 1_700_000_000_000


def test_it_keeps_the_first_time_admits_once_and_does_not_multiply_letters(pipeline):
    pipeline.worker("--app", "tests.streams.operations.apps", env={"TEST_REFUSED_STATE": "broken"})
    pipeline.send([claim("old", "e1", authority="github")], headers=past_headers(FIRST_TIME))
    pipeline.send([claim("new", "e1", authority="github"), claim("other", "e1", "broken", text="x")])
    pipeline.send([claim("other", "e2"), claim("other", "e2", "closed")])
    pipeline.produce(b"not Avro", b"other")
    pipeline.settle()
    times = {letter.conversation_id: letter.appended_at for letter in pipeline.read("dead-letters")}
    assert 'unknown authority "github"' in run(pipeline, "redrive", "--reason", "invalid", status=1)
    run(pipeline, "rebuild", "--authorities", ",".join([*DEFAULT_AUTHORITIES, "github"]), "--yes")

    def admitted():
        return sorted(
            (event.conversation_id, event.admitted_at)
            for event in pipeline.read("log")
            if event.event_id == "e1"
        )

    after_first = datetime.fromtimestamp(FIRST_TIME / 1000 + 1, UTC).isoformat()
    run(pipeline, "redrive", "--until", after_first, input="n\n", status=2)
    run(pipeline, "redrive", "--conversation", "old", "--since", after_first)
    assert admitted() == []
    run(pipeline, "redrive", "--until", after_first, "--yes")
    assert admitted() == [("old", FIRST_TIME)]

    for _ in range(3):
        shown = run(pipeline, "redrive", "--yes", status=1)
        assert "3 (2 invalid, 1 rule_failed)" in shown
        assert "rejected again: 1 (1 rule_failed)" in shown
    drain(pipeline)

    assert admitted() == [("new", times["new"]), ("old", FIRST_TIME)]
    assert sorted(letter.code for letter in pipeline.read("dead-letters")) == [
        *("id_reused", "invalid", "invalid"),
        *["rule_failed"] * 4,
        "undecodable",
    ]


def test_a_truncated_letter_is_reported_and_not_sent(pipeline):
    cut = DeadLetter(
        "c", "e", "1", "invalid", "", 1, 7, 0, b"c", b"cut", (), True, "events partition 1 offset 7"
    )
    pipeline.producer.produce(pipeline.cluster.topic("dead-letters"), CODECS["dead-letters"].encode([cut])[0])
    pipeline.flush()

    shown = run(pipeline, "redrive", "--yes", status=1)

    assert "truncated; the whole record is in events partition 1 offset 7" in shown
    assert pipeline.records("events") == []


def test_a_time_with_no_zone_is_refused(pipeline):
    assert "zone" in run(pipeline, "redrive", "--since", "2026-01-01T10:00", status=2)
