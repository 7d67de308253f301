"""Running means and variances, for normalising observations and rewards."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.envs.base import Observation

_CLIP = 10.0
_EPSILON = 1e-8


class Moments(NamedTuple):
    """The mean and variance of all samples so far."""

    mean: Array
    variance: Array
    samples: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Moments:
        """Moments of no samples, which leave values as they are."""
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    def including(self, batch: Array) -> Moments:
        """Add samples [B, ...] with the pairwise update of Chan, Golub and LeVeque."""
        samples = self.samples + len(batch)
        new, old = len(batch) / samples, self.samples / samples
        shift = batch.mean(0) - self.mean
        variance = old * self.variance + new * batch.var(0) + old * new * shift**2
        return Moments(self.mean + new * shift, variance, samples)

    def scale(self, x: Array) -> Array:
        """Divide by the standard deviation, and clip outliers."""
        inverse_std = jnp.broadcast_to(jax.lax.rsqrt(self.variance + _EPSILON), x.shape)
        return jnp.clip(x * inverse_std, -_CLIP, _CLIP)

    def standardise(self, x: Array) -> Array:
        """Subtract the mean, then `scale`."""
        return self.scale(x - jnp.broadcast_to(self.mean, x.shape))


def standardised_obs(moments: Moments | None, obs: Observation) -> Observation:
    return obs if moments is None else obs._replace(features=moments.standardise(obs.features))
