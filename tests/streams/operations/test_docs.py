"""Holds docs/operations.md to the code."""

import re
import shlex

from prometheus_client.metrics import MetricWrapperBase

from tests.workers import ROOT
from turnfold.streams.cli.main import main
from turnfold.streams.configuration import KEYS, load_settings
from turnfold.streams.engine.metrics import Metrics

PAGE = (ROOT / "docs" / "operations.md").read_text(encoding="utf-8")


def rows_under(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^\| `(\w+)` \| (.*?) \| (.*) \|$", section, re.MULTILINE)


def test_the_table_of_metrics_is_what_a_worker_serves():
    metrics = [each for each in vars(Metrics()).values() if isinstance(each, MetricWrapperBase)]

    assert sorted(rows_under("Metrics")) == sorted(
        (
            metric._name + ("_total" if metric._type == "counter" else ""),
            ", ".join(f"`{label}`" for label in metric._labelnames),
            metric._documentation,
        )
        for metric in metrics
    )


def test_every_setting_is_listed_and_the_example_file_loads(tmp_path):
    (path := tmp_path / "turnfold.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])

    assert {name for name, _, _ in rows_under("Settings")} == KEYS
    assert load_settings(config=path).kafka["security.protocol"] == "SASL_SSL"


def test_the_example_commands_parse():
    lines = re.findall(r"^turnfold (.*)$", PAGE, re.MULTILINE)
    assert lines
    for line in lines:
        command, arguments = main, shlex.split(line, comments=True)
        while hasattr(command, "get_command"):
            command = command.get_command(None, arguments.pop(0))
        command.make_context("turnfold", arguments)
