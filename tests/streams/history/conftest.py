import uuid
from itertools import count

import pytest

from tests.streams.history.samples import story, traffic
from tests.workers import Pipeline
from tests.workloads import write_jsonl
from turnfold.streams.settings import Settings


@pytest.fixture
def saved(tmp_path):
    """Writes events to a new file."""
    numbers = count(1)
    return lambda events: write_jsonl(tmp_path / f"events-{next(numbers)}.jsonl", events)


@pytest.fixture(scope="package")
def history(kafka, tmp_path_factory):
    """A pipeline whose worker admitted `.events` in several commits and has gone. Do not change it."""
    settings = Settings(kafka.brokers, prefix=f"test-{uuid.uuid4().hex[:10]}")
    with Pipeline(settings, tmp_path_factory.mktemp("history")) as pipeline:
        pipeline.events = [*traffic(seed=1), *story()]
        worker = pipeline.worker().ready()
        for start in range(0, len(pipeline.events), 500):
            pipeline.send(pipeline.events[start : start + 500])
            pipeline.settle()
        worker.stop()
        yield pipeline
