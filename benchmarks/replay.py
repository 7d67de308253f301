"""DQN's speed against the size of its buffer, and the cost of checkpointing a large one.

python benchmarks/replay.py
"""

from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed
from speed import steady_speed

import analysis

# CartPole's rows have 48 bytes.
SIZES = (10_000, 1_000_000, 10_500_000)


def launch(*settings: str):
    return timed(
        [*ROLLBOOK, "--json", "with", "algo=dqn", "eval.every=0", "algo.n_steps=1", *settings]
    )


def median_speed(done) -> float:
    """Over the run's chunks, so that setting the buffer up does not count."""
    return analysis.load(done.result[0]["id"]).metrics()["time/steps_per_second"].median()


def main() -> None:
    print_machine()
    print_header("Buffer", "Steps/s", "Steps/s, prioritised")
    with private_home():
        for size in SIZES:
            kinds = (
                launch(f"algo.buffer_size={size}", f"algo.prioritised={x}", "steps=3e5")
                for x in (False, True)
            )
            print_row(f"{size:,}", *(f"{median_speed(each):,.0f}" for each in kinds))
        large = (f"algo.buffer_size={SIZES[-1]}", "steps=2e6")
        rarely, often = (
            steady_speed(launch(*large, f"checkpoint.every_seconds={x}")) for x in (1000, 6)
        )
        cost = rarely / often - 1
        print(f"\nA 504 MB checkpoint every 6 s: {cost:+.1%}; so by default {cost / 10:+.1%}")


if __name__ == "__main__":
    main()
