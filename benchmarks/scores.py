"""Train with the tuned presets, and print the mean of the seeds' results beside each target.

python benchmarks/scores.py [ALGO ...]
"""

import argparse
import statistics

from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed

# Algorithm, environment, seeds and target.
CASES = [
    ("ppo", "CartPole-v1", 8, 490),
    ("ppo", "Acrobot-v1", 8, -90),
    ("ppo", "Pendulum-v1", 8, -200),
    ("ppo", "Breakout-MinAtar", 2, 28),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these algorithms or environments")
    names = set(parser.parse_args().names)
    print_machine()
    print_header(
        "Algorithm", "Environment", "Steps", "Seeds", "Mean", "Lowest", "Target", "Seconds"
    )
    with private_home():
        for algo, env, seeds, target in CASES:
            if names <= {algo, env} or names & {algo}:
                launch = timed(
                    [*ROLLBOOK, "--json", "with", f"algo={algo}", f"env={env}", f"seeds={seeds}"]
                )
                results, steps = (
                    [run["result"] for run in launch.result],
                    launch.result[0]["env_steps"],
                )
                scores = (f"{statistics.fmean(results):.1f}", f"{min(results):.1f}")
                print_row(algo, env, f"{steps:,}", seeds, *scores, target, f"{launch.seconds:.0f}")


if __name__ == "__main__":
    main()
