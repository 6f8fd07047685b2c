import pytest

from tests.streams.web.support import SAMPLE, Site, new_id
from tests.workers import Pipeline
from turnfold.streams import Client, Settings


@pytest.fixture(scope="package")
def site(kafka, tmp_path_factory):
    """Two workers with tokens and the bundled sample, for tests that leave them running."""
    with Site(Settings(kafka.brokers, new_id("web-")), tmp_path_factory.mktemp("site")) as created:
        created.start("one", "two")
        receipts = created.post("/v1/events?wait=60", SAMPLE.read_bytes()).json()["receipts"]
        assert {receipt["status"] for receipt in receipts} <= {"admitted", "duplicate"}
        yield created


@pytest.fixture
def own_site(settings, tmp_path):
    """With no worker yet, for a test that stops them or gives orders."""
    with Site(settings, tmp_path) as created:
        yield created


@pytest.fixture(scope="package")
def open_worker(kafka, tmp_path_factory):
    """One worker as it is by default, on loopback with no token, and with a team's agent that can fail."""
    settings = Settings(kafka.brokers, new_id("web-"))
    with Pipeline(settings, tmp_path_factory.mktemp("open")) as pipeline:
        yield pipeline.worker("--app", "tests.streams.web.failing_agent").ready()


@pytest.fixture
def open_client(open_worker):
    with Client(open_worker.url) as client:
        yield client
