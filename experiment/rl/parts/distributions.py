"""Action distributions.

Sampling takes noise instead of a key, so a rollout can draw all its noise in one call.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from experiment.rl.envs.base import ActionSpace, Box, MultiDiscrete
from experiment.rl.parts.exploration import chosen

# Finite, so that an illegal action adds 0 and not NaN to the entropy and its gradient.
_ILLEGAL_LOGIT = -1e30


class Categorical(NamedTuple):
    """A choice among A actions. `logits` has shape [..., A]."""

    logits: Array

    @classmethod
    def masked(cls, logits: Array, legal: Array | None) -> Categorical:
        """The distribution in which only actions marked in `legal` [..., A] can occur."""
        return cls(logits if legal is None else jnp.where(legal, logits, _ILLEGAL_LOGIT))

    def sample(self, noise: Array) -> Array:
        """The Gumbel-max trick."""
        return jnp.argmax(self.logits + noise, axis=-1)

    def mode(self) -> Array:
        return jnp.argmax(self.logits, axis=-1)

    def log_prob(self, action: Array) -> Array:
        return chosen(jax.nn.log_softmax(self.logits), action)

    def entropy(self) -> Array:
        log_probs = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_probs) * log_probs).sum(-1)


class Choices(NamedTuple):
    """K independent choices. `each` has logits [..., K, widest], and actions are [..., K]."""

    each: Categorical

    @classmethod
    def of(cls, outputs: Array, space: MultiDiscrete) -> Choices:
        logits = outputs.reshape(len(outputs), len(space.sizes), -1)
        exists = np.arange(max(space.sizes)) < np.array(space.sizes)[None, :, None]
        return cls(Categorical.masked(logits, jnp.asarray(exists)))

    def sample(self, noise: Array) -> Array:
        return self.each.sample(noise.reshape(self.each.logits.shape))

    def mode(self) -> Array:
        return self.each.mode()

    def log_prob(self, action: Array) -> Array:
        return self.each.log_prob(action).sum(-1)

    def entropy(self) -> Array:
        return self.each.entropy().sum(-1)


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


class Squashed(NamedTuple):
    """tanh of a Gaussian (Haarnoja et al. 2018, appendix C)."""

    inner: Gaussian

    def sample(self, noise: Array) -> Array:
        return jnp.tanh(self.inner.sample(noise))

    def mode(self) -> Array:
        return jnp.tanh(self.inner.mean)

    def log_prob_of_noise(self, noise: Array) -> Array:
        """The log-density of `sample(noise)`. Inverting tanh would lose saturated actions."""
        u = self.inner.sample(noise)
        log_slope = 2 * (math.log(2) - u - jax.nn.softplus(-2 * u))
        return (-0.5 * noise**2 - self.inner.log_std - 0.5 * math.log(2 * math.pi) - log_slope).sum(
            -1
        )


def sampling_noise(key: Array, space: ActionSpace, batch_shape: tuple[int, ...]) -> Array:
    """The noise that `sample` needs for a batch of actions in `space`."""
    draw = jax.random.normal if isinstance(space, Box) else jax.random.gumbel
    return draw(key, (*batch_shape, space.size))
