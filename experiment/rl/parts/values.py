"""A critic's values along a rollout."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.envs.base import Observation
from experiment.rl.parts.rollout import Rollout


def rollout_values(critic: Callable[[Observation], Array], rollout: Rollout) -> tuple[Array, Array]:
    """The value of each step's observation, and of the one it really led to. Both are [T, N].

    The second is meaningless where the episode terminated.
    """
    steps, num_envs = rollout.outcome.reward.shape
    flat_obs = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), rollout.obs)
    value = critic(flat_obs).reshape(steps, num_envs)
    time = jnp.arange(steps)[:, None]

    # A step mostly leads to the next step's observation, whose value is known. The exceptions,
    # time limits and the rollout's last step, are valued one per environment at a time.
    def value_earliest(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        next_value, pending = carry
        earliest = pending.argmax(0)
        obs = jax.tree.map(lambda x: x[earliest, jnp.arange(num_envs)], rollout.outcome.obs)
        chosen = pending & (time == earliest[None])
        return jnp.where(chosen, critic(obs)[None], next_value), pending & ~chosen

    pending = rollout.outcome.truncated | (time == steps - 1)
    next_value, _ = jax.lax.while_loop(
        lambda carry: carry[1].any(), value_earliest, (jnp.roll(value, -1, axis=0), pending)
    )
    return value, next_value
