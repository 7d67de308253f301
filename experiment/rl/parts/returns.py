"""Returns and advantages. Time is the first axis; any further axes are independent."""

import jax
import jax.numpy as jnp
from jax import Array


def generalised_advantage(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    gamma: Array | float,
    gae_lambda: Array | float,
) -> Array:
    """GAE (Schulman et al. 2016, eq. 16). Arrays have shape [T, ...].

    `next_value[t]` is the value of the observation that step t really led to, before any reset.
    `gae_lambda` may differ from step to step.
    """
    # A time limit ends the episode, but the future still has value.
    td_error = reward + gamma * jnp.where(terminated, 0.0, next_value) - value
    decay = jnp.where(terminated | truncated, 0.0, gamma * gae_lambda)

    def back_up(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = step[0] + step[1] * later
        return advantage, advantage

    return jax.lax.scan(back_up, jnp.zeros_like(value[0]), (td_error, decay), reverse=True)[1]


def running_sum(
    carried: Array, increment: Array, ended: Array, decay: Array | float = 1.0
) -> tuple[Array, Array]:
    """Sum `increment` [T, ...] forwards within episodes, starting from `carried` [...].

    Returns what to carry into the next rollout, and the sum up to and including each step.
    """

    def add(before: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = decay * before + step[0]
        return jnp.where(step[1], 0.0, total), total

    return jax.lax.scan(add, carried, (increment, ended))
