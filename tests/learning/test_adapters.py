"""The contract of every adapter."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.cli import ENVS, SIMULATORS, TINY, bits, train

import analysis
from experiment.config import catalogue
from experiment.config.layers import user_layers
from experiment.config.resolve import resolve
from experiment.rl.parts.rollout import Position, collect, play

KEY = jax.random.key(0)
ADAPTERS = {
    "native": f"{ENVS}:Counter",
    "gymnax": f"{ENVS}:GymnaxCounter",
    "gymnasium": f"{SIMULATORS}:Limited",
}
each_adapter = pytest.mark.parametrize("name", ADAPTERS.values(), ids=ADAPTERS)


def vector(name, **kwargs):
    return catalogue.build_learner(
        resolve(user_layers([f"env={name}", f"env.kwargs={kwargs}"])).config
    ).env


def ones(obs, _):
    return jnp.ones(len(obs.features), int)


def rollout(env, steps=7):
    return collect(
        env, Position(*env.start(KEY, 2)), ones, jnp.zeros((steps, 2)), env.draw(KEY, steps, 2)
    )[1]


@each_adapter
@pytest.mark.parametrize(("ends", "limit"), [(3, 9), (9, 3), (3, 3)])
def test_endings_last_observations_and_fresh_starts(name, ends, limit):
    obs, _, outcome = rollout(vector(name, ends=ends, limit=limit))
    third = np.array([0, 0, 1, 0, 0, 1, 0], bool)
    assert outcome.terminated[:, 0].tolist() == (third & (ends == 3)).tolist()
    assert outcome.truncated[:, 0].tolist() == (third & (limit == 3)).tolist()
    assert obs.features[:, 0, 0].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert outcome.obs.features[:, 0, 0].tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert outcome.metrics["count"][:, 0].tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert outcome.reward.sum() == 14
    assert len(set(obs.features[::3, :, 1].ravel().tolist())) == 6


@each_adapter
def test_evaluation_counts_first_episodes_and_their_metrics(name):
    metrics = play(vector(name, ends=4), ones, KEY, 3, 50).metrics()
    assert (metrics["eval/return"], tuple(metrics["eval/count"])) == (4, (30, 12))


def test_the_callback_for_accelerators_gives_the_same_steps(monkeypatch):
    on_cpu = rollout(vector(ADAPTERS["gymnasium"], ends=3))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_array_equal(
        rollout(vector(ADAPTERS["gymnasium"], ends=3)).obs.features, on_cpu.obs.features
    )


@pytest.mark.parametrize("name", ["HalfCheetah-v5", "LunarLander-v3", "Blackjack-v1"])
@pytest.mark.filterwarnings("ignore")
def test_real_simulators_replay_to_the_same_state(name):
    first, second = vector(name), vector(name)

    def onward(env, position, key):
        act = lambda obs, key: env.spaces.actions.random(key, obs)  # noqa: E731
        return collect(env, position, act, jax.random.split(key, 150), env.draw(key, 150, 2))

    position, _ = onward(first, Position(*first.start(KEY, 2)), KEY)
    live, replayed = (onward(env, position, jax.random.key(1))[1] for env in (first, second))
    np.testing.assert_array_equal(live.outcome.obs.features, replayed.outcome.obs.features)


@pytest.mark.slow
def test_composite_spaces_are_learned_in_several_processes_with_the_same_bits(store):
    settings = (
        f"env={SIMULATORS}:Composite",
        "steps=8000",
        "algo.rollout_steps=32",
        "algo.lr=0.003",
    )
    pair, (alone,) = train(*settings, "seeds=2"), train(*settings, "seed=1")
    assert min(run.result for run in analysis.load(pair)) > 2.5  # Random actions get 1.08.
    assert bits(alone)["loss/value"] == bits(pair[1])["loss/value"]
    assert len(set(analysis.load(pair).metrics("env/pid")["env/pid"].round())) == 2


def test_a_slow_simulator_is_shared_among_cores_with_the_same_steps():
    words = [f"env={SIMULATORS}:Slow", "algo.num_envs=3"]
    config = resolve(user_layers(words)).config
    alone, shared = (catalogue.build_learner(config, cores=n).env for n in (1, 2))
    one, two = (rollout(env, 12).outcome for env in (alone, shared))
    np.testing.assert_array_equal(one.obs.features, two.obs.features)
    assert [len(np.unique(each.metrics["pid"])) for each in (one, two)] == [1, 2]
    # The shares of an evaluation end at different steps.
    one, two = (play(env, ones, KEY, 4, 50).lengths.tolist() for env in (alone, shared))
    assert one == two
    assert max(one[:2]) != max(one[2:])


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_simulators_exception_arrives_with_its_own_traceback(store, seeds):
    train(f"env={SIMULATORS}:Limited", "env.kwargs.breaks_at=9", *TINY, f"seeds={seeds}", status=1)
    trace = analysis.load(1)[0].fail_trace
    assert trace.endswith(
        'raise ValueError("the simulator broke")\nValueError: the simulator broke\n'
    )
    assert "JaxRuntimeError" not in trace
