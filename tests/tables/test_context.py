import pytest

from tests.tables.script import (
    Fold,
    answer,
    asserted,
    delivery,
    observed,
    part,
    prompt,
    removed,
    revert,
    signal,
)
from turnfold.tables.context import context, resume
from turnfold.tables.errors import UnknownId

FIRST_TURN = [asserted("open", at=5), prompt("u1", 10), answer("a1", "u1", 11)]


def names(found):
    return [getattr(entry, "message_id", None) or entry.event_id for entry in found.entries]


def test_claims_follow_the_turn_in_which_they_came_and_superseded_ones_are_left_out():
    fold = Fold(
        *FIRST_TURN, asserted("merged", at=6), answer("a2", "u1", 12), delivery("q", at=30), prompt("u2", 20)
    )
    assert names(context(fold.conversation, "e7")) == ["u1", "a1", "a2", "e4", "u2"]


def test_a_delayed_report_is_read_last_with_its_own_time():
    fold = Fold(*FIRST_TURN, observed("done", at=2, admitted_at=50), prompt("u2", 20))
    found = context(fold.conversation, "e4")
    assert names(found) == ["e1", "u1", "a1", "u2", "e4"]
    assert (found.entries[-1].observed_at, found.entries[-1].admitted_at) == (2, 50)


def test_a_queued_prompt_is_read_only_as_the_input():
    found = context(Fold(delivery("q", text="Go"), delivery("r", text="Later")).conversation, "e1")
    assert [entry.parts[0].text for entry in found.entries] == ["Go"]


def test_an_empty_context_is_empty():
    assert context(Fold(signal("busy")).conversation, "e1").entries == []


def test_since_gives_the_new_entries_or_else_all():
    fold = Fold(*FIRST_TURN, observed("done"), prompt("u2", 20))
    rest = context(fold.conversation, "e5", since=3)
    assert (rest.since, names(rest)) == (3, ["e4", "u2"])
    fold.add(asserted("merged", at=6))
    whole = context(fold.conversation, "e5", since=3)
    assert (whole.since, names(whole)) == (None, ["u1", "a1", "e4", "e6", "u2"])


def test_a_budget_drops_the_oldest_turns_but_no_standing_claim_and_not_the_input():
    fold = Fold(asserted("open", text="1"), prompt("u1", 1), part("u1", "é" * 5), observed("22"))
    fold.add(prompt("u2", 2), part("u2", "333"), prompt("u3", 3), part("u3", "4444"))
    fits, cut, bare = (context(fold.conversation, "e7", budget_bytes=budget) for budget in (20, 19, 0))
    assert (names(fits), fits.turns_omitted) == (["e1", "u1", "e4", "u2", "u3"], 0)
    assert (names(cut), cut.turns_omitted, cut.claims_omitted) == (["e1", "u2", "u3"], 1, 1)
    assert names(bare) == ["e1", "u3"]


def test_the_newest_attachments_are_prepared_by_mode():
    def files(*ids):
        return [{"id": name, "mime": "image/png", "url": f"file:{name}"} for name in ids]

    fold = Fold(observed("shots", attachments=files("a", "b", "c", "d")), prompt("u"))
    fold.add(part("u", part_id="e", part_type="file", url="file:e"))
    fold.add(asserted("new", at=2), asserted("old", at=1, attachments=files("superseded")))
    direct, helper, unsupported = (
        context(fold.conversation, "e2", attachments=mode) for mode in ("direct", "helper", "unsupported")
    )
    assert [file.url for file in direct.attachments] == ["file:b", "file:c", "file:d", "file:e"]
    assert [(file.id, file.url) for file in helper.attachments] == [(name, None) for name in "bcde"]
    assert "file:" not in repr(helper)
    assert (unsupported.attachments, direct.notice) == ([], None)
    assert "4 attachments" in unsupported.notice
    assert context(fold.conversation, "e2", attachment_count=0).attachments == []


@pytest.mark.parametrize(
    ("missed", "expected"),
    [
        (signal("idle"), "warm"),
        (answer("a2", "u1"), "warm"),
        (delivery("q"), "warm"),
        (delivery("q", "canceled"), "warm"),
        (removed("a1", "p"), "warm"),
        (observed("news"), "rebuild"),
        (prompt("other"), "rebuild"),
        (revert(), "rebuild"),
        (removed("a1"), "rebuild"),
    ],
)
def test_a_session_is_warm_unless_it_missed_what_a_model_reads(missed, expected):
    conversation = Fold(*FIRST_TURN, missed, prompt("u2", 20), part("u2", "Go")).conversation
    assert resume(conversation, "e5", 3) == resume(conversation, "e6", 3) == expected


def test_a_stored_hash_or_version_must_match_and_no_watermark_means_anywhere():
    fold = Fold(*FIRST_TURN, prompt("u2", 20))
    assert resume(fold.conversation, "e4", 3, fold["projection_hash"], fold["reducer_version"]) == "warm"
    assert resume(fold.conversation, "e4", 3, "0" * 64) == "rebuild"
    assert resume(fold.conversation, "e4", 3, None, "0-old") == "rebuild"
    assert resume(fold.conversation, "e4") == "rebuild"
    assert resume(Fold(prompt("u")).conversation, "e1") == "warm"


def test_a_superseded_input_is_skipped_before_anything_else():
    conversation = Fold(asserted("merged", at=9), asserted("open", at=1)).conversation
    assert (resume(conversation, "e2", 0, "stale"), resume(conversation, "e1", 2)) == ("skip", "warm")
    assert names(context(conversation, "e2")) == ["e1"]


@pytest.mark.parametrize("read", [context, resume])
def test_an_unknown_input_is_named(read):
    with pytest.raises(UnknownId, match="no event 'e9'"):
        read(Fold(prompt("u")).conversation, "e9")
