from tests.tables.script import BUILD, OUTAGE, PR, Fold, answer, asserted, delivery, prompt, removed, step


def test_a_turn_reads_once_and_later_claims_make_its_replies_stale():
    fold = Fold(asserted("open", at=1), prompt("u"))
    basis_hash = fold["projection_hash"]
    fold.add(step("a", "u"), asserted("merged", at=2), asserted("red", subject=BUILD), answer("b", "u"))
    (record,) = fold["provenance"]
    assert (record["basis"], record["watermark"], record["projection_hash"]) == ("inferred", 2, basis_hash)
    assert (record["event_ids"], record["stale_subjects"]) == (["e2", "e1"], [BUILD, PR])


def test_a_state_that_changed_and_came_back_is_not_stale():
    fold = Fold(asserted("open"), step("a", None), asserted("closed"), answer("b", "a"))
    fold.add(asserted("open"), answer("a", None))
    assert [record["stale_subjects"] for record in fold["provenance"]] == [[PR], []]


def test_a_declared_basis_counts_only_below_its_own_seq():
    fold = Fold(asserted("open"), answer("a", None, basis_watermark=0), answer("b", None, basis_watermark=3))
    bases = [(record["basis"], record["watermark"], record["event_ids"]) for record in fold["provenance"]]
    assert bases == [("declared", 0, []), ("inferred", 2, ["e1"])]


def test_a_retry_reads_again():
    fold = Fold(delivery("u"), prompt("u"), step("a", "u", error=OUTAGE), asserted("open"), answer("b", "u"))
    assert [(r["watermark"], r["event_ids"]) for r in fold["provenance"]] == [(2, ["e1"]), (4, ["e1", "e4"])]


def test_a_record_is_written_once_and_outlives_its_row():
    fold = Fold(answer("a", None), asserted("open"), answer("a", None, error=OUTAGE), removed("a"))
    assert (
        [record.seq for record in fold.changes.provenance]
        == [record["seq"] for record in fold["provenance"]]
        == [1]
    )


def test_a_record_lists_a_hundred_events_and_counts_the_rest():
    claims = [asserted("open", subject={"type": "issue", "id": str(number)}) for number in range(120)]
    (record,) = Fold(*claims, prompt("u"), answer("a", "u")).changes.provenance
    assert (record.event_ids, record.event_ids_omitted) == (("e121", *(f"e{n}" for n in range(1, 100))), 21)


def test_a_basis_holds_a_conflict_as_large_as_it_then_was():
    voices = [asserted(state, version=1) for state in "abcd"]
    replies = [answer(f"a{basis}", None, basis_watermark=basis) for basis in (2, 3)]
    fold = Fold(*voices, *replies, answer("back", None, basis_watermark=2))
    assert [r.event_ids for r in fold.changes.provenance] == [("e1", "e2"), ("e1", "e2", "e3"), ("e1", "e2")]
