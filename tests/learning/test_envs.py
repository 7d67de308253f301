import jax
import jax.numpy as jnp
import pytest
from support import envs

from experiment.config import catalogue
from experiment.config.layers import user_layers
from experiment.config.resolve import resolve
from experiment.rl.envs.auto_reset import AutoReset
from experiment.rl.learner import Tick
from experiment.rl.parts.rollout import play

KEY = jax.random.key(0)


def first_action(obs, key):
    return jnp.zeros(len(obs.features), int)


def learner_for(*words):
    config = resolve(user_layers(words)).config
    return catalogue.build_learner(config), config


# pgx's games share one adapter, and the large ones take long to trace.
@pytest.mark.parametrize(
    "name",
    [
        *(
            x
            for x in catalogue.env_names()
            if not x.startswith(("gymnasium/", "pgx/", "showdown/"))
        ),
        "pgx/hex",
    ],
)
def test_every_environment_traces_through_an_iteration(name):
    learner, config = learner_for(f"env={name}", "net.hidden=[]")
    tick = Tick(jnp.int32(0), KEY, dict.fromkeys(config.algo.hyperparameters(), jnp.float32(0.5)))
    before = jax.eval_shape(learner.init, KEY)
    after, _ = jax.eval_shape(learner.step, before, tick)
    assert jax.tree.leaves(jax.tree.map(lambda x: (x.shape, x.dtype), after)) == jax.tree.leaves(
        jax.tree.map(lambda x: (x.shape, x.dtype), before)
    )


def test_evaluation_does_not_favour_short_episodes():
    metrics = play(AutoReset(envs.ShortOrLong()), first_action, KEY, 2000, 1000).metrics()
    assert metrics["eval/return"] == pytest.approx(51, abs=4)
    long_episodes = (float(metrics["eval/return"]) - 1) * 2000 / 100
    assert long_episodes == pytest.approx(round(long_episodes), abs=1e-3)


def test_evaluation_of_an_endless_episode_ends():
    metrics = play(AutoReset(envs.Constant(limit=10**9)), first_action, KEY, 3, 17).metrics()
    assert (metrics["eval/return"], metrics["eval/unfinished"].total) == (17, 3)


def test_gymnax_time_limit_truncates_and_keeps_the_last_observation():
    env = learner_for("env.kwargs.max_steps_in_episode=2")[0].env
    state, _ = env.start(KEY, 1)
    for _ in range(2):
        drawn = jax.tree.map(lambda x: x[0], env.draw(KEY, 1, 1))
        state, outcome, obs = env.step(state, jnp.ones(1, int), drawn)
    assert (outcome.truncated.item(), outcome.terminated.item()) == (True, False)
    # Two pushes give the cart speed; a new episode starts within 0.05 of rest.
    assert outcome.obs.features[0, 1] > 0.3 > 0.05 >= abs(obs.features[0, 1])
