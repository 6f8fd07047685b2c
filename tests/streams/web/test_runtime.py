"""A small agent runtime that keeps no order, status or history of its own, and knows only the client."""

import asyncio
import shutil
import time

from tests.docs import snippets
from tests.streams.web.support import ADMIN, claim, event, new_id, prompt
from turnfold.schemas.json_form import event_from_json
from turnfold.streams import AsyncClient, Message, Part
from turnfold.tables.context import context, resume
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking


class Runtime:
    """`stored` is all that survives its restart. `reading` is what its model has in view."""

    def __init__(self, client, conversation, stored=None):
        self.client, self.conversation, self.stored = client, conversation, stored or {}
        self.reading = []

    def write(self, *events):
        receipts = self.client.send(events, wait=60)
        assert {receipt.status for receipt in receipts} == {"admitted"}
        return receipts

    def ask(self, message_id, text):
        return self.write(*prompt(self.conversation, message_id, text))[0].event_id

    def answer(self, input, parent_id=None, error=None, **selection):
        """Returns how it resumed."""
        how = self.client.resume(self.conversation, input, **self.stored)
        if how == "skip":
            return how
        read = self.client.context(self.conversation, input)
        self.reading = read.entries
        row = {"message_id": new_id("a"), "role": "assistant", "parent_id": parent_id, **selection}
        ending = {"error": {"name": error}} if error else {"finish": "stop", "completed_at": now()}
        self.write(
            event(self.conversation, "signal", signal="busy"),
            event(self.conversation, "message", basis_watermark=read.watermark, **row),
            event(self.conversation, "delta", message_id=row["message_id"], part_id="p", text="On it."),
            event(self.conversation, "message", **row, **ending),
            event(self.conversation, "signal", signal="idle"),
        )
        self.stored = {"watermark": read.watermark, "projection_hash": read.projection_hash}
        return how

    @property
    def seen(self):
        return [getattr(entry, "event_id", None) or entry.role for entry in self.reading]


def now():
    return int(time.time() * 1000)


def play(client, conversation):
    """Returns the ids of its inputs."""
    runtime, began = Runtime(client, conversation), now() - 60_000
    runtime.write(claim(conversation, "draft", "draft", observed_at=began))
    runtime.write(claim(conversation, "open", "open", observed_at=began + 2000))

    first = runtime.ask("u1", "Ship it")
    assert runtime.answer(first, "u1", "APIError", model="acme/large") == "rebuild"
    assert runtime.seen == ["open", "user"]
    failed = client.snapshot(conversation)
    assert (failed.attention, failed.turns[0].outcome) == (True, "failed")
    assert (failed.provenance[0].basis, failed.provenance[0].event_ids) == ("declared", (first, "open"))

    plan = client.retry(conversation, model="acme/small")
    assert (plan.message_id, plan.resend, plan.revert_to) == ("u1", False, failed.transcript[1].message_id)
    runtime.write(event(conversation, "revert", f"retry-{plan.token}", message_id=plan.revert_to))
    assert runtime.answer(first, plan.message_id, model=plan.model) == "rebuild"
    assert runtime.seen == ["open", "user"]
    (turn,) = client.snapshot(conversation).turns
    assert (turn.outcome, turn.model, client.retry(conversation)) == ("completed", "acme/small", None)

    runtime = Runtime(client, conversation, runtime.stored)
    second = runtime.ask("u2", "And the docs")
    assert runtime.answer(second, "u2") == "warm"

    report = {"kind": "historical_observation", "authority": "delegated_task", "occurred_at": began}
    runtime.write(
        event(conversation, "claim", "report", observed_at=began + 500, text="Tests pass", **report)
    )
    third = runtime.ask("u3", "Anything new?")
    assert runtime.answer(third, "u3") == "rebuild"
    assert runtime.answer("report") == "warm"
    assert runtime.seen == ["open", *["user", "assistant"] * 3, "report"]
    assert (runtime.reading[-1].observed_at, runtime.reading[-1].occurred_at) == (began + 500, began)

    runtime.write(claim(conversation, "closed", "outdated", observed_at=began + 1000))
    assert runtime.answer("outdated") == "skip"
    runtime.write(claim(conversation, "merged", "merged", observed_at=began + 3000))
    assert runtime.answer("merged") == "rebuild"
    assert [each for each in runtime.seen if each not in ("user", "assistant")] == ["report", "merged"]
    return [first, second, third, "report", "outdated", "merged"]


def test_a_runtime_needs_only_the_client_and_warm_equals_restored_equals_replayed(own_site):
    conversation, (warm,) = new_id(), own_site.start("only").workers
    inputs = play(own_site.client(warm), conversation)
    watermark = own_site.client(warm).snapshot(conversation).watermark
    questions = [(input, stored) for input in inputs for stored in range(0, watermark + 1, 6)]

    def answers(client):
        return [
            (
                client.context(conversation, input, since=stored),
                client.resume(conversation, input, watermark=stored),
            )
            for input, stored in questions
        ]

    from_warm = answers(own_site.client(warm))
    assert {how for _, how in from_warm} == {"warm", "rebuild", "skip"}

    warm.stop()
    shutil.rmtree(warm.state_dir)
    restored = own_site.worker("--tokens-file", own_site.folder / "tokens.toml", name="only")
    assert answers(own_site.client(restored)) == from_warm  # Asked from its first moment, in mid-restore.

    replayed = Conversation(conversation, Ranking())
    for line in own_site.run("tail", "log", "--conversation", conversation, "--json").stdout.splitlines():
        replayed.admit(event_from_json(line.encode()))
    assert from_warm == [
        (context(replayed, input, since=stored), resume(replayed, input, stored))
        for input, stored in questions
    ]


def test_the_asyncio_client_has_the_same_calls(site):
    conversation = new_id()

    async def converse():
        async with AsyncClient(site.other(conversation).url, ADMIN) as client:

            async def listen():
                return [type(each) async for each in client.changes(conversation, until=2)]

            heard, receipts = await asyncio.gather(
                listen(), client.send(prompt(conversation, "u", "Hi"), wait=60)
            )
            return heard, await client.snapshot(conversation, min_watermark=receipts[-1].seq)

    assert asyncio.run(converse()) == ([Message, Part], site.client().snapshot(conversation))


def test_the_manuals_example_runs(open_worker, monkeypatch, capsys):
    monkeypatch.setenv("TURNFOLD_URL", open_worker.url)
    (example,) = snippets("docs/http.md", "python")
    exec(example, {})
    assert capsys.readouterr().out.split() == ["warm", "completed", "declared"]
