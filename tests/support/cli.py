"""Calling Rollbook as a user does, and reading back what it stored."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

import analysis
from experiment import cli
from experiment.run import checkpoints

ROOT = Path(__file__).parents[2]
ENVS = Path(__file__).with_name("envs.py")
SIMULATORS = ENVS.with_name("simulators.py")
COMMAND = (sys.executable, "-m", "experiment")
TINY = (
    "algo.rollout_steps=16",
    "algo.epochs=1",
    "net.hidden=[8]",
    "eval.episodes=2",
    "eval.max_steps=30",
)
"""With CartPole, this is compiled once for all tests."""
ENDLESS = (*TINY, "steps=1e10", "checkpoint.every_seconds=0.3")


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def call(*words, status=0):
    """Run a command in this process, which saves the time of starting one."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = cli.run(list(map(str, words)))
        except SystemExit as leaving:
            code = leaving.code
    assert code == status, out.getvalue() + err.getvalue()
    return Result(code, out.getvalue(), err.getvalue())


def refused(*words):
    """The one message with which a command refuses bad input."""
    result = call(*words, status=2)
    assert result.err.count("Error: ") == 1
    assert "Traceback" not in result.err
    return result.err


def train(*settings, status=0, options=()):
    """The ids of the runs."""
    return [run["id"] for run in call("--json", *options, "with", *settings, status=status).json]


class Process(psutil.Popen):
    """A command in a process of its own."""

    def __init__(self, *words, env=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*COMMAND, *map(str, words)]
        super().__init__(
            command, stdin=subprocess.DEVNULL, env=os.environ | (env or {}), **pipes, **options
        )
        STARTED.append(self)

    def finish(self, status=0):
        out, err = self.communicate(timeout=180)
        assert status is None or self.returncode == status, out + err
        return Result(self.returncode, out, err)

    def trainer(self):
        def found():
            with contextlib.suppress(psutil.Error):
                return next((each for each in self.children() if "-P" in each.cmdline()), None)

        return wait_for(found)


STARTED = []


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail("Waited in vain.")
        time.sleep(0.05)
    return value


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def checkpoint_step(db, run_id=1):
    run = db.runs.find_one({"_id": run_id}) or {}
    return max(
        (each["env_steps"] for each in run.get("rollbook", {}).get("checkpoints", [])), default=0
    )


def further(db, run_id=1):
    """A setting that takes a run a little beyond all that it has recorded."""
    return f"steps={db.runs.find_one(run_id)['rollbook']['env_steps'] + 640}"


def bits(run_id, url=None):
    """Every metric that does not depend on the clock, and the last and best weights, as bytes."""
    runs = analysis.load(run_id, url)
    found = {
        name: (points.steps.tobytes(), points.values.astype(float).tobytes())
        for name, points in runs.series()[run_id].items()
        if not name.startswith("time/")
    }
    assert any(name.startswith("train/") for name in found)
    for name in ("policy.npz", "best_policy.npz"):
        arrays = checkpoints.load_export(runs[0].artifacts[name].data)
        found |= {f"{name} {path}": array.tobytes() for path, array in arrays.items()}
    return found
