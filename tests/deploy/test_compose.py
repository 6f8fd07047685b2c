import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.deploy.files import DEPLOY, documents
from tests.programs import program
from turnfold.local.kafka import KAFKA_VERSION
from turnfold.streams.configuration import KEYS
from turnfold.streams.web.tokens import Tokens

TOKEN = "0123456789abcdef" * 4


def compose_config(**variables):
    command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def project():
    done = compose_config(TURNFOLD_TOKEN=TOKEN)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_there_is_no_default_token():
    done = compose_config()
    assert done.returncode != 0
    assert "TURNFOLD_TOKEN" in done.stderr


def test_workers_accept_the_tokens_file(project, tmp_path):
    (tmp_path / "tokens.toml").write_text(project["configs"]["tokens"]["content"])
    assert Tokens(tmp_path / "tokens.toml").grant(TOKEN).write


def test_ports_are_published_on_loopback_alone(project):
    ports = [port for service in project["services"].values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_what_the_services_name_exists(project):
    for service in project["services"].values():
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).is_file()
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]).is_file()
            assert {name.removeprefix("TURNFOLD_").lower() for name in service["environment"]} <= KEYS


def test_prometheus_scrapes_every_worker(project):
    (config,) = documents("monitoring/prometheus.yaml")
    advertised = [
        each.get("environment", {}).get("TURNFOLD_ADVERTISE") for each in project["services"].values()
    ]
    targets = config["scrape_configs"][0]["static_configs"][0]["targets"]
    assert [f"http://{target}" for target in targets] == list(filter(None, advertised))


def test_kafka_is_the_version_that_the_tests_run(project):
    assert project["services"]["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
