import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.streams.web.support import claim, event, new_id, problem, prompt
from tests.workers import eventually
from turnfold.streams import ApiError, Subject, replay


def test_every_worker_gives_the_snapshot_that_replay_does_at_every_seq(site):
    for as_of in None, 9, 3, 12, 0, 1000:
        (expected,) = replay(conversation_id="review-invoice-pr", as_of=as_of, settings=site.settings)
        for worker in site.workers:
            query = {} if as_of is None else {"as_of": as_of}
            assert site.get("/v1/conversations/review-invoice-pr", worker, params=query).json() == expected


def test_a_time_keeps_what_was_admitted_by_then(site):
    conversation, client = new_id(), site.client()
    site.admit(claim(conversation, "open"))
    first_at = next(client.changes(conversation, until=1)).admitted_at
    eventually(lambda: time.time() * 1000 > first_at + 2)
    site.admit(claim(conversation, "merged"))
    then = client.snapshot(conversation, as_of=datetime.fromtimestamp((first_at + 1) / 1000, UTC))
    assert (then.watermark, then.subjects[0].states) == (1, ["open"])
    assert client.snapshot(conversation).subjects[0].states == ["merged"]


def test_an_id_may_hold_any_character(site):
    ids = [
        ".",
        "..",
        "a/../b",
        "a/context",
        "50%",
        "%2F",
        "a b+c?d#e&f",
        "{id}",
        "line\n\0",
        "\u00fc\U0001f600" * 170,
    ]
    site.admit(*(claim(each, "open") for each in ids))
    for worker in site.workers:
        client = site.client(worker)
        assert [client.snapshot(each).conversation_id for each in ids] == ids


def test_an_input_may_hold_any_character_too(site):
    conversation, odd = new_id(), "a&b=c+d %25 #\u00fc;"
    site.admit(claim(conversation, "open", odd))
    assert site.client(site.other(conversation)).context(conversation, odd).input_event_id == odd


def test_a_read_waits_for_the_write_that_it_names(site):
    conversation = new_id()
    worker, path = site.other(conversation), f"/v1/conversations/{conversation}?min_watermark=2"
    site.admit(claim(conversation, "open"))
    early = site.get(f"{path}&wait=0.05", worker)
    assert (problem(early), early.headers["Retry-After"]) == ((503, "min_watermark"), "1")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.get, f"{path}&wait=60", worker)
        site.client().send(claim(conversation, "merged"))
        assert waiting.result().json()["subjects"][0]["states"] == ["merged"]


def test_a_long_conversation_is_read_in_slices_and_comes_out_whole(site):
    conversation = new_id()
    turns = [each for number in range(3000) for each in prompt(conversation, f"u{number:04}", "x" * 1500)]
    site.admit(*turns)
    (expected,) = replay(conversation_id=conversation, settings=site.settings)
    assert site.get(f"/v1/conversations/{conversation}", site.other(conversation)).json() == expected


def test_the_callers_selection_overrides_the_retry_plan(site):
    client = site.client()
    plan = client.retry("migrate-orders", model="kilo/kilo-auto/free")
    assert (plan.provider_id, plan.model_id, plan.agent) == ("kilo", "kilo-auto/free", "code")
    assert plan.token == client.retry("migrate-orders").token
    assert client.retry("add-rate-limiter") is None


def test_a_context_keeps_to_its_budget_and_delivery_mode(site):
    conversation, client = new_id(), site.client()
    file = event(conversation, "part", "file", message_id="u2", part_id="f", part_type="file", url="data:,x")
    site.admit(
        claim(conversation, "open"),
        *prompt(conversation, "u1", "x" * 500),
        *prompt(conversation, "u2", "y"),
        file,
    )
    fitted = client.context(conversation, "file", budget_bytes=100, attachments="helper")
    assert (fitted.turns_omitted, len(fitted.entries)) == (1, 2)
    assert [(each.id, each.url) for each in fitted.attachments] == [("f", None)]


def test_explanations_give_the_rule_and_what_went_stale(site):
    client = site.client()
    explained = client.explain_subject("add-rate-limiter", Subject("pull_request", "acme/api#412"))
    assert [verdict.claim_class for verdict in explained.claims] == ["historical", "current", "historical"]
    (stale,) = client.explain_reply("review-invoice-pr", "a1").stale
    assert (stale.then, stale.now) == (("open",), ("closed",))
    with pytest.raises(ApiError, match="is a prompt") as caught:
        client.explain_reply("review-invoice-pr", "u1")
    assert (caught.value.status, caught.value.field) == (404, "message")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("nobody", (404, "id")),
        ("%FF", (400, "id")),
        ("team/unescaped", (404, None)),
        ("migrate-orders?as_of=2026-03-12T09:00:00", (400, "as_of")),
        ("migrate-orders?as_of=-1", (400, "as_of")),
        ("migrate-orders?min_watermak=9", (400, "min_watermak")),
        ("migrate-orders?min_watermark=1&min_watermark=2", (400, "min_watermark")),
        ("migrate-orders?min_watermark=%FF", (400, "query")),
        ("migrate-orders/context?input=never", (404, "input")),
        ("migrate-orders/context?attachments=__class__", (400, "attachments")),
        ("migrate-orders/resume", (400, "input")),
        ("migrate-orders/changes?after=x", (400, "after")),
    ],
)
def test_a_bad_query_names_its_field(site, path, expected):
    for worker in site.workers:
        assert problem(site.get(f"/v1/conversations/{path}", worker)) == expected


def test_an_empty_parameter_is_an_absent_one(site):
    answer = site.get("/v1/conversations/fix-flaky-test/resume?input=e4&watermark=&projection_hash=")
    assert answer.json() == {"answer": "warm"}


def test_a_request_makes_one_hop_at_most_and_stays_in_its_pipeline(site):
    path = "/v1/conversations/migrate-orders"
    passed_on = site.get(path, site.other("migrate-orders"), headers={"Turnfold-Hop": site.settings.prefix})
    strayed = site.get(path, site.owner("migrate-orders"), headers={"Turnfold-Hop": "another"})
    assert (passed_on.status_code, strayed.status_code) == (421, 421)
