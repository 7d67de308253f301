"""How many steps a second a row of the suite could take if matrix products were all its work."""

import itertools
import subprocess
import sys
from typing import Any

SHAPES = {
    "CartPole-v1": (4, 2),
    "Pendulum-v1": (3, 1),
    "HalfCheetah-v5": (17, 6),
    "Breakout-MinAtar": (400, 3),
    "Acrobot-v1": (6, 3),
    "MountainCar-v0": (2, 3),
    "Freeway-MinAtar": (700, 3),
    "Asterix-MinAtar": (400, 5),
}
"""Features and actions."""
_ONE_CORE = """
import os, timeit
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax
x, product = jax.numpy.ones((1024, 1024)), jax.jit(lambda x: x @ x)
print(2 * 1024**3 / min(timeit.repeat(lambda: product(x).block_until_ready(), number=1, repeat=20)))
"""


def core_flops() -> float:
    return float(subprocess.check_output([sys.executable, "-c", _ONE_CORE]))


def step_flops(row: dict[str, Any]) -> float:
    """A pass that learns counts as three that only predict."""
    features, actions = SHAPES[row["env"]]

    def forward(inputs: int, outputs: int) -> int:
        widths = [inputs, *row["net.hidden"], outputs]
        return sum(2 * a * b for a, b in itertools.pairwise(widths))

    actor = forward(features, actions)
    if row["algo"] == "ppo":
        return actor + (1 + 3 * row["algo.epochs"]) * (actor + forward(features, 1))
    samples = row["algo.updates_per_step"] * row["algo.batch_size"]
    if row["algo"] == "dqn":
        return actor + samples * 5 * actor
    learning = 1 - row["algo.warmup_steps"] / row["steps"]
    return actor + learning * samples * (4 * actor + 12 * forward(features + actions, 1))
