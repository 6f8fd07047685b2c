"""Answers stay true while workers come and go, and while operators change what is true."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from tests.streams.web.support import Site, claim, lines, new_id, problem
from tests.workers import eventually
from turnfold.local.kafka import LocalKafka
from turnfold.streams import ApiError, Settings


def test_no_answer_is_stale_and_no_change_is_missed_when_the_owner_leaves(own_site):
    conversation, site = new_id(), own_site.start("one", "two")
    owner, other = site.owner(conversation), site.other(conversation)
    client, direct = site.client(other), site.client(owner).changes(conversation)
    relayed = client.changes(conversation)
    client.send([claim(conversation, "open") for _ in range(3000)], wait=60)
    assert next(direct).seq == 1
    heard = [next(relayed).seq for _ in range(3000)]

    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(owner.stop)
        for watermark in range(3000, 3030):
            answer = site.get(f"/v1/conversations/{conversation}/context?wait=0", other)
            if answer.status_code == 200:
                assert answer.json()["watermark"] == watermark
            else:
                assert (problem(answer)[0], answer.headers["Retry-After"]) == (503, "1")
            if watermark == 3015:
                stopping.result()
            (receipt,) = client.send(claim(conversation, "merged"), wait=60)
            assert (receipt.status, receipt.seq) == ("admitted", watermark + 1)
    assert owner.exit_status == 0, "it did not stop by itself with streams open"
    assert not [line for line in owner.logs() if line["level"] == "error"]
    assert heard + [next(relayed).seq for _ in range(30)] == list(range(1, 3031))


@pytest.mark.long
def test_a_frozen_owner_is_given_up_and_tells_nothing_stale_when_it_wakes(own_site):
    conversation, site = new_id(), own_site.start("one", "two")
    owner, other = site.owner(conversation), site.other(conversation)
    path, client = f"/v1/conversations/{conversation}", site.client(other)
    client.send(claim(conversation, "open"), wait=60)
    assert site.get(path, owner).json()["watermark"] == 1

    os.kill(owner.pid, signal.SIGSTOP)
    assert client.send(claim(conversation, "closed"), wait=0.1)[0].status == "unknown"
    assert site.get(f"{path}?min_watermark=2&wait=60", other).json()["watermark"] == 2
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.get, f"{path}?wait=60", owner)
        os.kill(owner.pid, signal.SIGCONT)
        assert waiting.result().json()["watermark"] == 2


def held_open(worker):
    """The bytes of the worker's list of conversations, whose file has no name."""
    links = Path(f"/proc/{worker.pid}/fd").iterdir()
    return b"".join(link.read_bytes() for link in links if "conversations-" in os.path.realpath(link))


def test_answers_follow_a_rebuild_and_an_erasure(own_site):
    kept, erased, site = new_id(), new_id("erased-"), own_site.start("only")
    client = site.client()
    site.admit(claim(kept, "merged"), claim(kept, "open", authority="human"), claim(erased, "open", "first"))
    assert client.snapshot(kept).subjects[0].states == ["merged"]
    assert len(client.conversations().conversations) == 2

    assert site.run("rebuild", "--authorities", "source_control,human", "--yes").returncode == 0
    rebuilt = client.snapshot(kept)
    assert rebuilt.subjects[0].states == ["open"]
    assert {each.reducer_version for each in client.conversations().conversations} == {
        rebuilt.reducer_version
    }

    stream = client.changes(erased)
    assert next(stream).seq == client.snapshot(erased).watermark == 1
    assert site.run("erase", erased, "--yes").returncode == 0
    if Path("/proc").is_dir():
        assert kept.encode() in held_open(site.workers[0])
        eventually(lambda: erased.encode() not in held_open(site.workers[0]))
    assert [each.conversation_id for each in client.conversations().conversations] == [kept]
    assert problem(site.get(f"/v1/conversations/{erased}")) == (410, "id")
    with pytest.raises(ApiError, match="erased"):
        next(stream)
    for wait in None, 60:
        (receipt,) = client.send(claim(erased, "open", "first"), wait=wait)
        assert (receipt.status, receipt.reason) == ("rejected", "the conversation was erased")


@pytest.mark.long
def test_receipts_and_reads_stay_true_while_events_grows(own_site):
    conversations, site = [new_id() for _ in range(12)], own_site.start("one", "two")
    clients = [site.client(worker) for worker in site.workers]
    with ThreadPoolExecutor() as pool:
        growing = pool.submit(site.run, "topics", "grow", 4, "--settle", 3)
        for seq in count(1):
            grown, writer, reader = growing.done(), clients[seq % 2], clients[1 - seq % 2]
            receipts = writer.send([claim(each, "open") for each in conversations], wait=60)
            assert {(receipt.status, receipt.seq) for receipt in receipts} == {("admitted", seq)}
            assert {reader.snapshot(each).watermark for each in conversations} == {seq}
            if grown:
                break
    assert growing.result().returncode == 0


@pytest.mark.long
def test_writes_and_the_list_work_with_a_registry(settings, registry, tmp_path):
    with Site(replace(settings, registry=registry.url), tmp_path) as site:
        site.start("only").admit(claim("c", "open"))
        assert site.client().snapshot("c").subjects[0].states == ["open"]
        assert [each.conversation_id for each in site.client().conversations().conversations] == ["c"]


@pytest.mark.long
def test_without_kafka_nothing_is_accepted(tmp_path):
    with LocalKafka() as kafka, Site(Settings(kafka.brokers), tmp_path) as site:
        site.start("only").admit(claim("c", "open"))
        kafka.kill(1)
        with ThreadPoolExecutor() as pool:
            waited = pool.submit(site.post, "/v1/events?wait=1", lines(claim("c", "closed")))
            assert problem(site.post("/v1/events", lines(claim("c", "merged")))) == (503, None)
        assert waited.result().json()["receipts"][0]["status"] == "unknown"
        assert problem(site.get("/v1/conversations?wait=0")) == (503, None)
        site.workers[0].stop(60)
        assert site.workers[0].exit_status == 0
