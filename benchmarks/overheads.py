"""What recording and checkpoints cost, how memory grows, and how soon small commands answer.

python benchmarks/overheads.py
"""

import statistics
import subprocess
import time

from harness import ROLLBOOK, print_machine, private_home, timed

REPEATS = 3


def train(*words: str) -> float:
    return timed([*ROLLBOOK, "--json", *words]).seconds


def extra_share(base: tuple[str, ...], costly: tuple[str, ...]) -> float:
    """The median over pairs of launches, taken in turns, of how much longer the second takes."""
    train(*base)
    return statistics.median(train(*costly) / train(*base) - 1 for _ in range(REPEATS))


def answer_seconds(*words: str) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([*ROLLBOOK, *words], check=True, capture_output=True)
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(REPEATS))


def main() -> None:
    print_machine()
    with private_home():
        # Two seeds keep both cores busy, so the recording cannot hide on an idle one.
        busy = ("with", "seeds=2", "steps=4e6")
        print(f"Recording: {extra_share(('-u', *busy), busy):+.1%} of the whole launch")
        # One checkpoint a second, which is too many to be lost in the noise, stands for 60 s.
        often = extra_share(busy, (*busy, "checkpoint.every_seconds=1"))
        print(f"Checkpoints every second: {often:+.1%}; so by default {often / 60:+.2%}")
        for steps in ("5e5", "5e6"):
            peak = timed([*ROLLBOOK, "--json", "with", f"steps={steps}"]).peak_bytes
            print(f"Peak memory of both processes at {steps} steps: {peak / 1e6:.0f} MB")
        for command in ("--help", "ls"):
            print(f"{command}: {answer_seconds(command):.2f} s")


if __name__ == "__main__":
    main()
