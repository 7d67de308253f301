import subprocess
import sys
from pathlib import Path

import pytest

SLOW = ("--source=git", "--latest")


@pytest.mark.parametrize("options", ["", *(pytest.param(x, marks=pytest.mark.slow) for x in SLOW)])
def test_a_fresh_install_does_the_main_jobs(options):
    script = Path(__file__).with_name("fresh_install.py")
    done = subprocess.run(
        [sys.executable, script, *options.split()], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
