"""Train with the tuned presets, and print the mean of the seeds' results beside each target.

python benchmarks/scores.py [ALGO_OR_ENV ...]
"""

import argparse
import statistics

from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed

import analysis

# Algorithm, environment, seeds and target.
CASES = [
    ("ppo", "CartPole-v1", 8, 490),
    ("ppo", "Acrobot-v1", 8, -90),
    ("ppo", "Pendulum-v1", 8, -200),
    ("ppo", "Breakout-MinAtar", 2, 28),
    ("ppo", "LunarLander-v3", 4, 200),
    ("ppo", "Hopper-v5", 2, 2000),
    ("ppo", "HalfCheetah-v5", 2, 1450),
    ("a2c", "CartPole-v1", 8, 475),
    ("reinforce", "CartPole-v1", 8, 450),
    ("dqn", "CartPole-v1", 8, 475),
    ("sac", "Pendulum-v1", 4, -170),
    ("td3", "Pendulum-v1", 4, -170),
    ("qtable", "FrozenLake-v1", 4, 0.68),
    # These have no preset of their own.
    ("dqn", "Acrobot-v1", 4, None),
    ("a2c", "Acrobot-v1", 4, None),
    ("ppo", "Reacher-misc", 4, None),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these algorithms or environments")
    names = set(parser.parse_args().names)
    print_machine()
    print_header(
        "Algorithm",
        "Environment",
        "Steps",
        "Seeds",
        "Random",
        "Mean",
        "Lowest",
        "Target",
        "Seconds",
    )
    with private_home():
        for algo, env, seeds, target in CASES:
            if not names or names & {algo, env}:
                launch = timed(
                    [
                        *ROLLBOOK,
                        "--json",
                        "with",
                        f"algo={algo}",
                        f"env={env}",
                        f"seeds={seeds}",
                        "eval.episodes=100",
                        "eval.every=0",
                    ]
                )
                results, steps = (
                    [run["result"] for run in launch.result],
                    launch.result[0]["env_steps"],
                )
                random = analysis.load(launch.result[0]["id"])[0].info["random_return"]
                scores = (f"{x:.4g}" for x in (random, statistics.fmean(results), min(results)))
                print_row(
                    algo, env, f"{steps:,}", seeds, *scores, target or "-", f"{launch.seconds:.0f}"
                )


if __name__ == "__main__":
    main()
