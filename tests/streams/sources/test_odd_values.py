"""Any value in any place gives a rejection or an event that encodes, and never an exception."""

import pytest

from tests.streams.sources import bus
from tests.streams.sources.files import jsonl
from tests.streams.sources.fuzzing import read_every_way
from tests.streams.sources.test_dumps import row
from tests.streams.sources.test_github import check_run, commit_status, pull
from tests.streams.sources.test_opencode import export

ODD = [None, True, -1, 2**70, 1e300, "", "\ud83d", "x" * 2000, [], [1], {}, {"a": []}]
RECORDS = [
    *bus.in_cloud([bus.reply("a", 1, 2, error={"name": "E", "data": {}}, tokens={"input": 1}, cost=1)]),
    *bus.with_times(
        [bus.part("", type="tool", state={"status": "running", "metadata": {}}, time={"end": 1})]
    ),
    *bus.with_ids([bus.delta("x"), bus.status("busy"), bus.session(1, "a"), bus.prompt("u", 1, model={})]),
    bus.envelope(1, "cloud.message.failed", {"messageId": "u", "error": "e", "reason": "r"}),
    export("x"),
    *(pull("closed", closed_at=1), check_run("queued"), commit_status("error")),
    row("a", seq=1, admitted_at=1, synthetic=1, cost=1, data=1, error_name="E", attachments=[]),
    row("a", body={"id": 1, "seq": 1, "admitted_at": 1, "ts": 1, "turn_seq": 1, "created_at": 1}),
]


def with_one_odd_value(value):
    yield from ODD
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (value | {key: odd} for odd in with_one_odd_value(inner))
    elif isinstance(value, list) and value:
        yield from ([*value[:-1], odd] for odd in with_one_odd_value(value[-1]))


@pytest.mark.parametrize("record", RECORDS)
def test_the_records_after_an_odd_one_are_read(files, record):
    last = row("last") | {"event_id": "last"}
    path = files.write(jsonl(record, *with_one_odd_value(record), last))
    assert [event.event_id for event in read_every_way(path)].count("last") == 2
