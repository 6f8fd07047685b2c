"""One broker behind a proxy, and a pipeline on it that can check itself."""

import uuid

import pytest

from tests.faults.proxy import proxied_kafka
from tests.faults.scene import Scene
from turnfold.streams.settings import Settings


@pytest.fixture(scope="package")
def kafka():
    """Its limits on the size of a message are Kafka's defaults."""
    with proxied_kafka() as cluster:
        yield cluster


@pytest.fixture
def scene(kafka, tmp_path):
    with Scene(kafka, Settings(kafka.direct_brokers, f"test-{uuid.uuid4().hex[:10]}"), tmp_path) as created:
        yield created
