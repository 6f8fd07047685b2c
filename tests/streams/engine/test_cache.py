from turnfold.schemas.events import Signal
from turnfold.streams.engine.cache import Cache
from turnfold.streams.engine.transaction import Folded, Uncommitted
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking

AMPLE = 10**9


def folded(name, signal="idle"):
    conversation = Conversation(name, Ranking())
    conversation.admit(Signal(name, "e", signal))
    return Folded(conversation, 0, 0, Uncommitted(0, []))


def filled(room, names, busy=""):
    """A cache that starts with room for so many conversations, and holds one for each letter."""
    measure = Cache()
    measure.keep(folded("x"))
    cache = Cache(room * measure.size)
    for name in names:
        cache.keep(folded(name, "busy" if name in busy else "idle"))
    return cache


def test_with_no_miss_it_stays_at_its_starting_size_however_large_the_budget():
    cache = filled(2, "abcde")
    cache.shrink(AMPLE, ())
    assert "".join(cache) == "de"


def test_a_miss_makes_room_but_never_beyond_the_budget():
    cache = filled(2, "abcde")
    cache.missed([folded("z")])
    cache.shrink(AMPLE, ())
    assert "".join(cache) == "abcde"
    cache.shrink(3 * cache["a"].size, ())
    assert "".join(cache) == "cde"


def test_a_busy_conversation_outlasts_idle_ones_until_the_budget_is_spent():
    cache = filled(1, "abcd", busy="a")
    cache.shrink(AMPLE, ())
    assert sorted(cache) == ["a", "d"]
    cache.shrink(0, ())
    assert not cache and cache.size == 0


def test_what_is_uncommitted_stays():
    cache = filled(1, "abcd")
    cache.shrink(0, {"c", "d"})
    assert "".join(cache) == "cd"


def test_a_busy_conversation_makes_room_for_itself_once_and_only_while_it_waits():
    cache = filled(2, "a", busy="a")
    for name in "bcdefghijk":
        cache.keep(folded(name))
        cache.shrink(AMPLE, ())
    assert sorted(cache) == ["a", "j", "k"]

    cache["a"].conversation.admit(Signal("a", "later", "idle"))
    cache.count(cache["a"])
    for name in "lmn":
        cache.keep(folded(name))
        cache.shrink(AMPLE, ())
    assert sorted(cache) == ["m", "n"]
