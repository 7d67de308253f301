"""Named presets, and the tuned settings of each algorithm on each environment."""

from fnmatch import fnmatchcase
from typing import Any, NamedTuple


class Preset(NamedTuple):
    meaning: str
    values: dict[str, Any]


def _annealed(start: float) -> dict[str, Any]:
    return {"schedule": "linear", "start": start, "end": 0.0}


NAMED = {
    "dev": Preset(
        "A run of a few seconds, to check that everything works",
        {"steps": 10_240, "eval.every": 5_120, "eval.episodes": 4, "eval.max_steps": 1_000},
    ),
    "cnn": Preset(
        "A small convolutional network, for images such as MinAtar's",
        {"net": {"kind": "cnn", "channels": [16], "hidden": [128], "activation": "relu"}},
    ),
}

_CONTINUOUS = {
    "algo.lr": _annealed(1e-3),
    "algo.entropy_coef": 0.0,
    "algo.normalise_observations": True,
    "algo.normalise_rewards": True,
}

TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("ppo", "gymnax/CartPole-v1"): {"algo.lr": _annealed(1e-3)},
    ("ppo", "gymnax/Acrobot-v1"): {"algo.lr": _annealed(1e-3), "algo.normalise_observations": True},
    ("ppo", "gymnax/Pendulum-v1"): _CONTINUOUS | {"steps": 300_000, "algo.gamma": 0.95},
    ("ppo", "gymnax/*-MinAtar"): {
        "steps": 10_000_000,
        "eval.every": 1_000_000,
        "algo.lr": _annealed(5e-3),
        "algo.num_envs": 64,
        "algo.minibatches": 8,
        "net.activation": "relu",
    },
}


def tuned(algo: str, env: str) -> dict[str, Any]:
    """The first tuned preset that matches, or no settings."""
    matches = (
        values for (name, envs), values in TUNED.items() if name == algo and fnmatchcase(env, envs)
    )
    return next(matches, {})
