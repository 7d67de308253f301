"""MetaGenRL: meta-train with the default recipe, and test each objective on the held-out arm.

python benchmarks/metagenrl.py
"""

import statistics

from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed

TEST = ("env=arm", "steps=6000", "seeds=4", "eval.episodes=100", "eval.every=0")


def tested(objective: object) -> float:
    launch = timed(
        [*ROLLBOOK, "--json", "with", "algo=metagenrl", *TEST, f"algo.objective={objective}"]
    )
    return statistics.fmean(run["result"] for run in launch.result)


def main() -> None:
    print_machine()
    print_header("Objective", "Meta-training, s", "Return on arm", "Gap closed")
    with private_home():
        scores = {name: tested(name) for name in ("untrained", "reinforce", "td3")}
        rows = [(name, "-", score) for name, score in scores.items()]
        for seed in range(3):
            launch = timed([*ROLLBOOK, "--json", "with", "algo=metagenrl", f"seed={seed}"])
            rows.append(
                (f"learned, seed {seed}", f"{launch.seconds:.0f}", tested(launch.result[0]["id"]))
            )
    for name, seconds, score in rows:
        closed = (score - scores["untrained"]) / (scores["td3"] - scores["untrained"])
        print_row(name, seconds, f"{score:.1f}", f"{closed:.0%}")


if __name__ == "__main__":
    main()
