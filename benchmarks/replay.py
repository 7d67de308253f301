"""DQN's speed against the size of its buffer, and the cost of checkpointing a large one.

python benchmarks/replay.py
"""

from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed
from speed import steady_speed

# CartPole's rows have 48 bytes.
SIZES = (10_000, 1_000_000, 10_500_000)


def launch(*settings: str):
    return timed([*ROLLBOOK, "--json", "with", "algo=dqn", "eval.every=0", *settings])


def main() -> None:
    print_machine()
    print_header("Buffer", "Steps/s", "Steps/s, prioritised")
    with private_home():
        for size in SIZES:
            kinds = (
                launch(f"algo.buffer_size={size}", f"algo.prioritised={x}") for x in (False, True)
            )
            print_row(f"{size:,}", *(f"{steady_speed(each):,.0f}" for each in kinds))
        large = (f"algo.buffer_size={SIZES[-1]}", "steps=2e6")
        rarely, often = (
            steady_speed(launch(*large, f"checkpoint.every_seconds={x}")) for x in (1000, 6)
        )
        cost = rarely / often - 1
        print(f"\nA 504 MB checkpoint every 6 s: {cost:+.1%}; so by default {cost / 10:+.1%}")


if __name__ == "__main__":
    main()
