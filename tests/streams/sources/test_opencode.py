import json

import pytest

from tests.streams.sources.bus import (
    about,
    delta,
    envelope,
    event,
    in_cloud,
    info,
    part,
    prompt,
    reply,
    session,
    status,
    turn,
)
from tests.streams.sources.files import outcomes, texts
from turnfold.schemas.events import Error, Removed, Revert


def test_a_reply_keeps_its_fields(files):
    fields = {"parentID": "u", "providerID": "kilo", "modelID": "auto/free", "mode": "code", "variant": "low"}
    usage = {"cost": 0.5, "tokens": {"input": 7, "output": 9}}
    error = {"name": "APIError", "data": {"message": "402"}}
    (got,) = files.read([reply("a", 1, 2, finish="error", error=error, **fields, **usage)]).events
    assert (got.conversation_id, got.parent_id, got.created_at, got.completed_at) == ("s", "u", 1, 2)
    assert (got.model, got.agent, got.effort, got.finish) == ("kilo/auto/free", "code", "low", "error")
    assert (got.cost, got.input_tokens, got.output_tokens) == (0.5, 7, 9)
    assert (got.error, got.observed_at) == (Error("APIError", "402"), None)


def test_a_prompt_keeps_its_selection_and_drops_its_diffs(files):
    model = {"providerID": "p", "modelID": "m", "variant": "high"}
    (got,) = files.read(
        [prompt("u", 1, model=model, agent="plan", summary={"diffs": "x" * 9 * 2**20})]
    ).events
    assert (got.model, got.effort, got.agent) == ("p/m", "high", "plan")


def test_structured_output_ends_the_turn(files):
    state = files.fold([prompt("u", 1), reply("a", 2, 3, finish="tool-calls", structured={})])
    assert outcomes(state) == ["completed"]


def test_an_old_reply_answers_the_prompt_that_was_latest_when_it_began(files):
    stream = [
        prompt("u1", 1),
        prompt("u2", 2),
        prompt("u1", 1),
        reply("a", 3),
        prompt("u3", 4),
        reply("a", 3, 5),
    ]
    assert [each.parent_id for each in files.read(stream).events if each.role == "assistant"] == ["u2", "u2"]


def test_a_tool_part_has_its_status_and_the_rest_as_data(files):
    state = {"status": "running", "input": {"path": "x"}}
    (got,) = files.read([part(None, type="tool", tool="read", state=state)]).events
    assert (got.part_type, got.status, got.text) == ("tool", "running", None)
    assert json.loads(got.data) == {"tool": "read", "state": state}


def test_an_old_snapshot_already_holds_its_delta(files):
    grown = part("ab")
    grown["properties"]["delta"] = "b"
    assert texts(files.fold([reply("a", 1), part("a"), grown])) == ["ab"]


def test_offsets_count_utf8_bytes_where_the_start_was_seen(files):
    stream = [delta("?", "other"), part(""), delta("é"), delta("x", field="input"), part(""), delta("b")]
    assert [each.offset for each in files.read(stream).events if hasattr(each, "offset")] == [None, 0, 2]


def test_a_new_connection_may_have_missed_deltas(files):
    stream = [part(""), delta("a"), event("server.connected"), delta("c"), part("abc"), delta("d")]
    assert [each.offset for each in files.read(stream).events if hasattr(each, "offset")] == [0, None, 3]


def test_half_an_emoji_does_not_lose_the_part(files):
    assert texts(files.fold([reply("a", 1), part("\\ud83d 😀 \ud83d")])) == ["\\ud83d 😀 \ufffd"]


def test_signals(files):
    stream = [
        *map(status, ["busy", "retry", "offline", "idle"]),
        about("session.idle"),
        about("session.turn.open"),
    ]
    stream += [about("session.error"), about("session.turn.close", reason="interrupted")]
    got = files.read(stream).events
    assert [each.signal for each in got] == [*["busy"] * 3, "idle", "idle", "busy", "error", "turn_closed"]
    assert (got[-2].error, got[-1].reason) == (None, "interrupted")


def test_removals(files):
    stream = [
        about("message.removed", messageID="a"),
        about("message.part.removed", messageID="a", partID="p"),
    ]
    assert [(type(each), each.part_id) for each in files.read(stream).events] == [
        (Removed, None),
        (Removed, "p"),
    ]


def test_a_revert_is_sent_when_the_mark_changes(files):
    result = files.read([session(1, mark) for mark in [None, "b", "b", "a", None, None, "b"]])
    assert [(type(each), each.message_id) for each in result.events] == [
        (Revert, m) for m in ["b", "a", None, "b"]
    ]
    assert len(set(result.ids)) == 4


def test_what_holds_no_state_is_counted(files):
    copy = {"payload": {"type": "sync", "syncEvent": {"type": "message.updated.1"}}}
    result = files.read([copy, copy, {"type": "custom.x", "properties": []}, event("session.error")])
    assert (result.events, result.rejections) == ([], {})
    assert result.skipped == {"sync": 2, "custom.x": 1, "session.error": 1}


def test_a_broken_event_names_its_field(files):
    result = files.read([event("message.updated", info={"role": "user"}), about("session.idle")])
    assert "message.updated" in result.rejections[1]
    assert "`id`" in result.rejections[1]
    assert result.lines == [2]


def test_only_a_recorders_or_an_envelopes_time_is_observed(files):
    idle = about("session.idle", timestamp=5, time=5)
    stream = [idle, {"directory": "/", "payload": idle}, {"timestamp": 7, "event": {"payload": idle}}]
    got = files.read([*stream, envelope(0, "kilocode", idle)]).events
    assert [each.observed_at for each in got] == [None, None, 7, 1772359200000]


def test_a_delivery_meets_the_echo_of_its_prompt(files):
    queued = envelope(0, "cloud.message.queued", {"messageId": "u1", "content": "Go"})
    assert outcomes(files.fold([queued])) == ["queued"]
    state = files.fold([queued, *in_cloud(turn(1))])
    assert (state["conversation_id"], outcomes(state)) == ("cloud", ["completed"])


@pytest.mark.parametrize(("reason", "outcome"), [("interrupted", "stopped"), ("exhausted", "failed")])
def test_an_interrupted_delivery_is_a_stop(files, reason, outcome):
    failed = envelope(2, "cloud.message.failed", {"messageId": "u", "error": "No sandbox", "reason": reason})
    assert outcomes(files.fold([envelope(1, "cloud.message.queued", {"messageId": "u"}), failed])) == [
        outcome
    ]
    assert files.read([failed]).events[0].error.message == "No sandbox"


def test_a_subagent_in_the_cloud_keeps_its_own_conversation(files):
    created = event("session.created", info={"id": "child", "parentID": "s"})
    stream = in_cloud([created, prompt("u", 1), prompt("v", 2, sessionID="child")])
    assert [each.conversation_id for each in files.read(stream).events] == ["cloud", "child"]


def test_a_row_that_the_cloud_rewrote_is_a_new_event(files):
    rows = [envelope(4, "kilocode", each) for each in (reply("a", 1), reply("a", 1, 2))]
    assert outcomes(files.fold(rows[:1], rows[1:])) == ["completed"]


def export(text, completed=None, **header):
    rows = [
        {"info": {"id": "u", "role": "user"}, "parts": []},
        {"info": info("a", "assistant", 2, completed), "parts": [{"id": "p", "type": "text", "text": text}]},
    ]
    return {"info": {"id": "s", **header}, "messages": rows}


@pytest.mark.parametrize("indent", [None, 2])
def test_a_later_export_adds_only_what_changed(files, indent):
    early, late = json.dumps(export("He"), indent=indent), json.dumps(export("Hello", 3))
    state = files.fold(early, late, early)
    assert (state["conversation_id"], state["watermark"]) == ("s", 5)
    assert (texts(state), outcomes(state)) == (["Hello"], ["completed"])


def test_an_exports_revert_follows_its_messages(files):
    state = files.fold(
        "Exporting session: s\n" + json.dumps(export("x", revert={"messageID": "a"}), indent=2)
    )
    assert [row["message_id"] for row in state["transcript"]] == ["u"]


def test_a_broken_part_costs_only_itself(files):
    broken = export("x")
    broken["messages"][1]["parts"].insert(0, {"type": "text"})
    result = files.read(json.dumps(broken["messages"], indent=2), name="chat.json")
    assert [type(each).__name__ for each in result.events] == ["Message", "Message", "Part"]
    assert (list(result.rejections), result.events[0].conversation_id) == ([9], "chat")
