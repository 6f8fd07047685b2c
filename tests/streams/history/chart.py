"""Draws docs/outcomes.png with the page's own code: python -m tests.streams.history.chart"""

import contextlib
import random
import shutil
import tempfile
from pathlib import Path

from tests.docs import snippets
from tests.streams.history.samples import conversation, prompt, reply, turnfold
from tests.workers import ROOT
from tests.workloads import write_jsonl

PAGE = "docs/analysis.md"
ENDINGS = {
    "completed": {"completed_at": 1},
    "failed": {"error": {"name": "APIError"}},
    "stopped": {"error": {"name": "MessageAbortedError"}},
}
WEIGHTS = {"acme/large": (86, 2, 12), "acme/small": (78, 5, 17), "other/preview": (80, 14, 6)}


def made_up_turns(count=600):
    """Pairs of a model and an outcome."""
    rng = random.Random(1)
    return [
        (model, outcome)
        for model in WEIGHTS
        for outcome in rng.choices(list(ENDINGS), WEIGHTS[model], k=count)
    ]


def export_turns(turns):
    """To the folder `history`, as on the page."""
    events = [
        event
        for number, (model, outcome) in enumerate(turns)
        for event in conversation(
            f"c{number}", *prompt("u", "go"), reply("a", "u", model=model, **ENDINGS[outcome])
        )
    ]
    assert turnfold("export", "history", write_jsonl(Path("turns.jsonl"), events)).exit_code == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        export_turns(made_up_turns())
        exec(snippets(PAGE, "python")[-1], {})
        shutil.copy("outcomes.png", ROOT / "docs")
