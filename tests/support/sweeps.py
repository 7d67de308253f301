"""Sweep files for tests, and a program for them to run."""

import json
from pathlib import Path

from support.cli import call

PROGRAM = Path(__file__).with_name("trial_program.py")


def written(name="s.json", **content):
    Path(name).write_text(json.dumps({"method": "grid"} | content))
    return name


def outside(name="s.json", **content):
    """A sweep over the test program, whose score is its `x`."""
    defaults = {"program": str(PROGRAM), "metric": {"name": "score", "goal": "maximize"}}
    return written(name, **defaults | content)


def sweep(file, *words, status=0):
    return call("sweep", file, "--json", *words, status=status).json


def states(result):
    return [trial["state"] for trial in result["trials"]]
