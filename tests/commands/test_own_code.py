"""The examples, `check` and `evaluate`."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
from support.cli import ENVS, ROOT, SIMULATORS, TINY, call, refused, train

import analysis
from experiment.policy import load_policy

# The tests of games train on nim.py too, and those of adapters on Gymnasium environments.
EXAMPLES = [
    pytest.param(path, marks=[pytest.mark.slow] * (path.stem in ("nim", "maze_gymnasium")))
    for path in sorted((ROOT / "examples").glob("*.py"))
]
MAZE = ROOT / "examples/maze_native.py"


def settings_in(example):
    (line,) = (x for x in example.read_text().splitlines() if x.startswith("python -m"))
    return shlex.split(line.replace("examples/", f"{ROOT}/examples/"))[4:]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_passes_check_and_learns(store, example):
    assert {
        each["result"] for each in call("check", "--json", "with", *settings_in(example)).json
    } == {"ok"}
    (run,) = analysis.load(train(*settings_in(example), "steps=3e4", "eval.episodes=200"))
    assert run.result > run.info["random_return"] + 0.3
    assert str(example) in run.sources


def test_users_settings_are_typed():
    assert "whole number" in refused(
        "print_config", "with", f"env={MAZE}:Maze", "env.kwargs.size=2.5"
    )
    network = f"net={ROOT}/examples/residual_network.py:Residual"
    assert "Did you mean width?" in refused("print_config", "with", network, "net.kwargs.widht=3")
    agent = f"algo={ROOT}/examples/linear_agent.py:Linear"
    assert "algo.epsilon must be at most 1" in refused(
        "print_config", "with", agent, "algo.epsilon=2"
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "settings", "message"),
    [
        (
            MAZE,
            "jnp.where(arrived, 1.0, -0.1)",
            "1.0 if arrived else 0.0",
            ["env=my.py:Maze"],
            "use jnp.where",
        ),
        (MAZE, "-0.1", "jnp.nan", ["env=my.py:Maze"], "A reward is NaN"),
        (
            SIMULATORS,
            "noisy=False",
            "noisy=True",
            ["env=my.py:Limited"],
            "no resume would be exact",
        ),
        (
            MAZE.with_name("linear_agent.py"),
            "obs), obs.legal,",
            "obs), None,",
            ["algo=my.py:Linear", f"env={ENVS}:Masked"],
            "ignored obs.legal",
        ),
        (
            MAZE.with_name("linear_agent.py"),
            "def weights",
            "def wieghts",
            ["algo=my.py:Linear"],
            "lacks: weights",
        ),
    ],
    ids=range(5),
)
def test_check_explains_a_mistake(file, old, new, settings, message):
    Path("my.py").write_text(file.read_text().replace(old, new))
    assert message in call("check", "with", *settings, status=2).out


def test_evaluate_measures_under_changed_settings(store):
    train(f"env={ENVS}:Counter", "env.kwargs.ends=4", *TINY, "steps=6400", "algo.lr=0.05")
    assert "Mean return 4, 95% interval [4, 4]" in call("evaluate", 1).out
    changed = call(
        "evaluate", 1, "--policy", "best", "--episodes", 130, "--json", "with", "env.kwargs.ends=2"
    ).json
    assert (changed["returns"], changed["metrics"]) == ([2] * 130, {"count": 1.5})
    assert "cannot change" in refused("evaluate", 1, "with", "algo.lr=1")


def test_a_loaded_policy_acts_the_same_in_a_fresh_process(store):
    train("env=Pendulum-v1", *TINY, "steps=640")
    script = (
        "import json, numpy as np; from experiment.policy import load_policy;"
        "policy = load_policy(1); print(json.dumps([policy(x).tolist() for x in np.eye(3)]))"
    )
    fresh = json.loads(
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    )
    greedy, sampled = load_policy("latest"), load_policy(1, greedy=False)
    assert [greedy(x).tolist() for x in np.eye(3)] == fresh
    assert len({each[0] for each in fresh}) == 3
    assert len({sampled(np.ones(3))[0] for _ in range(20)}) > 8
    result = call("evaluate", 1, "--sampled", "--json").json
    assert result["high"] - result["mean"] == pytest.approx(
        1.984 * np.std(result["returns"], ddof=1) / 10, rel=1e-3
    )


@pytest.mark.parametrize(("env", "name"), [("CartPole-v1", "a.mp4"), (f"{MAZE}:Maze", "a.gif")])
def test_a_video_is_written_and_attached(store, env, name):
    train(f"env={env}", *TINY, "steps=64")
    call("evaluate", 1, "--episodes", 1, "--video", name)
    with imageio.get_reader(name) as reader:
        first, second = (frame for frame, _ in zip(reader, range(2), strict=False))
    assert first.shape[0] >= 320
    assert (first[..., :3] != second[..., :3]).any()
    assert analysis.load(1)[0].artifacts[name].data == Path(name).read_bytes()
