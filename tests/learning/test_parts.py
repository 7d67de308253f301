import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from experiment.rl.agents.ppo import clipped_surrogate
from experiment.rl.envs.base import Box, Discrete, Observation, Outcome
from experiment.rl.parts.distributions import Categorical, Gaussian, sampling_noise
from experiment.rl.parts.minibatches import minibatch_indices
from experiment.rl.parts.networks import NetConfig, Network
from experiment.rl.parts.normalise import Moments
from experiment.rl.parts.returns import generalised_advantage
from experiment.rl.parts.rollout import Rollout, episode_metrics
from experiment.rl.parts.schedules import parse_schedule
from experiment.rl.parts.values import rollout_values

KEY = jax.random.key(0)


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1))
def test_advantage_is_the_papers_sum_of_td_errors(seed):
    rng = np.random.default_rng(seed)
    reward, value, next_value = rng.normal(size=(3, 9))
    terminated, truncated = rng.random((2, 9)) < 0.2
    expected = np.zeros(9)
    for start in range(9):
        for t in range(start, 9):
            error = reward[t] + (0 if terminated[t] else 0.9 * next_value[t]) - value[t]
            expected[start] += (0.9 * 0.8) ** (t - start) * error
            if terminated[t] or truncated[t]:
                break
    arrays = map(jnp.array, (reward, value, next_value, terminated, truncated))
    np.testing.assert_allclose(generalised_advantage(*arrays, 0.9, 0.8), expected, atol=1e-5)


def test_a_time_limit_is_valued_at_the_true_last_observation():
    seen = jnp.array([[1.0], [2.0], [10.0], [20.0]])
    led_to = jnp.array([[2.0], [3.0], [11.0], [21.0]])
    truncated = jnp.array([[False], [True], [True], [False]])
    outcome = Outcome(Observation(led_to[..., None]), 0 * seen, truncated & False, truncated)
    rollout = Rollout(Observation(seen[..., None]), seen, outcome)
    value, next_value = rollout_values(lambda obs: obs.features[:, 0], rollout)
    assert (value.tolist(), next_value.tolist()) == (seen.tolist(), led_to.tolist())


def test_clipping_removes_the_gain_but_not_the_loss():
    ratio, advantage = jnp.array([1.5, 1.5, 0.5, 0.5]), jnp.array([2.0, -2.0, 2.0, -2.0])
    assert clipped_surrogate(ratio, advantage, 0.2) == pytest.approx((2.4 - 3 + 1 - 1.6) / 4)


def test_masked_categorical_matches_scipy():
    logits, legal = np.array([0.5, 3.0, -1.0, 1.0]), np.array([True, False, True, True])
    chances = special.softmax(logits[legal])
    policy = Categorical.masked(jnp.array(logits), legal)
    assert policy.entropy() == pytest.approx(stats.entropy(chances), rel=1e-5)
    assert policy.log_prob(jnp.array(2)) == pytest.approx(np.log(chances[1]), rel=1e-5)
    assert policy.mode() == 3
    counts = np.bincount(policy.sample(sampling_noise(KEY, Discrete(4), (20_000,))))
    assert counts[1] == 0
    assert stats.chisquare(counts[legal], 20_000 * chances).pvalue > 0.001
    assert jnp.isfinite(jax.grad(lambda x: Categorical.masked(x, legal).entropy())(logits)).all()


def test_gaussian_matches_scipy():
    policy, reference = (
        Gaussian(jnp.array([1.0, -2.0]), jnp.log(jnp.array([0.5, 3.0]))),
        stats.norm([1, -2], [0.5, 3]),
    )
    assert policy.log_prob(jnp.zeros(2)) == pytest.approx(reference.logpdf(0).sum(), rel=1e-5)
    assert policy.entropy() == pytest.approx(reference.entropy().sum(), rel=1e-5)


def test_box_stretches_finite_bounds_and_leaves_infinite_ones():
    box = Box(np.array([2.0, -np.inf, 0.0]), np.array([10.0, np.inf, 1.0]), (3,))
    assert box.from_agent(jnp.array([0.5, 7.0, -3.0])).tolist() == [8.0, 7.0, 0.0]


@pytest.mark.parametrize("batch_size", [12, 2**20 + 4])
def test_every_epoch_uses_every_row_once(batch_size):
    epochs = np.asarray(minibatch_indices(KEY, batch_size, 2, 4)).reshape(2, batch_size)
    assert (np.sort(epochs) == np.arange(batch_size)).all()
    assert (epochs[0] != epochs[1]).any()


def test_moments_of_batches_are_those_of_the_whole():
    data = np.random.default_rng(0).normal(5, 3, (100, 2))
    moments = Moments.empty((2,)).including(data[:7]).including(data[7:])
    np.testing.assert_allclose(
        [moments.mean, moments.variance], [data.mean(0), data.var(0)], rtol=1e-5
    )


def test_episode_returns_carry_across_rollouts():
    ended = jnp.array([[False], [True], [False]])
    outcome = Outcome(None, jnp.array([[1.0], [2.0], [4.0]]), ended, ended & False)
    so_far, metrics = episode_metrics(jnp.array([[10.0, 5.0]]), outcome)
    assert so_far.tolist() == [[4.0, 1.0]]
    assert (metrics["train/return"].total, metrics["train/episode_length"].total) == (13, 7)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("linear(1, 0)", [1, 0.75, 0.5, 0, 0]),
        ("linear(1, 0, 50)", [1, 0.5, 0, 0, 0]),
        ("exponential(16, 1)", [16, 8, 4, 1, 1]),
        ("cosine(1, 0)", [1, 0.8535534, 0.5, 0, 0]),
        ("piecewise([25, 2], [75, 4])", [2, 2, 3, 4, 4]),
    ],
)
def test_schedules(text, expected):
    schedule = parse_schedule(text)
    np.testing.assert_allclose(
        schedule.at(np.array([0, 25, 50, 100, 200]), 100), expected, atol=1e-7
    )
    assert parse_schedule(str(schedule)) == schedule


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (4, 3), (1, 2)])
def test_convolving_by_patches_is_xlas_convolution(kernel, stride, monkeypatch):
    net = Network(NetConfig(kind="cnn", kernel_size=kernel, stride=stride, channels=(3,)), 2, 1.0)
    images = jax.random.normal(jax.random.key(0), (2, 9, 11, 2))
    params = net.init(jax.random.key(1), images)
    on_cpu = net.apply(params, images)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_allclose(on_cpu, net.apply(params, images), atol=1e-5)
