"""Writes small files, and reads them as a replay would."""

import itertools
import json
from collections import Counter
from types import SimpleNamespace

from turnfold.streams.sources.reading import read_file
from turnfold.tables.conversation import Conversation
from turnfold.tables.ranking import Ranking
from turnfold.tables.snapshot import snapshot


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def native(event_id, **fields):
    return {"conversation_id": "c", "event_id": event_id, "type": "signal", "signal": "busy", **fields}


class Files:
    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count()

    def write(self, content, name=None):
        """A list is written as JSON Lines."""
        content = jsonl(*content) if isinstance(content, list) else content
        path = self._folder / (name or f"file{next(self._numbers)}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, content, name=None, **options):
        return read(self.write(content, name), **options)

    def fold(self, *contents):
        """The one conversation that the files make."""
        (state,) = fold(*map(self.write, contents)).values()
        return state


def read(path, **options):
    batches = list(read_file(path, **options))
    events = [event for batch in batches for event in batch.events]
    return SimpleNamespace(
        events=events,
        ids=[event.event_id for event in events],
        lines=[line for batch in batches for line in batch.lines],
        rejections={each.line: each.reason for batch in batches for each in batch.rejections},
        skipped=sum((batch.skipped for batch in batches), Counter()),
    )


def fold(*paths, **options):
    """Snapshots by conversation. Any rejection fails the test, `id_reused` included."""
    events = []
    for path in paths:
        result = read(path, **options)
        assert not result.rejections, path
        events += result.events
    return fold_events(events)


def fold_events(events):
    conversations = {}
    for event in events:
        name = event.conversation_id
        if name not in conversations:
            conversations[name] = Conversation(name, Ranking())
        conversations[name].admit(event)
    return {name: snapshot(conversation) for name, conversation in conversations.items()}


def outcomes(state):
    return [turn["outcome"] for turn in state["turns"]]


def texts(state):
    return [part["text"] for row in state["transcript"] for part in row["parts"]]
