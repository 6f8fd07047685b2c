"""What a reader of the output topics can know, written from docs/rules.md alone."""

import json

import msgspec

from tests.tables.model import projection_hash


def plain(value):
    return json.loads(msgspec.json.encode(value))


class Consumer:
    def __init__(self):
        self.states = {}
        self.conflicts = {}
        self.provenance = []
        self.transcript = {}
        self.turns = {}

    def apply(self, changes):
        for change in changes.state:
            subject = change.subject.type, change.subject.id
            assert self.states.get(subject, []) == list(change.before) != list(change.after)
            self.states[subject] = list(change.after)
        for conflict in changes.conflicts:
            subject = conflict.subject.type, conflict.subject.id
            was_open = self.conflicts.pop(subject, None) is not None
            assert was_open == (conflict.status != "opened")
            if conflict.status != "resolved":
                self.conflicts[subject] = list(conflict.event_ids)
        self.provenance += plain(changes.provenance)
        for table, records in (self.transcript, changes.transcript), (self.turns, changes.turns):
            for key, record in records.items():
                if record is None:
                    table.pop(key, None)
                else:
                    table[key] = plain(record)

    def rows(self):
        rows = {
            message_id: {"message_id": message_id, **record["row"], "parts": []}
            for (_, message_id, part_id), record in self.transcript.items()
            if part_id is None
        }
        parts = [record for record in self.transcript.values() if record["part"]]
        for record in sorted(parts, key=lambda record: record["part"]["position"]):
            rows[record["message_id"]]["parts"].append(record["part"])
        return sorted(rows.values(), key=lambda row: row["sort_key"].encode())

    def snapshot(self):
        """The parts of a snapshot that the topics carry."""
        turns = sorted(self.turns.values(), key=lambda turn: turn["sort_key"].encode())
        plans = [turn["retry"] for turn in turns if turn["retry"]]
        assert len(plans) <= 1
        return {
            "projection_hash": projection_hash(self.states),
            "transcript": self.rows(),
            "turns": turns,
            "retry": plans[0] if plans else None,
            "provenance": self.provenance,
        }
