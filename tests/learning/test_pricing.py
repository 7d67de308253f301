import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from experiment.rl.envs import pricing
from experiment.rl.envs.pricing import Pricing, PricingState

KEYS = jax.random.split(jax.random.key(0), 2000)


def outcomes(price, action, **settings):
    state = PricingState(jnp.full(10, price), jnp.int32(0), jnp.int32(0))
    return jax.jit(jax.vmap(lambda key: Pricing(**settings).step(key, state, action)[1]))(KEYS)


def test_the_bot_probability_is_the_sigmoid_of_divergences_over_visited_rows():
    counts = np.zeros((8, 8))
    counts[0, 1], counts[1, 5], counts[5, 7] = 1, 1, 1  # Start, page, search, leave.
    human, bot = -np.log(0.80) - np.log(0.25), -np.log(0.90) - np.log(0.35)
    assert pricing.bot_probability(counts) == pytest.approx(special.expit(human - bot))


def test_walks_have_the_chains_expected_weight_and_bots_look_like_bots():
    for chain, walks in zip(pricing.chains(), pricing.visits(), strict=True):
        expected = np.linalg.inv(np.eye(7) - chain[:7, :7])[0] @ [0, 1, 1, 2, 4, 0.5, 4]
        assert walks[:, 0].mean() == pytest.approx(expected, rel=0.05)
    assert pricing.visits()[1, :, 1].mean() > 0.5 > pricing.visits()[0, :, 1].mean()


def test_the_reward_matches_a_calculation_by_hand():
    reward = pricing.reward_of(
        jnp.array([50.0, 50.0]), jnp.array([60.0, 45.0]), jnp.array([1.0, 2.0])
    )
    assert reward == pytest.approx(
        50 + 70 - 30 * (0.5 * (0.15 + 0.5 * 0.1) + 4 * 0.05**2 / 2), rel=1e-6
    )


@pytest.mark.parametrize(("price", "action"), [(40.0, 0), (55.0, 6)])
def test_demand_falls_with_price_as_the_valuations_say(price, action):
    def wanted(mean, std):
        z = (mean - price) / (spread := np.hypot(std, 1))
        return spread * (z * stats.norm.cdf(z) + stats.norm.pdf(z))

    revenue = outcomes(price, action, robust_radius=0).metrics["revenue"].mean()
    assert revenue == pytest.approx(
        10 * price * (0.7 * wanted(50, 10) + 0.3 * wanted(45, 15)), rel=0.03
    )


def test_the_robust_reward_is_the_worst_over_the_shares():
    each = [outcomes(40.0, 0, alpha=share, robust_radius=0).reward for share in (0.15, 0.3, 0.45)]
    np.testing.assert_allclose(
        outcomes(40.0, 0, robust_points=3).reward, np.min(each, 0), rtol=1e-5
    )
