"""PPO on steps that its present policy did not take: earlier rollouts, and random actions.

Each step keeps the probability μ with which its action was really drawn. The clip stays centred on
the present policy π, and a step is weighted by π/μ (Hilton et al. 2021, arXiv:2110.00641).
Advantages and value targets are corrected as in V-trace (Espeholt et al. 2018).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.agents.on_policy import OnPolicy
from experiment.rl.envs.base import ActionSpace, Box, Observation, Outcome, best_legal
from experiment.rl.learner import Metrics, PyTree, Tick
from experiment.rl.parts.descent import Trained
from experiment.rl.parts.rollout import Rollout


class Memory(NamedTuple):
    """The last k rollouts side by side, [T, k × N, ...], with the newest first."""

    rollout: Rollout
    log_behaviour: Array


class ReusingState(NamedTuple):
    trained: Trained
    memory: Memory
    is_empty: Array


def log_behaviour(
    log_prob: Array, epsilon: float, space: ActionSpace, obs: Observation, action: Array
) -> Array:
    """log((1 − ε) π + ε u), where u is uniform over the legal actions, or over [-1, 1]. [B]"""
    if not epsilon:
        return log_prob
    if isinstance(space, Box):
        uniform = jnp.where((jnp.abs(action) <= 1).all(-1), -space.size * math.log(2), -jnp.inf)
    else:
        uniform = -jnp.log(space.size if obs.legal is None else obs.legal.sum(-1))
    return jnp.logaddexp(math.log1p(-epsilon) + log_prob, math.log(epsilon) + uniform)


@dataclass(frozen=True)
class Reusing:
    """An `Agent`."""

    inner: OnPolicy
    rollouts: int
    epsilon: float

    @property
    def rollout_steps(self) -> int:
        return self.inner.rollout_steps

    def init(self, key: Array, obs: Observation) -> ReusingState:
        trained = self.inner.init(key, obs)
        action = self.inner.act(trained, obs, None)
        reward, flag = jnp.zeros(len(action)), jnp.zeros(len(action), bool)
        step = Memory(Rollout(obs, action, Outcome(obs, reward, flag, flag)), reward)
        size = (self.rollout_steps, self.rollouts * len(action))
        memory = jax.tree.map(lambda x: jnp.zeros((*size, *x.shape[1:]), x.dtype), step)
        return ReusingState(trained, memory, jnp.array(True))

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> PyTree:
        own_key, key = jax.random.split(tick.key)
        draws = jax.random.uniform(key, (*batch_shape, 1 + self.inner.actor.space.size))
        own = self.inner.noise(tick._replace(key=own_key), batch_shape)
        return own, draws[..., 0] < self.epsilon, 2 * draws[..., 1:] - 1

    def act(self, state: ReusingState, obs: Observation, noise: PyTree | None) -> Array:
        action = self.inner.act(state.trained, obs, noise and noise[0])
        if noise is None or not self.epsilon:
            return action
        _, explores, draws = noise
        random = draws if isinstance(self.inner.actor.space, Box) else best_legal(draws, obs.legal)
        return jax.vmap(jnp.where)(explores, random, action)

    def probabilities(self, state: ReusingState, obs: Observation) -> Array:
        return self.inner.probabilities(state.trained, obs)

    def weights(self, state: ReusingState) -> dict[str, PyTree]:
        return self.inner.weights(state.trained)

    def with_weights(self, state: ReusingState, weights: dict[str, PyTree]) -> ReusingState:
        return state._replace(trained=self.inner.with_weights(state.trained, weights))

    def update(
        self, state: ReusingState, rollout: Rollout, tick: Tick
    ) -> tuple[ReusingState, Metrics]:
        params = state.trained.params
        obs, action = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), rollout[:2])
        log_prob = self.inner.policy(params, obs).log_prob(action)
        drawn = log_behaviour(log_prob, self.epsilon, self.inner.actor.space, obs, action)
        plain = rollout._replace(outcome=rollout.outcome._replace(metrics=None))

        def joined(new: Array, old: Array) -> Array:
            """At first, copies of the one rollout stand for those that there have not been."""
            older = jnp.where(state.is_empty, jnp.concatenate([new] * self.rollouts, 1), old)
            return jnp.concatenate([new, older], 1)[:, : old.shape[1]]

        newest = Memory(plain, drawn.reshape(rollout.outcome.reward.shape))
        memory = jax.tree.map(joined, newest, state.memory)
        batch = self.inner.samples(params, memory.rollout, tick.hyper, memory.log_behaviour)
        trained, metrics = self.inner.learn(state.trained, batch, tick)
        return ReusingState(trained, memory, jnp.array(False)), metrics
