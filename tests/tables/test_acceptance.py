import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[3] / "shared" / "cases" / "check"


@pytest.mark.skipif(not CHECK.exists(), reason="the acceptance cases are not beside this checkout")
def test_replay_passes_the_acceptance_cases():
    turnfold = Path(sys.executable).with_name("turnfold")
    done = subprocess.run([sys.executable, CHECK, "--", turnfold], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
