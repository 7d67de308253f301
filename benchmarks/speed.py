"""Time whole PPO launches beside rejax. Only Rollbook records, evaluates and checkpoints.

python benchmarks/speed.py [ROW ...] [--repeats N]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from harness import ROLLBOOK, Timed, print_header, print_machine, print_row, private_home, timed

import analysis
from experiment import folders

_A = {
    "env": "CartPole-v1",
    "num_envs": 4,
    "rollout_steps": 128,
    "epochs": 4,
    "minibatches": 4,
    "hidden": [64, 64],
    "activation": "tanh",
    "lr": 1e-3,
    "steps": 500_000,
    "seeds": 1,
}
ROWS = {
    "A": _A,
    "B": _A | {"seeds": 16},
    "C": _A | {"num_envs": 64},
    "G": _A
    | {
        "env": "Breakout-MinAtar",
        "num_envs": 64,
        "activation": "relu",
        "lr": 5e-3,
        "minibatches": 8,
        "steps": 2_000_000,
    },
}


def peer_python() -> Path:
    """rejax needs an older gymnax, so it has an environment of its own, with our JAX."""
    same = [f"{name}=={metadata.version(name)}" for name in ("jax", "flax", "optax", "ml_dtypes")]
    folder = folders.cache() / "benchmarks" / f"rejax-{metadata.version('jax')}"
    if not (folder / ".complete").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [folder / "bin/pip", "install", "--quiet", "rejax==0.1.3", "gymnax==0.0.9"]
        subprocess.run([*install, *same], check=True)
        (folder / ".complete").touch()
    return folder / "bin/python"


def ours(row: dict[str, Any], cache: str) -> Timed:
    settings = [f"{key}={row[key]}" for key in ("env", "steps", "seeds")]
    settings += [
        f"algo.{k}={row[k]}" for k in ("num_envs", "rollout_steps", "epochs", "minibatches")
    ]
    settings += [f"net.{key}={row[key]}" for key in ("hidden", "activation")]
    settings += [f"algo.lr=linear({row['lr']},0)"]
    return timed([*ROLLBOOK, "--json", "with", *settings], XDG_CACHE_HOME=cache)


def peer(row: dict[str, Any], cache: str, *, score: bool = False) -> Timed:
    script = Path(__file__).with_name("rejax_ppo.py")
    settings = json.dumps(row | {"cache": f"{cache}/rejax", "score": score})
    return timed([str(peer_python()), str(script), settings])


def steady_speed(launch: Timed) -> float:
    """Steps a second over all seeds, from the first recorded iteration to the last."""
    frame = analysis.load([run["id"] for run in launch.result]).metrics("loss/value", times=True)
    steps = frame.groupby("run_id")["step"].agg(lambda steps: steps.max() - steps.min()).sum()
    return steps / (frame["time"].max() - frame["time"].min()).total_seconds()


def measure(name: str, repeats: int) -> None:
    row = ROWS[name]
    with tempfile.TemporaryDirectory() as cache:
        # In turns, so that a busy moment of the machine falls on both.
        pairs = [(ours(row, cache), peer(row, cache)) for _ in range(1 + repeats)]
        their_return = peer(row, cache, score=True).result["return"]
    mine, theirs = zip(*pairs, strict=True)
    repeat = [statistics.median(each.seconds for each in side[1:]) for side in (mine, theirs)]
    speed = statistics.median(map(steady_speed, mine))
    their_speed = statistics.median(each.result["steps_per_second"] for each in theirs)
    print_row(
        name,
        _beside(mine[0].seconds, theirs[0].seconds),
        _beside(*repeat),
        f"{speed / 1000:.0f}k / {their_speed / 1000:.0f}k",
        f"{mine[-1].peak_bytes / 1e6:.0f} / {theirs[-1].peak_bytes / 1e6:.0f}",
        f"{statistics.fmean(run['result'] for run in mine[0].result):.1f} / {their_return:.1f}",
    )


def _beside(our_seconds: float, their_seconds: float) -> str:
    return f"{our_seconds:.1f} / {their_seconds:.1f} = {their_seconds / our_seconds:.2f}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print_machine()
    print("Each cell is Rollbook / rejax.\n")
    print_header("Row", "First launch, s", "Repeat launch, s", "Steps/s", "Peak MB", "Return")
    with private_home():
        for name in args.rows:
            measure(name.upper(), args.repeats)


if __name__ == "__main__":
    main()
