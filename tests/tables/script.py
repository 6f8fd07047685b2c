"""Short ways to write a conversation's events, and to read what came of them."""

import msgspec

from turnfold.schemas.events import DEFAULT_AUTHORITIES, Event
from turnfold.tables.changes import Changes
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking
from turnfold.tables.snapshot import snapshot

PR = {"type": "pull_request", "id": "shop/api#12"}
BUILD = {"type": "build", "id": "main"}
OUTAGE = {"name": "APIError", "message": "overloaded"}
ABORT = {"name": "MessageAbortedError"}


def asserted(state, at=None, by="runtime", subject=PR, **fields):
    claim = {"type": "claim", "kind": "current_state_assertion", "authority": by}
    return {**claim, "subject": subject, "state": state, "observed_at": at, **fields}


def changed(state, at=None, **fields):
    return asserted(state, at, kind="state_change", **fields)


def observed(text, at=None, **fields):
    return asserted(None, at, kind="historical_observation", text=text, **{"subject": None, **fields})


def prompt(message_id, at=None, **fields):
    return {"type": "message", "message_id": message_id, "role": "user", "created_at": at, **fields}


def step(message_id, parent_id, at=None, **fields):
    return prompt(message_id, at, role="assistant", parent_id=parent_id, **fields)


def answer(message_id, parent_id, at=None, **fields):
    return step(message_id, parent_id, at, **{"completed_at": 999, "finish": "stop", **fields})


def part(message_id, text=None, part_id="p", part_type="text", **fields):
    return {
        "type": "part",
        "message_id": message_id,
        "part_id": part_id,
        "part_type": part_type,
        "text": text,
        **fields,
    }


def delta(message_id, text, offset=None, part_id="p"):
    return {"type": "delta", "message_id": message_id, "part_id": part_id, "text": text, "offset": offset}


def removed(message_id, part_id=None):
    return {"type": "removed", "message_id": message_id, "part_id": part_id}


def delivery(message_id, status="queued", at=None, **fields):
    return {"type": "delivery", "message_id": message_id, "status": status, "observed_at": at, **fields}


def signal(name, at=None, **fields):
    return {"type": "signal", "signal": name, "observed_at": at, **fields}


def revert(message_id=None):
    return {"type": "revert", "message_id": message_id}


def typed(event, number):
    return msgspec.convert({"conversation_id": "c", "event_id": f"e{number}", **event}, Event)


class Fold:
    """A conversation whose events are named e1, e2... by their seq."""

    def __init__(self, *events, authorities=DEFAULT_AUTHORITIES, archive=None):
        self.conversation = Conversation("c", Ranking(authorities), archive)
        self.changes = self.add(*events)

    def add(self, *events):
        """Returns what these events emitted."""
        changes = Changes()
        for event in events:
            self.conversation.admit(typed(event, self.conversation.watermark + 1), changes)
        return changes

    def __getitem__(self, name):
        return snapshot(self.conversation)[name]

    def classes(self):
        return [claim["class"] for claim in self["claims"]]

    def order(self):
        return [row["message_id"] for row in self["transcript"]]

    def outcomes(self):
        return {turn["turn_id"]: turn["outcome"] for turn in self["turns"]}

    def row(self, message_id):
        return self["transcript"][self.order().index(message_id)]

    def texts(self, message_id):
        return [shown["text"] for shown in self.row(message_id)["parts"]]
