"""When records are sent, and what they cost the archive."""

import pytest

from tests.tables.script import Fold, answer, delivery, delta, part, prompt, revert, signal, step, typed

PART = ("c", "a", "p")


@pytest.mark.parametrize("settling", [part("a", ""), answer("a", None), signal("idle")])
def test_deltas_are_sent_only_once_settled(settling):
    fold = Fold(step("a", None))
    assert fold.add(delta("a", "He"), delta("a", "l"), delta("a", "lo")).transcript == {}
    assert fold.add(settling).transcript[PART].part.text == "Hello"


def test_deltas_after_a_rows_end_are_sent_at_once_but_not_quadratically():
    fold = Fold(answer("a", None))
    sent = [record for _ in range(1000) for record in fold.add(delta("a", "x")).transcript.values()]
    assert [len(record.part.text) for record in sent] == [*range(1, 33), 64, 128, 256, 512]
    assert len(fold.add(signal("idle")).transcript[PART].part.text) == 1000


def test_a_part_waits_for_its_row():
    fold = Fold(part("a", "early"))
    assert fold.changes.transcript == {}
    record = fold.add(step("a", None)).transcript[PART]
    assert (record.seq, record.part.text) == (2, "early")


def test_a_real_part_withdraws_the_delivery_text():
    records = Fold(delivery("a", text="Go")).add(part("a", "Go")).transcript
    assert records.keys() == {PART, ("c", "a", "delivery")}
    assert records["c", "a", "delivery"] is None


def test_hiding_a_turn_withdraws_its_every_key():
    changes = Fold(prompt("a"), part("a", "Go")).add(revert("a"))
    assert (changes.transcript, changes.turns) == ({PART: None, ("c", "a", None): None}, {("c", "a"): None})


def test_an_event_that_changes_nothing_sends_nothing():
    events = [delivery("u", at=1), prompt("u", 2), answer("a", "u", 3), signal("idle")]
    changes = Fold(*events).add(*events)
    assert (changes.transcript, changes.turns, changes.provenance) == ({}, {}, [])


def test_sort_keys_order_ids_that_extend_one_another():
    fold = Fold(prompt("a\0", 1), prompt("a", 1), step("z", "a", 2**62), prompt("b", -5), prompt("é", 1))
    keys = [row["sort_key"] for row in fold["transcript"]]
    assert (fold.order(), keys) == (["b", "a", "z", "a\0", "é"], sorted(keys))
    assert keys[1:3] == ["00800000000000000161", "00800000000000000161.00c0000000000000007a"]


def test_an_ordinary_step_never_reads_the_archive():
    fold = Fold(archive=lambda seqs: pytest.fail(f"read {seqs}"))
    tool = [part("a", part_id="t", part_type="tool", status=status) for status in ("running", "completed")]
    text = [part("a", ""), delta("a", "H", 0), delta("a", "i", 1), part("a", "Hi")]
    for event in [delivery("u", text="Go"), prompt("u"), part("u", "Go"), step("a", "u"), *text, *tool]:
        fold.add(event)
        fold.conversation.release(fold.conversation.watermark)
    assert fold.add(answer("a", "u"), signal("idle")).turns["c", "u"].outcome == "completed"


def test_undoing_a_revert_reads_the_archive_once():
    events = [
        prompt("u", 1),
        part("u", "Go"),
        step("a", "u", 2),
        delta("a", "H"),
        delta("a", "i"),
        revert("u"),
    ]
    reads = []

    def archive(seqs):
        reads.append(seqs)
        return [typed(events[seq - 1], seq) for seq in seqs]

    fold = Fold(*events, archive=archive)
    fold.conversation.release(6)
    assert fold.add(revert()).transcript[PART].part.text == "Hi"
    assert reads == [[2, 4, 5]]
