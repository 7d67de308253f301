"""PPO on problems whose answers are known."""

import jax.numpy as jnp
import numpy as np
import pytest
from support.cli import ENVS, train

import analysis
from experiment.rl.agents.on_policy import Sample, critic_loss
from experiment.run import checkpoints

SMALL = ("net.hidden=[16]", "algo.rollout_steps=32", "algo.lr=linear(0.02,0)", "steps=20000")


def last(metric, *settings):
    return analysis.load(train(*settings)).metrics(metric)[metric].iloc[-1]


def test_critic_bootstraps_through_a_time_limit(store):
    value = last("train/value", f"env={ENVS}:Constant", "algo.gamma=0.9", *SMALL)
    assert value == pytest.approx(10, abs=0.05)


def test_critic_does_not_bootstrap_through_termination(store):
    ending = ("env.kwargs.terminates=true", "algo.gae_lambda=1", "algo.rollout_steps=30")
    value = last(
        "train/value",
        f"env={ENVS}:Constant",
        "algo.gamma=0.9",
        "algo.normalise_rewards=false",
        *ending,
        SMALL[0],
        *SMALL[2:],
    )
    assert value == pytest.approx(sum((1 - 0.9**n) / 0.1 for n in range(1, 6)) / 5, abs=0.05)


@pytest.mark.usefixtures("optimised")
def test_the_default_run_solves_cartpole(store):
    (run,) = analysis.load(train())
    assert run.result >= 490
    assert 15 < run.info["random_return"] < 35


def test_a_cnn_trains_on_images(store):
    small = ("steps=2048", "algo.num_envs=4", "net.channels=[4]", "net.hidden=[8]")
    (run,) = analysis.load(train("env=Breakout-MinAtar", "cnn", *small))
    assert b"actor/net/Conv_0/kernel" in run.artifacts["policy.npz"].data
    assert run.status == "COMPLETED"


def test_a_clipped_value_gains_nothing_beyond_its_clip():
    # The collecting critic said 1, and the target is 3.
    batch = Sample(None, None, None, advantage=jnp.array([2.0]), value_target=jnp.array([3.0]))
    losses = [float(critic_loss(jnp.array([x]), batch, 0.5)) for x in (0.0, 1.25, 1.5, 3.0)]
    assert losses == [4.5, 1.75**2 / 2, 1.125, 1.125]


def test_weight_decay_shrinks_the_weights(store):
    (run_id,) = train(f"env={ENVS}:Constant", *SMALL, "algo.weight_decay=1e3")
    arrays = checkpoints.load_export(analysis.load(run_id)[0].artifacts["policy.npz"].data)
    assert max(np.abs(x).max() for name, x in arrays.items() if "kernel" in name) < 0.01
