"""ε-greedy actions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.envs.base import best_legal


class Exploration(NamedTuple):
    """For each of a batch of actions, whether it is random, and scores [..., A] to choose it by."""

    explores: Array
    scores: Array

    @classmethod
    def drawn(
        cls, key: Array, epsilon: Array, batch_shape: tuple[int, ...], actions: int
    ) -> Exploration:
        draws = jax.random.uniform(key, (*batch_shape, 1 + actions))
        return cls(draws[..., 0] < epsilon, draws[..., 1:])


def epsilon_greedy(values: Array, legal: Array | None, noise: Exploration | None) -> Array:
    """With noise, a tie between the best `values` [B, A] is broken at random too."""
    if noise is None:
        return best_legal(values, legal)
    is_best = values == chosen(values, best_legal(values, legal))[:, None]
    return best_legal(jnp.where(noise.explores[:, None] | is_best, noise.scores, -1.0), legal)


def chosen(values: Array, action: Array) -> Array:
    """`values[..., action]`. A gather's gradient is a scatter, which is slow on a CPU."""
    is_chosen = action[..., None] == jax.lax.broadcasted_iota(int, values.shape, action.ndim)
    return jnp.where(is_chosen, values, 0.0).sum(-1)
