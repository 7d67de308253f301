"""Action distributions.

Sampling takes noise instead of a key, so a rollout can draw all its noise in one call.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.envs.base import ActionSpace, Discrete

# Finite, so that an illegal action adds 0 and not NaN to the entropy and its gradient.
_ILLEGAL_LOGIT = -1e30


class Categorical(NamedTuple):
    """A choice among A actions. `logits` has shape [..., A]."""

    logits: Array

    @classmethod
    def masked(cls, logits: Array, legal: Array | None) -> "Categorical":
        """The distribution in which only actions marked in `legal` [..., A] can occur."""
        return cls(logits if legal is None else jnp.where(legal, logits, _ILLEGAL_LOGIT))

    def sample(self, noise: Array) -> Array:
        """The Gumbel-max trick."""
        return jnp.argmax(self.logits + noise, axis=-1)

    def mode(self) -> Array:
        return jnp.argmax(self.logits, axis=-1)

    def log_prob(self, action: Array) -> Array:
        # A gather would do, but its gradient is a scatter, which is slow on a CPU.
        chosen = action[..., None] == jax.lax.broadcasted_iota(int, self.logits.shape, action.ndim)
        return jnp.where(chosen, jax.nn.log_softmax(self.logits), 0.0).sum(-1)

    def entropy(self) -> Array:
        log_probs = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_probs) * log_probs).sum(-1)


class Gaussian(NamedTuple):
    """Independent normal actions. Both fields have shape [..., A]."""

    mean: Array
    log_std: Array

    def sample(self, noise: Array) -> Array:
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, action: Array) -> Array:
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return (-0.5 * z**2 - self.log_std - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> Array:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)


def sampling_noise(key: Array, space: ActionSpace, batch_shape: tuple[int, ...]) -> Array:
    """The noise that `sample` needs for a batch of actions in `space`."""
    draw = jax.random.gumbel if isinstance(space, Discrete) else jax.random.normal
    return draw(key, (*batch_shape, space.size))
