import pytest

from tests.streams.operations.support import run
from turnfold.schemas.control import Erasure, Layout, Rebuild
from turnfold.streams.kafka.control import read_control, write_control
from turnfold.tables.ranking import Ranking

COMMANDS = {
    "growth": ("topics", "grow", 4),
    "rebuild": ("rebuild", "--yes"),
    "erasure": ("erase", "other", "--yes"),
}
UNFINISHED = {
    "growth": (Layout(4, 2, 2, growing_to=4, phase="relay"), "`turnfold topics grow 4` again"),
    "rebuild": (Rebuild(1, Ranking().authorities, Ranking().reducer_version), "`turnfold rebuild` again"),
    "erasure": (Erasure("a b", 1, finished=False), "`turnfold erase 'a b'` again"),
}


@pytest.mark.parametrize("kind", UNFINISHED)
def test_an_unfinished_order_refuses_the_other_kinds_and_says_how_to_finish_it(pipeline, kind):
    order, advice = UNFINISHED[kind]
    position = write_control(pipeline.cluster, order)

    for other in COMMANDS.keys() - {kind}:
        assert advice in run(pipeline, *COMMANDS[other], status=2)

    assert advice in run(pipeline, "status")
    assert read_control(pipeline.cluster).position == position
    assert pipeline.cluster.partitions(pipeline.cluster.topic("events")) == 2


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_nothing_is_ordered_without_a_yes(pipeline, answer):
    position = read_control(pipeline.cluster).position

    for command in ("rebuild",), ("erase", "c\x1b[2J"):
        shown = run(pipeline, *command, input=answer, status=2)
        assert "nothing was done" in shown

    assert r"c\x1b[2J  (NOT in the log)" in shown
    assert read_control(pipeline.cluster).position == position


def test_the_late_write_of_a_stalled_command_does_not_undo_a_growth(pipeline):
    write_control(pipeline.cluster, Layout(4, 4, 2))
    write_control(pipeline.cluster, Layout(4, 2, 2, growing_to=4, phase="hold"))

    assert read_control(pipeline.cluster).layout == Layout(4, 4, 2)
    keys = [record.key() for record in pipeline.records("control")]
    assert len(keys) == len(set(keys)), "compaction would keep only the late one"
