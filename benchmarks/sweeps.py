"""Sweeps: row H beside its peer, the overhead of a trial, what pruning saves, and pure noise.

python benchmarks/sweeps.py [speed] [overhead] [pruning] [noise]
"""

import argparse
import itertools
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from harness import ROLLBOOK, Timed, print_header, print_machine, print_row, private_home, timed
from speed import ROWS, beside, peer_python

import analysis

RANGES = {"algo.lr": (1e-4, 1e-2), "algo.entropy_coef": (1e-4, 1e-1)}
TINY = ("steps=64", "algo.rollout_steps=16", "algo.epochs=1", "net.hidden=[8]", "eval.episodes=2")
NOISE = "import random; print('ROLLBOOK_METRICS: {\"score\": %f}' % random.gauss(0, 1))"
_names = itertools.count()


def log_uniform(ranges: dict[str, tuple[float, float]]) -> dict[str, Any]:
    return {
        name: {"distribution": "log_uniform_values", "min": low, "max": high}
        for name, (low, high) in ranges.items()
    }


def sweep(content: dict[str, Any], *words: str, **environment: str) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, f"s{next(_names)}.json")).write_text(json.dumps(content))
        command = [*ROLLBOOK, "sweep", str(file), "--json", "--out", folder, *words]
        return timed(command, **environment)


def speed() -> None:
    """32 trials of row A at 100k steps. Ours also confirms the winner, and draws its figure."""
    row = ROWS["A"][0] | {"steps": 100_000}
    base = [f"{key}={value}" for key, value in row.items() if key not in RANGES]
    content = {"method": "bayes", "run_cap": 32, "parameters": log_uniform(RANGES)}
    script = str(Path(__file__).with_name("optuna_peer.py"))
    print_header("Optuna around rejax", "First launch, s", "Repeat launch, s", "Best return")
    with tempfile.TemporaryDirectory() as cache:
        ours = [sweep(content, "with", *base, XDG_CACHE_HOME=cache) for _ in range(3)]
        for label, reuses, jobs in (
            ("a new algorithm for each trial", False, 1),
            ("compiled once", True, 1),
            ("compiled once, on two threads", True, 2),
        ):
            given = {"cache": f"{cache}/{label}", "ranges": RANGES, "trials": 32}
            settings = json.dumps(row | given | {"reuses": reuses, "jobs": jobs})
            theirs = [timed([str(peer_python("rejax")), script, settings]) for _ in range(2)]
            print_row(
                label,
                beside(ours[0].seconds, theirs[0].seconds),
                beside(statistics.fmean(each.seconds for each in ours[1:]), theirs[1].seconds),
                f"{ours[-1].result['best']['score']:.0f} / {theirs[-1].result['return']:.0f}",
            )


def overhead() -> None:
    """One worker, and trials of a single tiny iteration: all of their time is overhead."""
    print_header("Method", "Seconds per trial, 1 to 100", "901 to 1,000")
    for method in ("random", "bayes"):
        content = {"method": method, "run_cap": 1000, "parameters": log_uniform(RANGES)}
        name = sweep(content, "--workers=1", "--confirm=0", "with", *TINY).result["name"]
        ends = analysis.load_sweep(name).runs.table()["stop_time"].sort_values()
        gaps = ends.diff().dt.total_seconds()
        print_row(method, f"{gaps[1:100].mean():.3f}", f"{gaps[900:].mean():.3f}")


def pruning() -> None:
    """The same 24 random learning rates, with and without Hyperband."""
    print_header("Environment", "Pruning", "Steps", "Winner's rate", "On 8 fresh seeds", "Seconds")
    content = {"method": "random", "run_cap": 24}
    content |= {"parameters": log_uniform({"algo.lr": (1e-5, 1e-1)})}
    for env, prunes in itertools.product(("Acrobot-v1", "Pendulum-v1"), (False, True)):
        rule = {"early_terminate": {"type": "hyperband", "min_iter": 2}} if prunes else {}
        base = (f"env={env}", "seeds=2", "steps=4e5", "eval.every=4e4")
        launch = sweep(content | rule, "--confirm=8", "with", *base)
        found = analysis.load_sweep(launch.result["name"])
        print_row(
            env,
            prunes,
            f"{found.table()['env_steps'].sum():,}",
            found.best.parameters["algo.lr"],
            "{:.0f} [{:.0f}, {:.0f}]".format(*found.score),
            f"{launch.seconds:.0f}",
        )


def noise() -> None:
    """Ten sweeps of 30 trials, whose score is a standard normal draw."""
    print_header("Winner in the search", "Confirmed", "Intervals that hold 0")
    content = {"method": "bayes", "run_cap": 30, "parameters": {"x": {"min": 0.0, "max": 1.0}}}
    content |= {"command": ["${interpreter}", "-c", NOISE, "${args}"]}
    content |= {"metric": {"name": "score", "goal": "maximize"}}
    results = [sweep(content, "--workers=2").result for _ in range(10)]
    print_row(
        f"{statistics.fmean(each['best']['score'] for each in results):.2f}",
        f"{statistics.fmean(each['score'] for each in results):.2f}",
        f"{sum(each['interval'][0] <= 0 <= each['interval'][1] for each in results)} of 10",
    )


def main() -> None:
    parts = {each.__name__: each for each in (speed, overhead, pruning, noise)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    chosen = [parts[name] for name in parser.parse_args().parts]
    print_machine()
    with private_home():
        for part in chosen:
            print(f"\n{part.__doc__}\n")
            part()


if __name__ == "__main__":
    main()
