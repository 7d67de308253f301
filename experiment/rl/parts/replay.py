"""A ring of the latest steps of N environments, as one packed array that is written in place."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from experiment.rl.envs.base import Observation
from experiment.rl.parts.rollout import Rollout


class Step(NamedTuple):
    obs: Observation
    action: Array
    reward: Array
    terminated: Array
    ended: Array
    next_obs: Observation


class Transition(NamedTuple):
    """Up to n steps of one episode. A target is `reward + discount × value(next_obs)`. [B, ...]"""

    obs: Observation
    action: Array
    reward: Array
    discount: Array
    next_obs: Observation


class Segments(NamedTuple):
    """Consecutive steps, [T, B, ...], each within one episode."""

    steps: Step
    valid: Array
    """False for padding, which is all zeros."""


class Replay(NamedTuple):
    rows: Array
    """[time slots × N, width]. A step's successor in its environment lies N rows on."""
    head: Array
    """The next row to write."""
    filled: Array
    example: Step
    """One step, which gives a row its structure."""

    @classmethod
    def empty(cls, size: int, obs: Observation, action: Array) -> Replay:
        """Room for at least `size` steps, given a batch of N observations and actions."""
        num_envs = len(action)
        obs, action = jax.tree.map(lambda x: jnp.zeros_like(x[0]), (obs, action))
        flag = jnp.zeros((), bool)
        example = Step(obs, action, jnp.zeros(()), flag, flag, obs)
        rows = jnp.zeros((-(-size // num_envs) * num_envs, ravel_pytree(example)[0].size))
        return cls(rows, jnp.int32(0), jnp.int32(0), example)

    def added(self, rollout: Rollout) -> tuple[Replay, Array]:
        """Also returns the rows that were written."""
        outcome = rollout.outcome
        steps = Step(
            rollout.obs,
            rollout.action,
            outcome.reward,
            outcome.terminated,
            outcome.ended,
            outcome.obs,
        )
        packed = jax.lax.collapse(jax.vmap(jax.vmap(lambda x: ravel_pytree(x)[0]))(steps), 0, 2)
        places, capacity = (self.head + jnp.arange(len(packed))) % len(self.rows), len(self.rows)
        rows = self.rows.at[places].set(packed, unique_indices=True, mode="promise_in_bounds")
        filled = jnp.minimum(self.filled + len(packed), capacity)
        return Replay(rows, (self.head + len(packed)) % capacity, filled, self.example), places

    def transitions(self, places: Array, num_envs: int, n_steps: int, gamma: Array) -> Transition:
        """From each row in `places` on, until `n_steps`, the episode's end or the newest step."""
        first = last = self._steps(places)
        reward, discount, open = first.reward, jnp.full(len(places), gamma), ~first.ended
        rows_after = (self.head - 1 - places) % len(self.rows)
        for ahead in range(1, n_steps):
            open &= ahead * num_envs <= rows_after
            step = self._steps((places + ahead * num_envs) % len(self.rows))
            reward += jnp.where(open, discount * step.reward, 0.0)
            discount *= jnp.where(open, gamma, 1.0)
            last = jax.vmap(
                lambda take, new, old: jax.tree.map(lambda a, b: jnp.where(take, a, b), new, old)
            )(open, step, last)
            open &= ~step.ended
        # A time limit ends the episode, but the future still has value.
        return Transition(
            first.obs,
            first.action,
            reward,
            jnp.where(last.terminated, 0.0, discount),
            last.next_obs,
        )

    def segments(self, places: Array, num_envs: int, length: int) -> Segments:
        """From each row in `places` on, until `length`, the episode's end or the newest step."""
        ahead = num_envs * jnp.arange(length)[:, None]
        steps = jax.vmap(self._steps)((places[None] + ahead) % len(self.rows))
        endings_before = jnp.cumsum(steps.ended, axis=0) - steps.ended
        valid = (endings_before == 0) & (ahead <= ((self.head - 1 - places) % len(self.rows))[None])
        padded = jax.vmap(jax.vmap(lambda keep, x: jnp.where(keep, x, jnp.zeros_like(x))))
        return Segments(jax.tree.map(lambda x: padded(valid, x), steps), valid)

    def _steps(self, places: Array) -> Step:
        return jax.vmap(ravel_pytree(self.example)[1])(
            self.rows.at[places].get(mode="promise_in_bounds")
        )
