"""The contract of every agent. Their exact resume is tested with `resume`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.cli import ENVS, SIMULATORS

from experiment.config import agents, catalogue
from experiment.config.layers import user_layers
from experiment.config.resolve import resolve
from experiment.rl.learner import Mean, Tick
from experiment.rl.parts.schedules import Schedule

REPLAY = (
    "algo.warmup_steps=200",
    "algo.batch_size=32",
    "algo.tau=0.2",
    "algo.updates_per_step=0.25",
)
SETTINGS = {
    "ppo": ("algo.rollout_steps=50", "algo.normalise_rewards=false"),
    "a2c": ("algo.normalise_rewards=false",),
    "reinforce": ("algo.rollout_steps=10", "algo.normalise_rewards=false"),
    "dqn": (*REPLAY, "algo.epsilon=0.3"),
    "sac": REPLAY,
    "td3": (*REPLAY, "algo.exploration_noise=0.3"),
    "qtable": ("algo.lr=0.1", "algo.epsilon=0.3"),
    "metagenrl": (
        *REPLAY,
        "algo.objective=td3",
        "algo.segment_steps=2",
        "algo.critic_lr=linear(0.02,0)",
    ),
}
OPTIONS = [
    ("dqn", "algo.dueling=true", "algo.prioritised=true", "algo.double=false"),
    ("qtable", "algo.rule=sarsa"),
]
ONLY_CONTINUOUS = ("td3", "metagenrl")
DISCRETE = [(name,) for name in agents.ALGOS if name not in ONLY_CONTINUOUS] + OPTIONS
CONTINUOUS = [name for name in agents.ALGOS if name not in ("dqn", "qtable")]


def case(algo):
    return pytest.param(algo, marks=[pytest.mark.slow] * (algo == "metagenrl"))


def trained(algo, *words, env, iterations=100):
    """The last iteration's metrics and an evaluation's. Anything that is NaN on the way fails."""
    own = dict(word.split("=") for word in ("algo.lr=linear(0.02,0)", *SETTINGS[algo], *words))
    given = [f"algo={algo}", f"env={env}", "eval.episodes=1000"]
    given += ["net.hidden=[16]"] * (algo != "qtable")
    config = resolve(user_layers([*given, *(f"{key}={x}" for key, x in own.items())])).config
    learner, traces = catalogue.build_learner(config), []

    @jax.jit
    def step(state, tick):
        traces.append(1)
        return learner.step(state, tick)

    state, key = jax.jit(learner.init)(jax.random.key(0)), jax.random.key(1)
    for number, each in enumerate(jax.random.split(key, iterations)):
        hyper = {
            name: np.float32(x.at(np.array(number), iterations) if isinstance(x, Schedule) else x)
            for name, x in config.algo.hyperparameters().items()
        }
        state, metrics = step(state, Tick(np.int32(number), each, hyper))
        assert np.isfinite(jax.tree.leaves(jax.device_get(metrics))).all()
    assert len(traces) == 1
    metrics |= jax.jit(learner.evaluate)(state, key, jnp.bool(False))
    return {
        name: float(x.total / x.samples if isinstance(x, Mean) else x)
        for name, x in metrics.items()
    }


@pytest.mark.parametrize("algo", list(map(case, agents.ALGOS)))
def test_the_value_goes_on_through_a_time_limit(algo):
    continuous = f"env.kwargs.continuous={algo in ONLY_CONTINUOUS}"
    without_entropy = (
        ["algo.initial_temperature=1e-9", "algo.target_entropy_share=0"] if algo == "sac" else []
    )
    metrics = trained(algo, "algo.gamma=0.9", continuous, *without_entropy, env=f"{ENVS}:Constant")
    assert metrics["train/value"] == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("case", DISCRETE, ids=" ".join)
def test_the_best_legal_action_is_learned_and_no_illegal_one_is_taken(case):
    metrics = trained(*case, env=f"{ENVS}:Masked")
    assert metrics["eval/return"] == pytest.approx(0.75 * 3 + 0.25 * 2, abs=0.05)


@pytest.mark.parametrize("algo", list(map(case, CONTINUOUS)))
def test_a_continuous_action_is_learned_within_its_bounds(algo):
    assert trained(algo, "algo.lr=linear(0.01,0)", env=f"{ENVS}:Target")["eval/return"] > -0.3


def test_several_choices_count_as_one_for_an_agent_with_action_values():
    assert (
        trained(
            "dqn",
            "algo.epsilon=0.8",
            "algo.updates_per_step=1",
            env=f"{SIMULATORS}:Composite",
            iterations=30,
        )["eval/return"]
        == 3
    )


def test_a_fraction_of_an_update_per_step_adds_up():
    metrics = trained("dqn", "algo.updates_per_step=0.0625", env=f"{ENVS}:Constant", iterations=3)
    assert metrics["train/updates"] == (600 - 200) / 16


@pytest.mark.parametrize(("rule", "expected"), [("q-learning", 1.5), ("sarsa", 1.0)])
def test_sarsa_values_the_exploring_policy_and_q_learning_the_greedy_one(rule, expected):
    # Two steps each pay their action, 0 or 1. The last rollout is of the first step.
    settings = (
        f"algo.rule={rule}",
        "algo.epsilon=1",
        "algo.gamma=1",
        "algo.lr=0.02",
        "algo.bins=64",
    )
    value = trained(
        "qtable",
        *settings,
        "env.kwargs.ends=2",
        "algo.num_envs=200",
        env=f"{ENVS}:Counter",
        iterations=1001,
    )
    assert value["train/value"] == pytest.approx(expected, abs=0.12)
