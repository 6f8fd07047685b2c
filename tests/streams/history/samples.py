"""Small histories, and the command line in this process."""

import json
import random
from itertools import islice

import pyarrow.parquet as pq
from click.testing import CliRunner

from tests import workloads
from tests.tables.logs import random_log
from turnfold.streams.cli.main import main
from turnfold.streams.history.export.folder import TABLE_NAMES

NOON = 1_790_000_000_000
"""2026-09-21T14:13:20Z"""
PR = {"type": "pull_request", "id": "acme/app#7"}


def turnfold(*arguments, input=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)


def printed(result, status=0):
    assert result.exit_code == status, result.output
    return [json.loads(line) for line in result.stdout_bytes.splitlines()]


def claim(state, authority="source_control", kind="current_state_assertion", subject=PR, **fields):
    return {
        "type": "claim",
        "kind": kind,
        "authority": authority,
        "subject": subject,
        "state": state,
        **fields,
    }


def prompt(message_id, text):
    return [
        {"type": "message", "message_id": message_id, "role": "user"},
        {"type": "part", "message_id": message_id, "part_id": "p", "part_type": "text", "text": text},
    ]


def reply(message_id, parent_id, **fields):
    return {
        "type": "message",
        "message_id": message_id,
        "role": "assistant",
        "parent_id": parent_id,
        **fields,
    }


def conversation(conversation_id, *bodies):
    """One event a second, with the ids e1, e2 and so on."""
    return [
        {"conversation_id": conversation_id, "event_id": f"e{n}", "observed_at": NOON + 1000 * n, **body}
        for n, body in enumerate(bodies, 1)
    ]


def story(conversation_id="c1"):
    """A stale reply, a failure, a merge that outlives its opening, and an open conflict."""
    check, tie = {"type": "check_run", "id": "9"}, NOON + 60_000
    return conversation(
        conversation_id,
        claim("open"),
        *prompt("u1", "Is it merged?"),
        reply("a1", "u1", model="acme/large"),
        claim("merged"),
        reply("a1", "u1", finish="stop", completed_at=NOON + 6000, cost=0.25, output_tokens=40),
        claim("open", kind="state_change"),
        *prompt("u2", "Ship it"),
        reply("a2", "u2", model="acme/small", error={"name": "APIError", "message": "overloaded"}),
        claim("failure", "automation", subject=check, observed_at=tie),
        claim("success", "automation", subject=check, observed_at=tie),
        claim("closed", "runtime"),
    )


def traffic(seed, sessions=3000, tangles=60):
    """Ordinary sessions, mixed with random logs that hold repeats and reused ids."""
    rng = random.Random(seed)
    queues = [list(islice(workloads.events("sessions", seed, 6), sessions))]
    for number in range(tangles):
        name = f'tangle "{number}",é'
        queues.append([{**event, "conversation_id": name, "admitted_at": None} for event in random_log(rng)])
    turns = [iter(queue) for queue in queues]
    order = [index for index, queue in enumerate(queues) for _ in queue]
    rng.shuffle(order)
    return [next(turns[index]) for index in order]


def exported(folder):
    """Each table's rows, in an order that does not depend on the files."""
    return {name: sorted(pq.read_table(folder / name).to_pylist(), key=repr) for name in TABLE_NAMES}


def assert_export_shows(folder, snapshots):
    tables = exported(folder)

    def rows(table, snapshot, order):
        own = [row for row in tables[table] if row["conversation_id"] == snapshot["conversation_id"]]
        return sorted(own, key=lambda row: row[order])

    assert {row["conversation_id"] for row in tables["events"]} == {s["conversation_id"] for s in snapshots}
    for snapshot in snapshots:
        assert [row["seq"] for row in rows("events", snapshot, "seq")] == [
            *range(1, snapshot["watermark"] + 1)
        ]
        for table, shown, order, fields in (
            ("turns", "turns", "sort_key", ("turn_id", "outcome", "error", "retry", "retries", "cost")),
            ("messages", "transcript", "sort_key", ("message_id", "turn_id", "synthetic", "parts")),
            (
                "provenance",
                "provenance",
                "seq",
                ("message_id", "projection_hash", "event_ids", "stale_subjects"),
            ),
        ):
            found = [[row[field] for field in fields] for row in rows(table, snapshot, order)]
            assert found == [[row[field] for field in fields] for row in snapshot[shown]]
        assert states_by(rows("state_changes", snapshot, "seq")) == states_of(snapshot)


def states_by(changes):
    return {(row["subject"]["type"], row["subject"]["id"]): row["after"] for row in changes}


def states_of(snapshot):
    return {(subject["type"], subject["id"]): subject["states"] for subject in snapshot["subjects"]}
