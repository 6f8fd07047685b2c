"""Real services for the tests, and isolation from the user's own turnfold."""

import os
import uuid
from pathlib import Path

import hypothesis
import pytest

from tests.registry import running_registry
from turnfold.local.kafka import LocalKafka
from turnfold.streams.settings import Settings

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Compaction and deletion happen in seconds, where a topic's own settings allow them.
PROMPT_CLEANING = {
    "log.cleaner.backoff.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 1000,
}
ABORT_INTERVAL = "transaction.abort.timed.out.transaction.cleanup.interval.ms"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated_from_the_user(tmp_path_factory):
    """No test, and no process that one starts, sees the user's settings or finds their `turnfold dev`."""
    home = tmp_path_factory.mktemp("user")
    (home / "turnfold.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TURNFOLD_")]:
            patch.delenv(name)
        if Path("turnfold.toml").exists():
            patch.setenv("TURNFOLD_CONFIG", str(home / "turnfold.toml"))
        patch.setenv("XDG_STATE_HOME", str(home))
        yield


@pytest.fixture(scope="session")
def kafka():
    """One broker for the whole run. A test that kills a broker starts a LocalKafka of its own."""
    with LocalKafka(settings=PROMPT_CLEANING) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def quick_abort_kafka():
    """A second broker, which looks for timed-out transactions twice a second instead of every ten."""
    with LocalKafka(settings={**PROMPT_CLEANING, ABORT_INTERVAL: 500}) as cluster:
        yield cluster


@pytest.fixture
def settings(request):
    """A fresh prefix on `kafka`, or on `quick_abort_kafka` if the test asks for that too."""
    name = "quick_abort_kafka" if "quick_abort_kafka" in request.fixturenames else "kafka"
    return Settings(request.getfixturevalue(name).brokers, prefix=f"test-{uuid.uuid4().hex[:10]}")


@pytest.fixture(scope="session")
def _session_registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def registry(_session_registry):
    """Has `.url`. `with registry.outage():`, or `.stop()` and `.start()`, cut it off for a while."""
    yield _session_registry
    _session_registry.start()


@pytest.fixture(scope="session")
def shared():
    """Third-party recordings beside the checkout, which are no part of it."""
    if not (SHARED / "data").is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture
def pipeline(settings, tmp_path):
    """Topics under a fresh prefix, with no worker yet."""
    from tests.workers import Pipeline

    with Pipeline(settings, tmp_path) as created:
        yield created
