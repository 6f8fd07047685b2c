import pytest

from tests.tables.script import Fold, asserted, prompt, typed
from turnfold.schemas.rejection import Rejected
from turnfold.tables.ranking import Ranking


def test_a_repeat_is_dropped_whatever_its_envelope_says():
    conversation = Fold(asserted("open", at=1), prompt("u")).conversation
    assert not conversation.admit(typed(asserted("open", at=50, source="again"), 1))
    assert (conversation.watermark, conversation.seq_of("e1"), conversation.seq_of("e3")) == (2, 1, None)


def test_a_reused_id_is_rejected_and_changes_nothing():
    fold = Fold(asserted("open", at=1))
    with pytest.raises(Rejected, match='"e1" was admitted at seq 1') as raised:
        fold.add(asserted("closed", at=2, event_id="e1"))
    assert raised.value.code == "id_reused"
    assert (fold["watermark"], fold["subjects"][0]["states"]) == (1, ["open"])
    assert fold.conversation.summary().updated_at == 1


def test_a_repeat_of_a_released_event_is_compared_with_the_archive():
    fold = Fold(asserted("open"), archive=lambda seqs: [typed(asserted("open"), seq) for seq in seqs])
    fold.conversation.release(1)
    assert not fold.conversation.admit(typed(asserted("open"), 1))
    with pytest.raises(Rejected):
        fold.conversation.admit(typed(asserted("closed"), 1))


def test_a_file_event_takes_its_own_time_else_the_latest_admission():
    fold = Fold(asserted("a"), asserted("b", at=70), asserted("c", at=90, admitted_at=20), asserted("d"))
    assert [event.admitted_at for event in fold.conversation.events([1, 2, 3, 4])] == [0, 70, 20, 70]


@pytest.mark.parametrize(("observed_at", "time"), [(301_000, 301_000), (301_001, 1000), (None, 1000), (3, 3)])
def test_a_time_over_five_minutes_ahead_is_borrowed(observed_at, time):
    assert Fold(asserted("open", at=observed_at, admitted_at=1000))["claims"][0]["time"] == time


def test_the_reducer_version_names_the_authorities_and_their_order():
    lists = [["a", "b"], ["b", "a"], ["a,b"], ["a", "b"]]
    assert len({Ranking(authorities).reducer_version for authorities in lists}) == 3
