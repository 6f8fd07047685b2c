"""Fuzzes a decoder with atheris, by hand. Keep each finding as a test.

pip install atheris
python -m tests.schemas.fuzz {values,writers,log,json} -max_total_time=60 -rss_limit_mb=1024 -timeout=5
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["turnfold"]):
    from turnfold.schemas import columns
    from turnfold.schemas.codec import EVENTS
    from turnfold.schemas.framing import confluent_header
    from turnfold.schemas.json_form import event_from_json, to_json
    from turnfold.schemas.log import NewerLogFormat, encode_entries, events_of
    from turnfold.schemas.rejection import Rejected
    from turnfold.schemas.validation import validate

from tests.schemas.samples import CLAIM, DELTA, LARGE, MESSAGE, newer_schema, written_with
from turnfold.schemas.batches import load_arrow
from turnfold.schemas.framing import canonical_form

SAMPLES = [DELTA, CLAIM, MESSAGE]
VALUES = EVENTS.encode(SAMPLES)
FOREIGN = confluent_header(9)
SHAPES = {shape.branch: shape for shape in EVENTS.shapes.values()}
SEPARATOR = b"\n\n"


def values(body):
    """Whatever pyruhvro accepts, fastavro reads alike."""
    value = EVENTS.header + body
    (alone,) = EVENTS.decode([value])
    if shape := SHAPES.get(body[:1]):
        with suppress(columns.BatchFailed):
            assert repr(columns.read(shape, EVENTS.header + shape.branch, [value] * 2)) == repr([alone] * 2)


def writers(schema_and_body):
    schema, _, body = schema_and_body.partition(SEPARATOR)
    (event,) = EVENTS.decode([FOREIGN + body], lambda header: schema.decode(errors="replace"))
    if not isinstance(event, Rejected):
        EVENTS.encode([event])


def log(value):
    with suppress(Rejected, NewerLogFormat):
        events_of([value] * LARGE)


def json_line(line):
    """Whatever is valid can be sent, and comes back the same."""
    with suppress(Rejected):
        event = event_from_json(line)
        validate(event, None)
        assert EVENTS.decode(EVENTS.encode([event])) == [event]


NEWER = canonical_form(json.dumps(newer_schema())).encode() + SEPARATOR
TARGETS = {
    "values": (values, [value[len(EVENTS.header) :] for value in VALUES]),
    "writers": (writers, [NEWER + written_with(newer_schema(), each, FOREIGN)[5:] for each in SAMPLES]),
    "log": (log, encode_entries("abc", [1] * 3, [2] * 3, [3] * 3, [4] * 3, VALUES)),
    "json": (json_line, list(map(to_json, SAMPLES))),
}

if __name__ == "__main__":
    load_arrow()
    target, seeds = TARGETS[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], target)
        atheris.Fuzz()
