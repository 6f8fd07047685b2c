"""A short fault run, and proof that its checker can fail."""

import pytest

from tests.faults.checker import Findings
from tests.faults.launcher import SABOTAGE
from tests.faults.run import run_seed

SHORT = "kill_at_committed", "freeze", "kill_in_restore", "remove", "commit_late", "grow"


def test_a_short_run_of_faults_loses_doubles_and_reorders_nothing(kafka, tmp_path):
    outcome = run_seed(kafka, tmp_path, seed=1, faults=len(SHORT), kinds=SHORT)

    assert outcome.complaints == [] and outcome.findings.examples == []
    assert outcome.faults.total() == len(SHORT) and outcome.records > 500


@pytest.mark.parametrize(
    ("sabotage", "step", "harm"),
    [("offsets_early", "offsets_sent", "lost"), ("offsets_late", "committed", "doubled")],
)
def test_the_checker_fails_when_offsets_are_sent_outside_the_transaction(scene, sabotage, step, harm):
    worker = scene.start(env={SABOTAGE: sabotage})
    scene.spring(worker, step, "kill")
    worker.wait()
    scene.start()

    assert scene.findings().counts[harm] > 0


@pytest.mark.parametrize(
    ("found", "counts"),
    [
        ("abc", {}),
        ("ac", {"lost": 1}),
        ("abbc", {"doubled": 1}),
        ("acb", {"reordered": 1}),
        ("abcd", {"wrong": 1}),
    ],
)
def test_each_kind_of_harm_is_counted_as_itself(found, counts):
    findings = Findings()

    findings.compare("abc", found, "letters")

    assert findings.counts == counts
