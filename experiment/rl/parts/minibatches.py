"""Shuffling a batch into minibatches."""

import jax
import jax.numpy as jnp
from jax import Array

_MIN_RANDOM_BITS = 12


def minibatch_indices(key: Array, batch_size: int, epochs: int, minibatches: int) -> Array:
    """Rows of a batch for each update, [epochs × minibatches, batch_size / minibatches].

    Every epoch uses every row once.
    """
    index_bits = (batch_size - 1).bit_length()
    rows = jnp.broadcast_to(jnp.arange(batch_size, dtype=jnp.uint32), (epochs, batch_size))
    if 32 - index_bits < _MIN_RANDOM_BITS:
        order = jax.random.permutation(key, rows, axis=1, independent=True)
    else:
        # Sorting one array, with the row in the low bits of a random number, is several times
        # faster on a CPU than the keyed sorts of jax.random.permutation.
        noise = jax.random.bits(key, rows.shape, jnp.uint32) << index_bits
        order = jnp.sort(noise | rows, axis=1, stable=False) & (2**index_bits - 1)
    return order.astype(jnp.int32).reshape(epochs * minibatches, -1)
