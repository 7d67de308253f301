"""The learned objective, the population that trains it, and the agents that use it."""

import json
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from support.cli import ROOT, SIMULATORS, Process, bits, refused, train

import analysis
from experiment.config import catalogue
from experiment.config.layers import user_layers
from experiment.config.resolve import resolve
from experiment.errors import InputError
from experiment.rl.envs.base import Observation, Outcome
from experiment.rl.envs.reaching import Arm, Mass, PointMass, Pose
from experiment.rl.learners.single import SingleAgent
from experiment.rl.parts import objective
from experiment.rl.parts.objective import Evidence, Objective
from experiment.rl.parts.replay import Replay
from experiment.rl.parts.rollout import Rollout
from experiment.run import checkpoints
from experiment.sweep import definition, space

KEY = jax.random.key(0)
SMALL = ("algo=metagenrl", "net.hidden=[8]", "algo.rollout_steps=20", "algo.warmup_steps=20")
SMALL += ("algo.batch_size=3", "algo.segment_steps=4", "algo.buffer_size=100", "eval.episodes=1")
SMALL += ("algo.updates_per_step=0.2", "eval.max_steps=5", "checkpoint.policy_every=20")
POPULATION = (*SMALL, "algo.envs=[point_mass,arm]", "algo.agents=4")
POPULATION += ("algo.keep_replay=true", "algo.blend_steps=60")


def built(*words):
    config = resolve(user_layers(words)).config
    return catalogue.build_learner(config), config


def stored(run_id, name, folder=None):
    arrays = checkpoints.load_export(analysis.load(run_id)[0].artifacts[f"{name}.npz"].data)
    return checkpoints.under(arrays, folder) if folder else arrays


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def noise(*shapes):
    keys = jax.random.split(KEY, len(shapes))
    return [jax.random.normal(key, shape) for key, shape in zip(keys, shapes, strict=True)]


def test_the_small_environments_follow_their_equations():
    mass, outcome = PointMass().step(
        KEY, Mass(jnp.array([1.0, 0, 2]), jnp.ones(3), 49), jnp.array([1.0, -1, 1])
    )
    assert mass.position.tolist() == pytest.approx([1.2, 0.12, 2])
    assert (outcome.reward, outcome.truncated) == (
        pytest.approx(-np.linalg.norm([1.2, 0.12, 2])),
        True,
    )
    pose = Pose(jnp.array([-0.2, np.pi / 2]), jnp.array([0.5, -0.5]), 0)
    outcome = Arm().step(KEY, pose, jnp.array([1.0, 0]))[1]
    assert outcome.obs.features.tolist() == pytest.approx([1, 0, 0, 1, 0.5, -0.5, 0, 1], abs=1e-6)
    assert (outcome.reward, outcome.ended) == (pytest.approx(-1), False)


def test_a_segment_stops_at_an_episodes_end_and_at_the_newest_step():
    count = jnp.arange(1.0, 8)[:, None]
    obs = Observation(count[..., None])
    outcome = Outcome(obs, count, count == 4, count == 5)
    replay = Replay.empty(6, Observation(jnp.zeros((1, 1))), jnp.zeros((1, 1)))
    for part in (slice(0, 4), slice(4, 7)):
        replay, _ = replay.added(
            jax.tree.map(lambda x, part=part: x[part], Rollout(obs, obs.features, outcome))
        )
    steps, valid = replay.segments(jnp.array([1, 3, 4, 5]), 1, 4)
    assert steps.reward.T.tolist() == [[2, 3, 4, 0], [4, 0, 0, 0], [5, 0, 0, 0], [6, 7, 0, 0]]
    assert np.array_equal(valid, steps.reward > 0)


def test_the_objective_takes_any_action_size_and_padding_does_not_leak():
    size = 5  # Its weights are made for actions of size 1.
    params = objective.untrained(KEY)
    valid = jnp.arange(4)[:, None] < jnp.array([[4, 2, 1]])
    action, taken, reward, value = noise((4, 3, size), (4, 3, size), (4, 3), (5, 3))
    terminated = jnp.zeros((4, 3), bool).at[1, 1].set(True)

    @jax.jit
    def losses_and_grads(action, taken, reward, value, valid=valid):
        evidence = Evidence(taken, reward, terminated, value, valid)
        loss = lambda x: Objective().apply({"params": params}, x, evidence)  # noqa: E731
        return loss(action), jax.grad(lambda x: loss(x).sum())(action)

    def spoiled(x, keep):
        return jnp.where(keep.reshape(keep.shape + (1,) * (x.ndim - 2)), x, 1e6)

    losses, grads = losses_and_grads(action, taken, reward, value)
    others = [spoiled(x, valid) for x in (action, taken, reward)]
    again = losses_and_grads(*others, spoiled(value, jnp.concatenate([valid[:1], valid])))
    np.testing.assert_array_equal(again[0], losses)
    np.testing.assert_array_equal(again[1], grads)
    assert np.array_equal(losses != 0, valid)
    assert np.array_equal(grads.any(-1), valid)
    # It runs backwards: an action bears on its own and earlier losses only.
    changed = losses_and_grads(action.at[1, 0].add(1), taken, reward, value)[0] != losses
    assert np.argwhere(changed).tolist() == [[0, 0], [1, 0]]
    assert set(Evidence._fields) == {"taken", "reward", "terminated", "value", "valid"}


@pytest.mark.parametrize("inner_step", ["normalised", "plain"])
def test_the_meta_gradient_agrees_with_finite_differences(inner_step):
    agent = built(*SMALL, "env=arm", "algo.objective=untrained", f"algo.inner_step={inner_step}")[
        0
    ].agent
    obs, after, action, reward = noise((9, 1, 8), (9, 1, 8), (9, 1, 2), (9, 1))
    ended = jnp.arange(9)[:, None] == 5
    rollout = Rollout(Observation(obs), action, Outcome(Observation(after), reward, ended, ended))
    state = jax.jit(agent.init)(KEY, Observation(obs[0]))
    segments = state.replay.added(rollout)[0].segments(jnp.array([0, 4, 2, 7]), 1, 4)
    with jax.enable_x64():
        wide = lambda x: x.astype(float) if x.dtype == np.float32 else x  # noqa: E731
        params, td3, segments = jax.tree.map(wide, (state.objective, state.td3, segments))
        flat, unflatten = ravel_pytree(params)
        loss = lambda x: agent.meta_loss(unflatten(x), td3, segments, {"inner_lr": 0.1})  # noqa: E731
        both = jax.jit(jax.value_and_grad(loss))
        gradient = both(flat)[1]
        for direction in np.random.default_rng(0).normal(size=(3, len(flat))):
            slope = (both(flat + 1e-7 * direction)[0] - both(flat - 1e-7 * direction)[0]) / 2e-7
            assert abs(slope) > 1e-5
            assert float(gradient @ direction) == pytest.approx(float(slope), rel=1e-3)


@pytest.mark.slow
def test_a_population_resumes_is_restored_and_hands_on_its_objective(store):
    settings = (*POPULATION, "steps=80", "algo.reset_every=40")
    (whole,), (halves,) = train(*settings), train(*settings, "supervisor.fresh_process_every=2")
    assert bits(halves) == bits(whole)
    assert same(stored(halves, "replay"), stored(whole, "replay"))
    assert {"eval/arm/return", "loss/point_mass/policy"} <= set(analysis.load(whole).metric_names())
    objectives = [stored(whole, f"policy_{step}", "objective") for step in (20, 40, 80)]
    assert not same(objectives[0], objectives[1])

    (test,) = train(*SMALL, "env=Pendulum-v1", f"algo.objective={whole}@40", "steps=80")
    assert same(stored(test, "policy", "objective"), objectives[1])
    assert not same(stored(test, "policy", "actor"), stored(test, "policy_20", "actor"))
    assert analysis.load(test)[0].parents.ids == [whole]

    sources = [{"run": whole, "parts": ["policies", "replay"], "start": 1, "count": 2, "stop": 1}]
    sources += [{"run": halves, "parts": ["objective"], "start": 0}]
    Path("restore.json").write_text(json.dumps({"warm_start.sources": sources}))
    # In its one iteration of warm-up, only the critics learn. Nothing is reset.
    (restored,) = train(*POPULATION, "restore.json", "steps=20", "algo.reset_every=20")
    path = "arm/actor/net/Dense_0/kernel"
    expected = [stored(whole, f"population_{step}")[path][n] for n, step in enumerate((40, 60))]
    np.testing.assert_array_equal(stored(restored, "population")[path], expected)
    assert stored(restored, "replay")["arm/filled"].tolist() == [60, 80]
    assert same(stored(restored, "policy", "objective"), objectives[0])
    assert analysis.load(restored)[0].parents.ids == [whole, halves]
    assert "history of 4" in refused(
        "with", *POPULATION, "warm_start.sources={run:1,start:3,count:2}"
    )
    assert "holds no population" in refused("with", *POPULATION, f"warm_start={test}")


@pytest.mark.slow
def test_one_device_and_two_agree_also_with_a_python_simulator(store):
    settings = (*SMALL, "algo.envs=[gymnasium/Pendulum-v1]", "algo.agents=4", "steps=60")
    flags = os.environ["XLA_FLAGS"] + " --xla_force_host_platform_device_count=2"
    for devices in (1, 2):
        Process("with", *settings, f"algo.devices={devices}", env={"XLA_FLAGS": flags}).finish()
    assert "but there are 1" in refused("with", *settings, "algo.devices=2")
    assert not same(stored(1, "policy"), stored(1, "policy_20"))
    for name in ("policy", "population"):
        one, two = stored(1, name), stored(2, name)
        for path in one:
            np.testing.assert_allclose(one[path], two[path], atol=1e-4, err_msg=path)


def test_a_run_without_an_objective_is_refused(store):
    (run_id,) = train(*SMALL, "env=arm", "algo.objective=reinforce", "steps=40")
    assert "holds no objective" in refused("with", *SMALL, "env=arm", f"algo.objective={run_id}")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["env=CartPole-v1"], "CartPole-v1: metagenrl needs actions that are continuous"),
        (["env=CartPole-v1", "algo.objective=td3"], "these are discrete"),
        ([f"algo.envs=[arm,{SIMULATORS}:Limited]"], "these are discrete"),
        (["env=arm", "algo.envs=[point_mass]"], "set algo.objective"),
        (["algo.objective=ppo"], "untrained, td3, reinforce"),
        (["algo.objective=2@-1"], "12@STEP"),
        (["algo.devices=2"], "must divide"),
        (["env=blocker"], "two-player"),
    ],
)
def test_bad_settings_are_refused(words, cause):
    with pytest.raises(InputError, match=cause):
        built("algo=metagenrl", *words)


def test_the_paper_preset_and_the_example_sweep_are_valid():
    learner, _ = built("paper")
    assert {name: x.size for name, x in learner.groups.items()} == {
        "LunarLanderContinuous-v3": 10,
        "HalfCheetah-v5": 10,
    }
    for cell in space.cells(definition.read(ROOT / "examples/objectives.yaml").parameters):
        learner, config = built(*(f"{key}={value}" for key, value in cell.items()))
        assert isinstance(learner, SingleAgent)
        assert config.algo.objective == str(cell["algo.objective"])
