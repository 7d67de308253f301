"""Tabular Q-learning and SARSA (Sutton and Barto 2018, sections 6.4 and 6.5)."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from experiment.errors import InputError
from experiment.rl.agents.base import AgentConfig
from experiment.rl.envs.base import Observation, ObservationSpace, Spaces
from experiment.rl.learner import Metrics, PyTree, Tick
from experiment.rl.parts.exploration import Exploration, chosen, epsilon_greedy
from experiment.rl.parts.networks import NetConfig
from experiment.rl.parts.rollout import Rollout
from experiment.rl.parts.schedules import Schedule
from experiment.rl.settings import AnyCase, Hyper, Range, Whole

MAX_CELLS = 50_000_000


class QTableConfig(AgentConfig):
    """A table of action values, for discrete actions and few features."""

    joint_actions: ClassVar[bool] = True

    lr: Annotated[Hyper, Range(at_most=1, zero=False)] = Schedule("linear", (0.3, 0.01))
    """The share of a TD error that an entry takes up"""
    epsilon: Annotated[Hyper, Range(at_most=1)] = Schedule("linear", (0.5, 0.02))
    """The chance of a random action"""
    rule: Annotated[Literal["q-learning", "sarsa"], AnyCase] = "q-learning"
    """Bootstrap from the best next action, or from one of the exploring policy"""
    bins: Whole = Field(8, ge=1, le=10**6)
    """Equal bins for each continuous feature; an unbounded one is first squashed by x/(1+|x|)"""

    def build(self, net: NetConfig, spaces: Spaces) -> QTable:
        if net != NetConfig():
            raise InputError("qtable has no network, so net.* cannot be set.")
        known = ObservationSpace() if self.normalise_observations else spaces.observations
        return QTable(self, self.discrete(spaces.actions).size, known)


@dataclass(frozen=True)
class QTable:
    """An `Agent` whose state is the table [states, A]."""

    config: QTableConfig
    actions: int
    observations: ObservationSpace
    rollout_steps: int = 1

    def init(self, key: Array, obs: Observation) -> Array:
        features = math.prod(obs.features.shape[1:])
        states = math.prod(self.observations.one_hot_sizes or [self.config.bins] * features)
        if states * self.actions > MAX_CELLS:
            raise InputError(
                f"A table for {features} features would have over {MAX_CELLS:,} entries. "
                "Lower algo.bins, or try algo=dqn."
            )
        return jnp.zeros((states, self.actions))

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> Exploration:
        return Exploration.drawn(tick.key, tick.hyper["epsilon"], batch_shape, self.actions)

    def act(self, table: Array, obs: Observation, noise: Exploration | None) -> Array:
        return epsilon_greedy(table[self.rows(obs.features)], obs.legal, noise)

    def weights(self, table: Array) -> dict[str, PyTree]:
        return {"table": table}

    def with_weights(self, table: Array, weights: dict[str, PyTree]) -> Array:
        return weights["table"]

    def update(self, table: Array, rollout: Rollout, tick: Tick) -> tuple[Array, Metrics]:
        obs, action, outcome = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), rollout)
        noise = self.noise(tick, action.shape) if self.config.rule == "sarsa" else None
        next_values = table[self.rows(outcome.obs.features)]
        next_value = chosen(next_values, epsilon_greedy(next_values, outcome.obs.legal, noise))
        target = outcome.reward + tick.hyper["gamma"] * jnp.where(
            outcome.terminated, 0.0, next_value
        )
        rows = self.rows(obs.features)
        value = table[rows, action]
        # Environments that share an entry share one step on it, which so cannot overshoot.
        cells = jnp.sort(rows * self.actions + action)
        sharers = jnp.subtract(
            *(
                jnp.searchsorted(cells, rows * self.actions + action, side)
                for side in ("right", "left")
            )
        )
        table = table.at[rows, action].add(tick.hyper["lr"] * (target - value) / sharers)
        return table, {
            "loss/value": ((target - value) ** 2).mean() / 2,
            "train/value": value.mean(),
            "train/updates": (tick.iteration + 1.0) * len(action),
        }

    def rows(self, features: Array) -> Array:
        """The row of each of a batch of observations."""
        features = features.reshape(len(features), -1)
        if sizes := self.observations.one_hot_sizes:
            digits = [part.argmax(1) for part in jnp.split(features, np.cumsum(sizes)[:-1], axis=1)]
            return jnp.ravel_multi_index(digits, sizes, mode="clip")
        low, high = (
            np.ravel(x).astype(float)[None] for x in (self.observations.low, self.observations.high)
        )
        bounded = (high - low < 1e30) & (high > low)
        low, span = np.where(bounded, low, -1.0), np.where(bounded, high - low, 2.0)
        position = (jnp.where(bounded, features, jax.nn.soft_sign(features)) - low) / span
        digits = list(jnp.floor(position * self.config.bins).astype(int).T)
        return jnp.ravel_multi_index(digits, (self.config.bins,) * len(digits), mode="clip")
