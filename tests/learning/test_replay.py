import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from experiment.rl.agents.dqn import td_target
from experiment.rl.envs.base import Observation, Outcome
from experiment.rl.parts.distributions import Gaussian, Squashed
from experiment.rl.parts.priorities import Priorities
from experiment.rl.parts.replay import Replay, Transition
from experiment.rl.parts.rollout import Rollout

add = jax.jit(Replay.added)
read = jax.jit(lambda replay: replay.transitions(jnp.arange(16), 2, 3, 0.5))


@settings(max_examples=30)
@given(st.integers(0, 2**32 - 1), st.integers(1, 20))
def test_n_step_transitions_join_no_episodes_and_pass_no_newest_step(seed, steps):
    rng = np.random.default_rng(seed)
    reward = rng.integers(0, 9, (steps, 2)).astype(np.float32)
    terminated, truncated = rng.random((2, steps, 2)) < 0.2
    label = np.arange(2 * steps, dtype=np.float32).reshape(steps, 2, 1)
    outcome = Outcome(Observation(label + 0.5), reward, terminated, truncated)
    rollout = Rollout(Observation(label), np.ones((steps, 2), np.int32), outcome)
    replay = Replay.empty(16, Observation(label[0]), rollout.action[0])
    for t in range(steps):
        replay, _ = add(replay, jax.tree.map(lambda x, t=t: x[t : t + 1], rollout))
    batch = jax.device_get(read(replay))
    assert sorted(batch.obs.features[: replay.filled, 0]) == list(range(2 * steps))[-16:]
    for row in range(int(replay.filled)):
        first, env = divmod(int(batch.obs.features[row, 0]), 2)
        last = next(
            t for t in range(first, steps) if outcome.ended[t, env] or t in (first + 2, steps - 1)
        )
        assert batch.reward[row] == sum(
            0.5 ** (t - first) * reward[t, env] for t in range(first, last + 1)
        )
        assert batch.discount[row] == (0 if terminated[last, env] else 0.5 ** (last - first + 1))
        assert batch.next_obs.features[row] == label[last, env] + 0.5


def test_places_are_drawn_in_proportion_to_their_priorities():
    places, weights = jnp.array([0, 31, 32, 1024, 4999]), jnp.array([1.0, 2.0, 3.0, 4.0, 10.0])
    tree = Priorities.empty(5000).set(places, jnp.float32(99)).set(places, weights)
    drawn, priorities = tree.sample(jax.random.key(0), 20_000)
    values, counts = np.unique(drawn, return_counts=True)
    assert values.tolist() == places.tolist()
    assert stats.chisquare(counts, 1000 * np.array(weights)).pvalue > 0.001
    assert set(zip(drawn.tolist(), priorities.tolist(), strict=True)) == set(
        zip(places.tolist(), weights.tolist(), strict=True)
    )


def test_double_q_learning_values_the_legal_choice_of_the_other_network():
    next_obs = Observation(None, jnp.array([[False, True, True]]))
    batch = Transition(None, None, jnp.ones(1), jnp.full(1, 0.5), next_obs)
    assert td_target(
        batch, jnp.array([[9.0, 2.0, 1.0]]), jnp.array([[7.0, 4.0, 8.0]])
    ).tolist() == [3]


def test_the_squashed_density_follows_the_change_of_variables():
    policy, u = Squashed(Gaussian(jnp.array([0.3]), jnp.log(jnp.array([0.5])))), 0.3 + 0.5 * 1.2
    expected = stats.norm(0.3, 0.5).logpdf(u) - np.log(1 - np.tanh(u) ** 2)
    assert policy.log_prob_of_noise(jnp.array([1.2])) == pytest.approx(expected, rel=1e-5)
    assert jnp.isfinite(policy.log_prob_of_noise(jnp.array([100.0])))
