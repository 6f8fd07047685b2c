import json
import shutil
import textwrap

import pytest

from tests.docs import snippets
from tests.workers import eventually
from turnfold.streams import Consumer, TeamRecord, Tombstone


def step(conversation, number, cost=0.25, model="acme/large"):
    return {
        "conversation_id": conversation,
        "event_id": f"e{number}",
        "type": "message",
        "message_id": f"a{number}",
        "role": "assistant",
        "model": model,
        "cost": cost,
    }


def start(pipeline, source):
    (pipeline.folder / "team.py").write_text(textwrap.dedent(source))
    return pipeline.worker("--app", "team", env={"PYTHONPATH": str(pipeline.folder)})


def written(pipeline, name):
    """Each key's values, in order."""
    by_key = {}
    for record in pipeline.records(name):
        by_key.setdefault(tuple(json.loads(record.key())), []).append(json.loads(record.value() or "null"))
    return by_key


def test_the_documented_agent_counts_each_cost_once_through_a_kill_and_a_lost_disk(pipeline):
    (source,) = snippets("docs/agents.md", "python")
    conversations = [f"c{number}" for number in range(10)]

    def send(numbers):
        pipeline.send([step(name, number) for number in numbers for name in conversations])

    worker = start(pipeline, source)
    send(range(100))
    pipeline.settle()
    send(range(50, 400))
    worker.kill()
    worker = start(pipeline, source)
    pipeline.settle()
    worker.stop()
    shutil.rmtree(worker.state_dir)
    start(pipeline, source)
    send(range(300, 500))
    pipeline.send([step("c0", 0) | {"event_id": "again", "cost": 0.75}])
    pipeline.send([step("apart", 0, cost=None), step("apart", 0, model=None) | {"event_id": "later"}])
    pipeline.settle()

    running_total = [{"cost": 0.25 * count} for count in range(1, 501)]
    expected = {(name, "acme/large"): running_total for name in conversations}
    expected["c0", "acme/large"] = [*running_total, {"cost": 125.5}]
    expected["apart", "acme/large"] = [{"cost": 0.25}]
    assert written(pipeline, "app.cost-totals") == expected
    shown = pipeline.run("tail", "app.cost-totals", "--conversation", "apart", "--json").stdout
    assert json.loads(shown) == {"conversation_id": "apart", "key": "acme/large", "value": {"cost": 0.25}}


def test_a_worker_without_the_teams_agent_does_not_start_until_its_topics_are_retired(pipeline):
    (source,) = snippets("docs/agents.md", "python")
    start(pipeline, source).ready().stop()

    forgetful = pipeline.worker("--retired", "table.latest-cost")
    assert eventually(lambda: forgetful.exit_status) == 2
    assert "--retired: app.cost-totals,table.cost-by-model" in forgetful.output()

    pipeline.worker("--retired", "table.latest-cost,app.cost-totals,table.cost-by-model")
    pipeline.send([step("c", 1)])
    assert len(pipeline.settle().read("log")) == 1


def test_an_event_on_which_an_agent_raises_leaves_nothing_but_a_dead_letter(pipeline):
    worker = start(
        pipeline,
        """
        from turnfold.streams import app
        seen = app.Table("seen")
        sizes = app.topic("sizes")

        @app.agent(app.admitted, sink=[sizes])
        async def picky(events):
            async for event in events.filter(lambda event: event.cost):
                seen[event.event_id] = True
                if event.model == "broken":
                    raise ValueError("private text")
                del seen[event.event_id]
                seen[event.seq] = event.event_id
                yield sorted(seen.values())
        """,
    )
    pipeline.send([step("c", 1), step("c", 2, model="broken"), step("c", 3), step("c", 4, cost=None)])
    pipeline.settle()

    assert [(event.seq, event.event_id) for event in pipeline.read("log")] == [
        (1, "e1"),
        (2, "e3"),
        (3, "e4"),
    ]
    assert [(letter.event_id, letter.code) for letter in pipeline.read("dead-letters")] == [
        ("e2", "rule_failed")
    ]
    assert written(pipeline, "app.sizes") == {("c", None): [["e1"], ["e1", "e3"]]}
    assert ("c", "e2") not in written(pipeline, "table.seen")
    assert list(Consumer("table.seen", pipeline.settings))[:2] == [
        Tombstone("c", ("c", "e1")),
        TeamRecord("c", 1, "e1"),
    ]
    assert " e2 events " in pipeline.run("tail", "dead-letters").stdout
    assert "ValueError" in worker.output()
    assert "private text" not in worker.output()


def test_an_agent_reads_state_changes_and_keeps_faust_records(pipeline):
    start(
        pipeline,
        """
        import faust
        from turnfold.streams import app

        class Moves(faust.Record, include_metadata=False):
            count: int = 0

        moves = app.Table("moves", default=Moves, value_type=Moves)

        @app.agent(app.state_changes)
        async def count(changes):
            async for change in changes:
                moves[change.subject.id] = Moves(moves[change.subject.id].count + 1)
        """,
    )
    claim = {"type": "claim", "kind": "state_change", "authority": "runtime", "conversation_id": "c"}
    for number, state in enumerate(["red", "red", "green"]):
        pipeline.send(
            [claim | {"event_id": f"e{number}", "subject": {"type": "ci", "id": "7"}, "state": state}]
        )
        pipeline.settle()
    assert written(pipeline, "table.moves") == {("c", "7"): [{"count": 1}, {"count": 2}]}


@pytest.mark.parametrize(
    ("channel", "loop", "cause"),
    [
        ("app.admitted", "events.take(10, within=1)", "would leave the transaction"),
        ("app.topic('other')", "events", "reads app.admitted or app.state_changes"),
    ],
)
def test_what_cannot_be_exactly_once_is_refused(pipeline, channel, loop, cause):
    worker = start(
        pipeline,
        f"""
        from turnfold.streams import app

        @app.agent({channel})
        async def eager(events):
            async for _ in {loop}:
                pass
        """,
    )
    assert eventually(lambda: worker.exit_status) == 2
    assert cause in worker.output()
    assert "Traceback" not in worker.output()
