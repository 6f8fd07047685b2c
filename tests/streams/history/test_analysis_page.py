"""The commands, queries and code of docs/analysis.md, and the README's commands."""

import shlex
from pathlib import Path

import duckdb
import pytest

from tests.docs import snippets
from tests.streams.history.chart import PAGE, WEIGHTS, export_turns, made_up_turns
from tests.streams.history.samples import turnfold
from tests.workers import ROOT

CONSOLE = snippets(PAGE, "console") + snippets("README.md", "console")


@pytest.fixture(autouse=True)
def _in_a_checkout(tmp_path, monkeypatch):
    (tmp_path / "streams").symlink_to(ROOT / "streams")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("block", CONSOLE, ids=lambda block: block.split()[2])
def test_each_command_prints_what_the_page_shows(block):
    command, _, shown = block.partition("\n")
    assert turnfold(*shlex.split(command)[2:]).output == shown


def test_the_queries_answer_their_questions_about_the_sample():
    turnfold("export", "history", "streams/sample.jsonl")
    believed, stale, outcomes = (duckdb.sql(query).fetchall() for query in snippets(PAGE, "sql"))
    assert [row[:3] for row in believed] == [
        ("add-rate-limiter", "acme/api#412", ["open"]),
        ("deploy-checkout", "checkout/production", ["live"]),
        ("deploy-checkout", "checkout/smoke-test", ["failed", "passed"]),
    ]
    assert [row[:3] for row in stale] == [("review-invoice-pr", "a1", ["acme/billing#88"])]
    assert outcomes == [("acme/large", 7, 14.3, 14.3)]


def test_the_python_runs_and_the_chart_shows_the_shares(capsys):
    turns, names = made_up_turns(50), {}
    export_turns(turns)
    for code in snippets(PAGE, "python"):
        exec(code, names)
    printed = capsys.readouterr().out
    assert "stopped" in printed and "other/preview" in printed
    expected = [2 * turns.count((model, outcome)) for outcome in ("failed", "stopped") for model in WEIGHTS]
    assert [bar.get_width() for bar in names["chart"].patches] == pytest.approx(expected)
    assert Path("outcomes.png").exists()
