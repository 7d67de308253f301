"""MetaGenRL's learned objective (Kirsch et al. 2020, arXiv:1910.04098, section 3)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

_WIDTH = 32
_BOUND = 1000.0
_GLOROT = nn.initializers.glorot_uniform()


class Evidence(NamedTuple):
    """All that an objective knows of B segments of T steps. It holds no observation."""

    taken: Array
    """The stored actions, [T, B, A]."""
    reward: Array
    terminated: Array
    value: Array
    """[T + 1, B]: of each step's observation, and then of the one that the last led to."""
    valid: Array
    """[T, B]: false for padding, which only ever follows the valid steps."""


def masked_mean(x: Array, valid: Array) -> Array:
    return jnp.where(valid, x, 0.0).sum() / valid.sum()


def _standardised(x: Array, valid: Array) -> Array:
    centred = jnp.where(valid, x - masked_mean(x, valid), 0.0)
    return centred * jax.lax.rsqrt(masked_mean(centred**2, valid) + 1e-8)


def _layers(x: Array, count: int, *, normed: bool) -> Array:
    """On [N, features]. Half of the units are rectified, and the others squared."""
    is_rectified = (jnp.arange(_WIDTH) < _WIDTH // 2)[None]
    for _ in range(count):
        x = nn.Dense(_WIDTH, kernel_init=_GLOROT)(x)
        x = jnp.where(is_rectified, nn.relu(x), x**2)
        x = nn.LayerNorm(epsilon=1e-5)(x) if normed else x
    return x


class Objective(nn.Module):
    """The loss [T, B] of a policy's actions [T, B, A], for any A. It is 0 at padding."""

    @nn.compact
    def __call__(self, action: Array, evidence: Evidence) -> Array:
        valid = evidence.valid
        steps, segments, size = action.shape
        pairs = jnp.where(valid[..., None, None], jnp.stack([evidence.taken, action], -1), 0.0)
        of_actions = _layers(pairs.reshape(-1, 2), 3, normed=True).reshape(-1, size, _WIDTH).mean(1)

        value = _standardised(evidence.value, jnp.concatenate([valid[:1], valid]))
        time = jnp.broadcast_to(jnp.arange(steps)[:, None] / steps, valid.shape)
        following = jnp.where(evidence.terminated, 0.0, value[1:])
        facts = jnp.stack([_standardised(evidence.reward, valid), time, following, value[:-1]], -1)
        of_values = nn.Dense(8, kernel_init=_GLOROT)(_layers(facts.reshape(-1, 4), 2, normed=False))

        features = jnp.concatenate([of_actions, of_values], -1)
        y = _layers(self._backwards(features, valid), 2, normed=True)
        y = nn.Dense(1, kernel_init=_GLOROT)(y).reshape(steps, segments)
        return jnp.where(valid, _BOUND * jnp.tanh(y / _BOUND), 0.0)

    def _backwards(self, features: Array, valid: Array) -> Array:
        """An LSTM from each segment's last valid step to its first.

        Flax's cell would draw orthogonal weights, and multiply the inputs step by step.
        """
        given = nn.Dense(4 * _WIDTH, kernel_init=_GLOROT)(features).reshape(*valid.shape, -1)
        recurrent = self.param("recurrent", _GLOROT, (_WIDTH, 4 * _WIDTH))

        def step(
            carry: tuple[Array, Array], now: tuple[Array, Array]
        ) -> tuple[tuple[Array, Array], Array]:
            write, forget, read, new = jnp.split(now[0] + carry[1] @ recurrent, 4, axis=1)
            cell = nn.sigmoid(forget + 1) * carry[0] + nn.sigmoid(write) * jnp.tanh(new)
            cell = jnp.where(now[1][:, None], cell, 0.0)
            hidden = nn.sigmoid(read) * jnp.tanh(cell)
            return (cell, hidden), hidden

        blank = jnp.zeros((valid.shape[1], _WIDTH), features.dtype)
        return jax.lax.scan(step, (blank, blank), (given, valid), reverse=True)[1].reshape(
            -1, _WIDTH
        )


def untrained(key: Array) -> dict:
    action, step = jnp.zeros((1, 1, 1)), jnp.ones((1, 1))
    evidence = Evidence(action, step, step == 0, jnp.ones((2, 1)), step == 1)
    return Objective().init(key, action, evidence)["params"]
