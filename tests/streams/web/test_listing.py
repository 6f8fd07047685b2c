from tests.streams.web.support import READER, claim, event, new_id, problem
from turnfold.schemas.outputs import Summary
from turnfold.streams.web.index import Index, Place


def ids(page):
    return [summary.conversation_id for summary in page.conversations]


def test_pages_hold_each_conversation_once_newest_first(site):
    prefix, client = new_id(), site.client()
    site.admit(*(claim(f"{prefix}/{number}", "open") for number in range(7)))
    site.admit(claim(f"{prefix}/3", "merged"))
    pages = [client.conversations(prefix=prefix, limit=3)]
    while pages[-1].next:
        pages.append(client.conversations(prefix=prefix, limit=3, cursor=pages[-1].next))
    listed = [summary for page in pages for summary in page.conversations]
    assert [len(page.conversations) for page in pages] == [3, 3, 1]
    assert sorted(summary.conversation_id for summary in listed) == [f"{prefix}/{n}" for n in range(7)]
    assert (listed[0].conversation_id, listed[0].watermark) == (f"{prefix}/3", 2)
    assert listed == sorted(listed, key=lambda summary: -summary.updated_at)


def test_filters_follow_the_latest_commit_at_every_worker(site):
    prefix = new_id()
    failed, torn = f"{prefix}-failed", f"{prefix}-torn"
    site.admit(
        event(failed, "delivery", message_id="u", status="queued"),
        event(failed, "delivery", message_id="u", status="failed"),
        claim(torn, "open", version=1),
        claim(torn, "closed", version=1),
    )
    clients = [site.client(worker) for worker in site.workers]
    for client in clients:
        assert ids(client.conversations(prefix=prefix, attention=True)) == [failed]
        assert ids(client.conversations(prefix=prefix, conflicts=True)) == [torn]
    site.admit(claim(torn, "merged", version=2))
    for client in clients:
        assert ids(client.conversations(prefix=prefix, conflicts=True)) == []
        assert ids(client.conversations(prefix=prefix, attention=False)) == [torn]


def test_a_token_lists_only_its_own(site):
    mine, reader = new_id("team/"), site.client(token=READER)
    site.admit(claim(mine, "open"), claim(new_id("team-b/"), "open"))
    for prefix in None, "t", "team/":
        listed = ids(reader.conversations(prefix=prefix))
        assert mine in listed
        assert all(each.startswith("team/") for each in listed)
    assert ids(reader.conversations(prefix="migrate-orders")) == []


def test_a_made_up_cursor_is_named(site):
    assert problem(site.get("/v1/conversations?cursor=%C3%BC")) == (400, "cursor")


def test_the_index_takes_many_and_leaves_no_file(tmp_path):
    index = Index(tmp_path)
    summaries = [Summary(f"c\0{n}", 1, "v", 1, "h", False, n % 2 == 0, 0, n // 3 - 9) for n in range(5000)]
    index.put(summaries)
    index.delete(summary.conversation_id.encode() for summary in summaries[2500:])
    expected = sorted(summaries[:2500:2], key=Place.of)
    assert index.page("c\0", {"attention": True}, Place.of(expected[99]), 5000) == expected[100:]
    assert list(tmp_path.iterdir()) == []
