"""Which of the operators' orders are unfinished. A new order waits for one of another kind."""

import shlex
from typing import Literal

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.control import Control

Kind = Literal["growth", "rebuild", "erasure"]


def unfinished_orders(control: Control) -> dict[Kind, str]:
    """A line for each, which says how to finish it."""
    lines: dict[Kind, str] = {}
    unless = "is unfinished; unless its command is still running, run"
    if target := control.layout.growing_to:
        lines["growth"] = (
            f"the growth to {target} partitions (phase {control.layout.phase}) {unless} "
            f"`turnfold topics grow {target}` again"
        )
    if control.rebuild:
        or_abandon = "" if control.rebuild.number == control.generation.number else ", or add --abandon"
        lines["rebuild"] = (
            f"the rebuild into generation {control.rebuild.number} {unless} "
            f"`turnfold rebuild` again{or_abandon}"
        )
    if erasing := [name for name, erasure in control.erasures.items() if not erasure.finished]:
        lines["erasure"] = f"an erasure {unless} `turnfold erase {shlex.join(erasing)}` again"
    return lines


def refuse_during(control: Control, *kinds: Kind) -> None:
    lines = unfinished_orders(control)
    for kind in kinds:
        if kind in lines:
            raise TurnfoldError(f"not now: {lines[kind]}")
