"""A sum tree for prioritised replay (Schaul et al. 2016). Its cost grows with log(size) alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_FANOUT = 32


class Priorities(NamedTuple):
    levels: tuple[Array, ...]
    """From the leaves up, each [nodes, fanout]. The last has one node."""
    highest: Array

    @classmethod
    def empty(cls, size: int) -> Priorities:
        levels: list[Array] = []
        while not levels or size > 1:
            size = -(-size // _FANOUT)
            levels.append(jnp.zeros((size, _FANOUT)))
        return cls(tuple(levels), jnp.ones(()))

    def set(self, places: Array, priorities: Array) -> Priorities:
        """Sums are made anew from their parts, so that rounding errors do not build up."""
        levels, values = [], jnp.broadcast_to(priorities, places.shape)
        for level in self.levels:
            places, slots = jnp.divmod(places, _FANOUT)
            levels.append(level.at[places, slots].set(values))
            values = levels[-1][places].sum(1)
        return Priorities(tuple(levels), jnp.maximum(self.highest, jnp.max(priorities)))

    def sample(self, key: Array, count: int) -> tuple[Array, Array]:
        """Places drawn in proportion to their priorities, and those priorities."""
        places = jnp.zeros(count, int)
        draws = jax.random.uniform(key, (len(self.levels), count, 1))
        for level, draw in zip(reversed(self.levels), draws, strict=True):
            parts = level[places]
            sums = jnp.cumsum(parts, axis=1)
            reached = (sums >= draw * jnp.where(parts > 0, sums, 0.0).max(1, keepdims=True)) & (
                parts > 0
            )
            slots = reached.argmax(1)
            places = places * _FANOUT + slots
        return places, parts[jnp.arange(count), slots]
