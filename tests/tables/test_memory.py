"""What a worker's memory cap relies on."""

import gc
import random
import tracemalloc

import msgspec
import pytest

from tests.tables.logs import random_log
from tests.tables.script import answer, asserted, delta, observed, part, prompt, signal, step, typed
from tests.tables.test_properties import admit
from turnfold.schemas.events import Event
from turnfold.tables.changes import Changes
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking

NOW = 1_800_000_000_000


def session(turns=3, steps=4, deltas=30):
    for turn in range(turns):
        asked = f"msg_{turn:026}"
        yield from (prompt(asked), part(asked, "word " * 400), signal("busy"))
        for number in range(steps):
            said = f"msg_{turn:013}{number:012}a"
            yield step(said, asked, model="acme/large", agent="code")
            for kind in ("step-start", "text", "tool", "step-finish"):
                yield part(said, part_id=f"{kind:_<30}", part_type=kind, data="0" * 2000)
            yield from [delta(said, "word ", part_id=f"{'text':_<30}")] * deltas
            yield answer(said, asked, completed_at=NOW)
        yield signal("idle")


SHAPES = {
    "session": list(session()),
    "without deltas": list(session(deltas=0)),
    "short turns": list(session(turns=40, steps=1, deltas=0)),
    "one prompt": [prompt("u")],
    "claims": [asserted("open", subject={"type": "issue", "id": str(number % 8)}) for number in range(100)],
    "subjects": [asserted("open", subject={"type": "issue", "id": f"{number:030}"}) for number in range(100)],
    "conflict": [asserted(str(number), version=1) for number in range(100)],
    "outlasted": [asserted("a", at=NOW), *(asserted(str(n), at=1, version=1) for n in range(100))],
    "reports": [observed("word " * 400)] * 100,
    "long ids": [observed("", event_id=f"{number:01000}") for number in range(100)],
    "long errors": [step(f"a{n}", None, error={"name": "E", "message": "x" * 50_000}) for n in range(5)],
    "wide errors": [prompt("u"), signal("error", error={"name": "E", "message": "🙂" + "x" * 50_000})],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_size_is_near_the_bytes_held_after_release(shape):
    events = [typed({"observed_at": NOW + n, **event}, f"{n:029}") for n, event in enumerate(SHAPES[shape])]
    encoded, decoder, ranking = msgspec.json.encode(events), msgspec.json.Decoder(list[Event]), Ranking()
    conversations = []
    tracemalloc.start()
    try:
        for _ in range(10):
            conversations.append(conversation := Conversation("c", ranking))
            for event in decoder.decode(encoded):
                conversation.admit(event, Changes())
            conversation.release(conversation.watermark)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0.8 < sum(conversation.size for conversation in conversations) / held < 1.5


def test_dropped_conversations_are_freed_without_the_collector():
    logs = [random_log(random.Random(seed)) for seed in range(200)]

    def fold_all():
        for log in logs:
            conversation = Conversation("c", Ranking())
            for event in log:
                admit(conversation, event, Changes())

    fold_all()  # fills the interpreter's own caches
    gc.disable()
    tracemalloc.start()
    try:
        fold_all()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 200 * len(logs)
