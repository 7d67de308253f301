"""Time whole launches beside the peers. Only Rollbook records, evaluates and checkpoints.

python benchmarks/speed.py [ROW ...] [--repeats N] [--no-score]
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

import limit
from harness import ROLLBOOK, Timed, print_header, print_machine, print_row, private_home, timed

import analysis
from experiment import folders
from experiment.run.cores import cores

_A = {
    "algo": "ppo",
    "env": "CartPole-v1",
    "steps": 500_000,
    "seeds": 1,
    "algo.num_envs": 4,
    "algo.rollout_steps": 128,
    "algo.epochs": 4,
    "algo.minibatches": 4,
    "algo.lr": {"schedule": "linear", "start": 1e-3, "end": 0},
    "net.hidden": [64, 64],
    "net.activation": "tanh",
}
_D = {
    "algo": "dqn",
    "env": "CartPole-v1",
    "steps": 100_000,
    "seeds": 1,
    "algo.num_envs": 4,
    "algo.batch_size": 64,
    "algo.buffer_size": 50_000,
    "algo.warmup_steps": 1_000,
    "algo.updates_per_step": 0.25,
    "algo.lr": 1e-3,
    "algo.tau": 0.01,
    "algo.gamma": 0.99,
    "algo.n_steps": 1,
    "net.hidden": [64, 64],
    "net.activation": "relu",
}
_E = {"algo": "sac", "env": "Pendulum-v1", "steps": 3_000, "seeds": 4, "net.hidden": [256, 256]}
_E |= {"algo.batch_size": 256, "algo.updates_per_step": 1, "algo.warmup_steps": 200}
_F = {"env": "HalfCheetah-v5", "steps": 102_400, "algo.num_envs": 8, "algo.rollout_steps": 256}
_F |= {"algo.epochs": 10, "algo.minibatches": 32, "algo.lr": 3e-4}
_G = {"env": "Breakout-MinAtar", "steps": 1_000_000, "algo.num_envs": 64, "algo.minibatches": 8}
_G |= {"net.activation": "relu", "algo.lr": _A["algo.lr"] | {"start": 5e-3}}
ROWS = {
    "A": (_A, ["rejax"]),
    "B": (_A | {"seeds": 16}, ["rejax"]),
    "C": (_A | {"algo.num_envs": 64}, ["rejax"]),
    "D": (_D | {"algo.dueling": False}, ["rejax"]),
    "E": (_D | _E, ["rejax", "sbx"]),
    "F": (_A | _F, ["sbx"]),
    "G": (_A | _G, ["rejax"]),
}
_WIDE = {"net.hidden": [256, 256], "algo.num_envs": 32, "algo.rollout_steps": 64}
_DEEP = {"net.hidden": [32] * 4, "algo.num_envs": 1024, "algo.rollout_steps": 8, "steps": 2_000_000}
_REPLAYS = {"algo.num_envs": 16, "algo.batch_size": 256, "algo.updates_per_step": 0.125}
OTHERS = {
    "seeds": _A | {"seeds": 128, "steps": 50_000},
    "wide": _A | _WIDE | {"env": "Acrobot-v1", "steps": 300_000},
    "deep": _A | _DEEP | {"env": "Pendulum-v1"},
    "lone": _A | {"env": "MountainCar-v0", "algo.num_envs": 1, "algo.rollout_steps": 2048},
    "freeway": _A | _G | {"env": "Freeway-MinAtar", "steps": 300_000},
    "asterix": _A | _G | {"env": "Asterix-MinAtar", "steps": 300_000, "algo.num_envs": 16},
    "dqn": _D | _REPLAYS | {"env": "Acrobot-v1", "steps": 200_000, "algo.dueling": False},
    "sac": _D | _E | {"seeds": 1, "steps": 10_000, "net.hidden": [64, 64], "algo.batch_size": 64},
}
"""Other environments, networks and batch shapes than the suite's. rejax is their peer."""
_INSTALLS = {
    "rejax": [["rejax==0.1.3", "gymnax==0.0.9", "optuna"]],
    "sbx": [["torch==2.13.0"], ["sbx-rl==0.28.0", "gymnasium[mujoco]"]],
}


def peer_python(peer: str) -> Path:
    """Each peer has an environment of its own, with our JAX."""
    same = [f"{name}=={metadata.version(name)}" for name in ("jax", "flax", "optax", "ml_dtypes")]
    folder = folders.cache() / "benchmarks" / f"{peer}-{metadata.version('jax')}"
    if not (folder / ".complete").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        for packages in _INSTALLS[peer]:
            subprocess.run([folder / "bin/pip", "install", "--quiet", *packages, *same], check=True)
        (folder / ".complete").touch()
    return folder / "bin/python"


def ours(row: dict[str, Any], cache: str) -> Timed:
    settings = [f"{key}={value}" for key, value in row.items()]
    return timed([*ROLLBOOK, "--json", "with", *settings], XDG_CACHE_HOME=cache)


def theirs(peer: str, row: dict[str, Any], cache: str, *, score: bool = False) -> Timed:
    script = Path(__file__).with_name(f"{peer}_peer.py")
    settings = json.dumps(row | {"cache": f"{cache}/{peer}", "score": score})
    return timed([str(peer_python(peer)), str(script), settings])


def steady_speed(launch: Timed) -> float:
    """Steps a second over all seeds, from the first recorded update to the last."""
    frame = analysis.load([run["id"] for run in launch.result]).metrics("loss/value", times=True)
    steps = frame.groupby("run_id")["step"].agg(lambda steps: steps.max() - steps.min()).sum()
    return steps / (frame["time"].max() - frame["time"].min()).total_seconds()


def measure(name: str, repeats: int, flops: float, *, score: bool) -> None:
    row, peers = (OTHERS[name], ["rejax"]) if name in OTHERS else ROWS[name.upper()]
    with tempfile.TemporaryDirectory() as cache:
        # In turns, so that a busy moment of the machine falls on all.
        rounds = [
            [ours(row, cache), *(theirs(peer, row, cache) for peer in peers)]
            for _ in range(1 + repeats)
        ]
        scores = [
            f"{theirs(peer, row, cache, score=True).result['return']:.0f}" if score else "-"
            for peer in peers
        ]
    mine, *others = zip(*rounds, strict=True)
    speed = statistics.median(map(steady_speed, mine))
    for peer, other, their_score in zip(peers, others, scores, strict=True):
        repeat = [statistics.median(each.seconds for each in side[1:]) for side in (mine, other)]
        their_speed = statistics.median(each.result["steps_per_second"] for each in other)
        print_row(
            name,
            peer,
            beside(mine[0].seconds, other[0].seconds),
            beside(*repeat),
            f"{speed:,.0f} / {their_speed:,.0f}",
            f"{speed * limit.step_flops(row) / flops:.0%}",
            f"{mine[-1].peak_bytes / 1e6:.0f} / {other[-1].peak_bytes / 1e6:.0f}",
            f"{statistics.fmean(run['result'] for run in mine[0].result):.0f} / {their_score}",
        )


def beside(our_seconds: float, their_seconds: float) -> str:
    return f"{our_seconds:.1f} / {their_seconds:.1f} = {their_seconds / our_seconds:.2f}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", default=list(ROWS), help=f"any of {', '.join([*ROWS, *OTHERS])}"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--no-score", action="store_true", help="skip the peer's launch for its return"
    )
    args = parser.parse_args()
    print_machine()
    flops = limit.core_flops() * cores()
    print(f"The limit is {flops / 1e9:.0f} GFLOP/s. Each cell is Rollbook / the peer.\n")
    print_header(
        "Row",
        "Peer",
        "First launch, s",
        "Repeat launch, s",
        "Steps/s",
        "Of the limit",
        "Peak MB",
        "Return",
    )
    with private_home():
        for name in args.rows:
            measure(name, args.repeats, flops, score=not args.no_score)


if __name__ == "__main__":
    main()
