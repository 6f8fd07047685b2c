"""What the fuzzer and the tests of odd values do with a file."""

import contextlib

from turnfold.schemas.codec import EVENTS
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.sources.dumps.ordering import History
from turnfold.streams.sources.dumps.reading import load_dump
from turnfold.streams.sources.dumps.times import TimeSpelling
from turnfold.streams.sources.reading import read_file


def read_every_way(path):
    """The events that `send` finds, then those that `import` does. All must survive Avro."""
    batches = []
    with contextlib.suppress(TurnfoldError):
        batches += read_file(path)
    with contextlib.suppress(TurnfoldError), History() as history:
        list(load_dump(history, path, TimeSpelling()))
        batches += history.batches()
    events = [event for batch in batches for event in batch.events]
    assert EVENTS.decode(EVENTS.encode(events)) == events
    return events
