"""Dynamic pricing when some shoppers are bots, after PHANTOM's price-sensitive model."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from pydantic import Field

from experiment.rl.envs.base import Discrete, Observation, Outcome
from experiment.rl.settings import Settings, Whole

COST, ANCHOR, MAX_PRICE = 10.0, 50.0, 57.5
_VALUATION_MEAN, _VALUATION_STD = np.array([[50.0], [45.0]]), np.array([[10.0], [15.0]])
"""Of humans, and of bots. Every pair below is in that order."""
_EVENT_WEIGHTS = {
    "start": 0,
    "page": 1,
    "item": 1,
    "details": 2,
    "cart": 4,
    "search": 0.5,
    "checkout": 4,
}
_CHAINS = {
    "start": {"page": (0.80, 0.90), "item": (0.15, 0.08)},
    "page": {"item": (0.55, 0.40), "search": (0.25, 0.35)},
    "item": {"details": (0.40, 0.55), "cart": (0.28, 0.15)},
    "details": {"cart": (0.50, 0.20), "item": (0.30, 0.45)},
    "cart": {"checkout": (0.58, 0.42), "item": (0.24, 0.28)},
}
_MAX_EVENTS, _WALKS = 40, 8192


def chains() -> NDArray[np.float64]:
    """Chances [2, from, to] over the events and, last, leaving."""
    events = list(_EVENT_WEIGHTS)
    chances = np.zeros((2, len(events) + 1, len(events) + 1))
    for source, targets in _CHAINS.items():
        for target, pair in targets.items():
            chances[:, events.index(source), events.index(target)] = pair
    chances[:, :, -1] = 1 - chances.sum(-1)
    return chances


def bot_probability(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """sigmoid(D_h − D_b), for a visit's transition counts [..., from, to].

    D sums KL divergences over the visited rows alone. Their entropy terms cancel.
    """
    human, bot = np.log(np.maximum(chains(), 1e-300))
    empirical = counts / np.maximum(counts.sum(-1, keepdims=True), 1)
    return (1 + np.tanh((empirical * (bot - human)).sum((-2, -1)) / 2)) / 2


@functools.cache
def visits() -> NDArray[np.float32]:
    """The event weight and the bot probability of many walks of each chain, [2, walks, 2].

    A walk depends on no price, so drawing from these replaces walking on every step.
    """
    rng, cumulative = np.random.RandomState(0), chains().cumsum(-1)
    kind, walk = np.indices((2, _WALKS))
    event, counts = np.zeros((2, _WALKS), int), np.zeros((2, _WALKS, *cumulative.shape[1:]))
    for _ in range(_MAX_EVENTS):
        following = (rng.random_sample((2, _WALKS, 1)) > cumulative[kind, event][..., :-1]).sum(-1)
        counts[kind, walk, event, following] += 1
        event = following
    weight = counts.sum(-2) @ [*_EVENT_WEIGHTS.values(), 0]
    return np.stack([weight, bot_probability(counts)], axis=-1).astype(np.float32)


class PricingState(NamedTuple):
    prices: Array
    steps: Array
    low_margin_steps: Array


class Market(NamedTuple):
    """One step's trade at one share of bots."""

    demand: Array
    bot_estimate: Array
    leakage: Array
    reward: Array


class Pricing(Settings):
    """One action moves every product's price towards a multiple of the anchor."""

    alpha: float = Field(0.3, ge=0, le=1)
    """The share of visits that are bots'"""
    robust_radius: float = Field(0.15, ge=0, le=1)
    """The reward is the worst over shares this near to alpha"""
    robust_points: Whole = Field(5, ge=1, le=1000)
    lambda_coi: float = Field(0.2, ge=0)
    """The weight of the cost of information"""
    info_value: float = Field(1.0, ge=0)
    n_visits: Whole = Field(100, ge=1, le=10**6)
    n_products: Whole = Field(10, ge=1, le=10**4)
    action_levels: Whole = Field(9, ge=1, le=10**4)
    action_scale_low: float = Field(0.8, ge=0)
    action_scale_high: float = Field(1.2, ge=0)
    max_steps: Whole = Field(100, ge=1, lt=2**31)
    margin_floor: float = 0.05
    margin_floor_patience: Whole = Field(5, ge=1, lt=2**31)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.action_levels)

    def reset(self, key: Array) -> tuple[PricingState, Observation]:
        prices = jax.random.uniform(key, (self.n_products,), minval=COST, maxval=150.0)
        state = PricingState(prices, jnp.int32(0), jnp.int32(0))
        return state, self._observation(jnp.zeros_like(prices), prices, 0.0, self.alpha)

    def step(self, key: Array, state: PricingState, action: Array) -> tuple[PricingState, Outcome]:
        level = jnp.linspace(self.action_scale_low, self.action_scale_high, self.action_levels)[
            action
        ]
        prices = jnp.clip(0.75 * state.prices + 0.25 * ANCHOR * level, COST, MAX_PRICE)
        spread = np.linspace(-1, 1, self.robust_points) if self.robust_points > 1 else np.zeros(1)
        shares = jnp.asarray(np.unique(np.clip(self.alpha + self.robust_radius * spread, 0, 1)))
        # One key for all shares, so that the worst is the worst share and not the worst luck.
        markets = jax.vmap(lambda share: self._market(key, state.prices, prices, share))(shares)
        worst = markets.reward.argmin()
        market = jax.tree.map(lambda x: x[worst], markets)
        margin = 1 - COST / prices.mean()
        low_steps = jnp.where(margin < self.margin_floor, state.low_margin_steps + 1, 0)
        return PricingState(prices, state.steps + 1, low_steps), Outcome(
            self._observation(market.demand, prices, market.bot_estimate, shares[worst]),
            market.reward,
            low_steps >= self.margin_floor_patience,
            state.steps + 1 >= self.max_steps,
            {"revenue": prices @ market.demand, "margin": margin, "leakage": market.leakage},
        )

    def _market(self, key: Array, before: Array, prices: Array, share: Array) -> Market:
        demand_key, visit_key = jax.random.split(key)
        valuation, noise = jax.random.normal(demand_key, (2, 2, self.n_products))
        wanted = jnp.maximum(0, _VALUATION_MEAN + _VALUATION_STD * valuation - prices[None] + noise)
        volume = (1 - share) * wanted[0].sum() + share * wanted[1].sum()
        kind_draw, walk_draw, product_draw = jax.random.uniform(visit_key, (3, self.n_visits))
        kind = (kind_draw < share).astype(int)
        weight, bot_chance = jnp.asarray(visits())[kind, (walk_draw * _WALKS).astype(int)].T
        edges = jnp.cumsum(wanted + 1e-6, axis=1)[kind]
        product = (edges[:, :-1] < (product_draw * edges[:, -1])[:, None]).sum(1)
        attention = weight @ jax.nn.one_hot(product, self.n_products)
        demand = volume * attention / jnp.maximum(attention.sum(), 1e-6)
        scale = jnp.maximum(COST * demand.sum(), 1)
        leakage = bot_chance.mean() * self.info_value * scale
        reward = reward_of(before, prices, demand) - self.lambda_coi * leakage
        return Market(demand, bot_chance.mean(), leakage, reward)

    def _observation(
        self, demand: Array, prices: Array, bots: Array | float, worst: Array | float
    ) -> Observation:
        context = jnp.array([bots, worst, self.alpha, self.robust_radius])
        return Observation(jnp.concatenate([demand / COST, prices / ANCHOR, context]))


def reward_of(before: Array, prices: Array, demand: Array) -> Array:
    """Profit, less the penalties for changing prices and for prices far above the anchor."""
    scale, change = jnp.maximum(COST * demand.sum(), 1), prices / before - 1
    volatility = jnp.abs(change).mean() + 0.5 * jnp.maximum(change, 0).mean()
    excess = (jnp.maximum(prices / ANCHOR - 1.15, 0) ** 2).mean()
    return (prices - COST) @ demand - scale * (0.5 * volatility + 4 * excess)
