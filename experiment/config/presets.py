"""Named presets, and the tuned settings of each algorithm on each environment."""

from fnmatch import fnmatchcase
from typing import Any, NamedTuple


class Preset(NamedTuple):
    meaning: str
    values: dict[str, Any]


def _annealed(start: float) -> dict[str, Any]:
    return {"schedule": "linear", "start": start, "end": 0.0}


def _policies(**by_name: dict[str, Any]) -> dict[str, Any]:
    return {"play": {"policies": by_name}}


# A rate that falls to 0 would leave the closing attack nothing to learn with.
_DEFENCE = {"play.burst": 1, "play.burst_factor": 2.0, "algo.lr": 1e-3}
_VICTIM = {"seat": "victim", "learns": "second", "against": {"adversary": 0.5, "normal": 0.5}}
_ADVERSARY = {"seat": "adversary", "learns": "first", "against": {"victim": 1}}
_ATTACKER = _ADVERSARY | {"learns": "attack"}

NAMED = {
    "dev": Preset(
        "A run of a few seconds, to check that everything works",
        {"steps": 10_240, "eval.every": 5_120, "eval.episodes": 4, "eval.max_steps": 1_000},
    ),
    "cnn": Preset(
        "A small convolutional network, for images such as MinAtar's",
        {"net": {"kind": "cnn", "channels": [16], "hidden": [128], "activation": "relu"}},
    ),
    "paper": Preset(
        "MetaGenRL's published settings: 20 agents, for several accelerators",
        {
            "steps": 700_000,
            "eval": {"every": 50_000, "episodes": 5},
            "checkpoint.policy_every": 50_000,
            "net": {"hidden": [350, 350], "activation": "relu", "layer_norm": True},
            "algo": {
                "name": "metagenrl",
                "envs": ["LunarLanderContinuous-v3", "HalfCheetah-v5"],
                "agents": 20,
                "batch_size": 100,
                "segment_steps": 20,
                "buffer_size": 1_000_000,
                "warmup_steps": 10_000,
                "learns_in_warmup": True,
                "blend_steps": 10_000,
                "lr": 1e-3,
                "gamma": 0.99,
                "tau": 0.005,
                "exploration_noise": 0.1,
                "inner_step": "plain",
                "inner_lr": 1e-3,
                "reset_every": 0,
            },
        },
    ),
    "metagrok": Preset(
        "Showdown: Metagrok's published settings, for days on many cores",
        {
            "env": {"name": "showdown/gen7randombattle", "kwargs": {"shaping": True}},
            "steps": 250_000_000,
            "eval": {"every": 2_500_000, "episodes": 1_000},
            "checkpoint": {"every_seconds": 10, "policy_every": 25_000_000},
            "net": {"hidden": [256, 256], "kwargs": {"embedding": 128, "width": 256}},
            "play.pool_share": 0.0,
            "algo": {
                "name": "ppo",
                "num_envs": 256,
                "rollout_steps": 32,
                "minibatches": 1,
                "epochs": 6,
                "lr": 2e-4,
                "weight_decay": 2e-6,
                "gamma": 0.95,
                "gae_lambda": 0.9,
                "clip": 0.1,
                "value_clip": 0.1,
                "entropy_coef": 0.0,
            },
        },
    ),
    "selfplay": Preset(
        "Games: one policy for both seats, against itself and its snapshots; the default",
        _policies(main={"seat": "both"}),
    ),
    "attack": Preset(
        "Games: an adversary learns against a frozen victim, play.policies.victim.start=RUN",
        _policies(
            adversary=_ADVERSARY | {"learns": "always"},
            victim={"seat": "victim", "start": "normal", "learns": "never"},
        ),
    ),
    "bursts": Preset(
        "Games: an adversary and a victim learn in growing bursts; then a fresh attacker",
        _DEFENCE | _policies(victim=_VICTIM, adversary=_ADVERSARY, attacker=_ATTACKER),
    ),
    "population": Preset(
        "Games: the same with five adversaries",
        _DEFENCE
        | _policies(victim=_VICTIM, adversary=_ADVERSARY | {"copies": 5}, attacker=_ATTACKER),
    ),
}

_CONTINUOUS = {
    "algo.lr": _annealed(1e-3),
    "algo.entropy_coef": 0.0,
    "algo.normalise_observations": True,
    "algo.normalise_rewards": True,
}
_MUJOCO_PPO = _CONTINUOUS | {
    "steps": 1_000_000,
    "eval.every": 100_000,
    "algo.lr": _annealed(3e-4),
    "algo.num_envs": 8,
    "algo.rollout_steps": 256,
    "algo.epochs": 10,
    "algo.minibatches": 32,
}
_REPLAY = {"steps": 100_000, "eval.every": 10_000, "net.activation": "relu"}
_PENDULUM_REPLAY = _REPLAY | {
    "steps": 20_000,
    "eval.every": 2_000,
    "algo.gamma": 0.98,
    "algo.batch_size": 128,
}

_GAME = {
    "steps": 3_000_000,
    "eval.every": 250_000,
    "eval.episodes": 256,
    "checkpoint.policy_every": 500_000,
    "algo.lr": _annealed(1e-3),
    "algo.gamma": 1.0,
    "algo.num_envs": 256,
    "algo.rollout_steps": 16,
    "algo.epochs": 2,
    "algo.minibatches": 8,
    "algo.entropy_coef": 0.1,
    "net.hidden": [128, 128],
    "net.activation": "relu",
}

_BATTLE = {
    "steps": 300_000,
    "eval": {"every": 50_000, "episodes": 100},
    "net": {"kind": "battle", "hidden": [128], "activation": "relu"},
    "algo.gamma": 0.95,
    "algo.num_envs": 64,
}

# A pattern `*/ID` covers gymnax's and Gymnasium's. The last entry of an algorithm is for the rest.
TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("ppo", "showdown/*"): _BATTLE
    | {
        "env.kwargs.shaping": True,
        "checkpoint.policy_every": 100_000,
        "algo.lr": _annealed(2e-3),
        "algo.gae_lambda": 0.8,
        "algo.rollout_steps": 32,
        "algo.epochs": 2,
        "algo.minibatches": 8,
        "play.pool_share": 0.0,
    },
    **{(algo, "showdown/*"): _BATTLE for algo in ("a2c", "reinforce", "dqn", "sac")},
    ("ppo", "*/CartPole-v1"): {"algo.lr": _annealed(1e-3)},
    ("ppo", "*/Acrobot-v1"): {"algo.lr": _annealed(1e-3), "algo.normalise_observations": True},
    ("ppo", "*/Pendulum-v1"): _CONTINUOUS | {"steps": 300_000, "algo.gamma": 0.95},
    ("ppo", "gymnax/*-MinAtar"): {
        "steps": 10_000_000,
        "eval.every": 1_000_000,
        "algo.lr": _annealed(5e-3),
        "algo.num_envs": 64,
        "algo.minibatches": 8,
        "net.activation": "relu",
    },
    ("ppo", "gymnasium/LunarLander-v3"): _CONTINUOUS
    | {
        "steps": 1_000_000,
        "eval.every": 200_000,
        "algo.num_envs": 16,
        "algo.minibatches": 16,
        "algo.gamma": 0.999,
        "algo.gae_lambda": 0.98,
        "algo.entropy_coef": 0.01,
    },
    ("ppo", "gymnasium/Hopper-v5"): _MUJOCO_PPO,
    ("ppo", "gymnasium/HalfCheetah-v5"): _MUJOCO_PPO,
    ("ppo", "pricing"): _CONTINUOUS
    | {"steps": 200_000, "algo.gamma": 0.9, "algo.normalise_observations": False},
    ("ppo", "pgx/tic_tac_toe"): _GAME | {"algo.entropy_coef": 0.15, "algo.epsilon": 0.1},
    ("ppo", "pgx/connect_four"): _GAME
    | {
        "steps": 12_000_000,
        "eval.every": 1_000_000,
        "checkpoint.policy_every": 2_000_000,
        "algo.lr": _annealed(3e-3),
        "algo.gamma": 0.9,
        "algo.gae_lambda": 0.8,
        "algo.epochs": 1,
        "algo.entropy_coef": "linear(0.15, 0.08)",
        # A filter of this size sees a whole line of four.
        "net.kernel_size": 4,
        "net.kind": "cnn",
        "net.channels": [32],
        "net.hidden": [64],
        "play.pool_share": 0.0,
    },
    ("ppo", "pgx/kuhn_poker"): _GAME
    | {
        "steps": 10_000_000,
        "eval.every": 500_000,
        "checkpoint.policy_every": 2_000_000,
        # Strong regularisation makes the last policy converge (Sokota et al. 2023).
        "algo.entropy_coef": "linear(0.4, 0.1)",
        "algo.lr": _annealed(3e-4),
        "net.hidden": [32],
        "play.pool_share": 0.0,
    },
    ("ppo", "pgx/*"): _GAME,
    ("ppo", "blocker"): _GAME
    | {
        "algo.gamma": 0.99,
        "algo.num_envs": 64,
        "algo.rollout_steps": 64,
        "algo.epochs": 4,
        "algo.entropy_coef": 0.005,
        "net.hidden": [64, 64],
        "net.activation": "tanh",
    },
    ("ppo", "*"): _CONTINUOUS | {"algo.entropy_coef": 0.003},
    ("a2c", "*/CartPole-v1"): {"algo.lr": _annealed(1e-3), "algo.normalise_rewards": True},
    ("a2c", "*"): _CONTINUOUS,
    ("reinforce", "*/CartPole-v1"): {"algo.lr": _annealed(3e-3), "algo.normalise_rewards": True},
    ("reinforce", "*"): _CONTINUOUS | {"algo.lr": _annealed(3e-3)},
    ("dqn", "*/CartPole-v1"): _REPLAY
    | {
        "algo.lr": _annealed(1e-3),
        "algo.n_steps": 20,
        "algo.dueling": True,
        "algo.gamma": 0.995,
        "algo.epsilon": "linear(1, 0.1, 20000)",
        "algo.tau": 0.005,
    },
    ("dqn", "*"): _REPLAY | {"algo.n_steps": 3},
    ("sac", "*/Pendulum-v1"): _PENDULUM_REPLAY,
    ("sac", "*"): _REPLAY | {"net.hidden": [128, 128]},
    ("td3", "*/Pendulum-v1"): _PENDULUM_REPLAY,
    ("td3", "*"): _REPLAY | {"net.hidden": [128, 128]},
    ("metagenrl", "*"): {
        "steps": 8_000,
        "eval.every": 2_000,
        "checkpoint.policy_every": 2_000,
        "net.layer_norm": True,
        "net.activation": "relu",
    },
    ("qtable", "gymnasium/FrozenLake-v1"): {
        "steps": 300_000,
        "algo.num_envs": 8,
        "algo.lr": {"schedule": "exponential", "start": 0.3, "end": 0.005},
    },
}


def tuned(algo: str, env: str) -> dict[str, Any]:
    """The first tuned preset that matches, or no settings."""
    matches = (
        values for (name, envs), values in TUNED.items() if name == algo and fnmatchcase(env, envs)
    )
    return next(matches, {})
