"""MetaGenRL: meta-train with the default recipe, and test each objective in held-out environments.

python benchmarks/metagenrl.py            # on arm, in ten minutes
python benchmarks/metagenrl.py transfer   # on two Gymnasium tasks, in about an hour of one core
"""

import statistics
import sys

from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed

TRAIN = (*ROLLBOOK, "--json", "with", "algo=metagenrl")
ARM = {"arm": ("steps=6000", "seeds=4", "eval.episodes=100")}
LONG = (
    *("steps=100000", "seeds=3", "eval.episodes=20", "algo.buffer_size=100000"),
    *("algo.warmup_steps=5000", "algo.gamma=0.99", "algo.tau=0.005", "algo.exploration_noise=0.2"),
)
TRANSFER = dict.fromkeys(("LunarLanderContinuous-v3", "Hopper-v5"), LONG)


def main() -> None:
    tests, seeds = (TRANSFER, 3) if sys.argv[1:] == ["transfer"] else (ARM, 5)
    print_machine()
    with private_home():
        objectives = {name: name for name in ("untrained", "td3", "reinforce")}
        for seed in range(seeds):
            launch = timed([*TRAIN, f"seed={seed}"])
            objectives[f"learned, seed {seed} ({launch.seconds:.0f} s)"] = launch.result[0]["id"]
        for env, settings in tests.items():
            print_header("Objective", f"Return on {env}", "By seed", "Gap closed")
            means = {}
            for name, objective in objectives.items():
                words = (f"env={env}", *settings, "eval.every=0", f"algo.objective={objective}")
                returns = [run["result"] for run in timed([*TRAIN, *words]).result]
                mean = means[name] = statistics.fmean(returns)
                gap = means.get("td3", mean) - means["untrained"]
                closed = (mean - means["untrained"]) / gap if gap else 0
                each = ", ".join(f"{x:.0f}" for x in returns)
                print_row(name, f"{mean:.1f}", each, f"{closed:.0%}")
            print()


if __name__ == "__main__":
    main()
