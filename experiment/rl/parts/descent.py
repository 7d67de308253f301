"""Weights that Adam trains."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from experiment.rl.learner import PyTree

_ADAM = optax.scale_by_adam(eps=1e-5)


class Trained(NamedTuple):
    """Adam sees one long vector, which takes a few kernels instead of a few for every array."""

    params: PyTree
    optimiser: optax.OptState

    @classmethod
    def of(cls, params: PyTree) -> Trained:
        return cls(params, _ADAM.init(ravel_pytree(params)[0]))

    def descended(
        self, loss: Callable[[PyTree], tuple[Array, Any]], lr: Array, max_norm: Array | None = None
    ) -> tuple[Trained, Any, Array]:
        """One step down `loss`. Also returns its second value, and the gradient's norm."""
        grads, extra = jax.grad(loss, has_aux=True)(self.params)
        flat, norm = clipped(grads, max_norm)
        return self.stepped(flat, lr), extra, norm

    def stepped(self, flat_grads: Array, lr: Array) -> Trained:
        direction, optimiser = _ADAM.update(flat_grads, self.optimiser)
        unflatten = ravel_pytree(self.params)[1]
        return Trained(optax.apply_updates(self.params, unflatten(-lr * direction)), optimiser)


def clipped(grads: PyTree, max_norm: Array | None) -> tuple[Array, Array]:
    """The gradients as one vector of at most this norm, and the norm that they had."""
    flat = ravel_pytree(grads)[0]
    norm = jnp.linalg.norm(flat)
    return flat if max_norm is None else flat * jnp.minimum(1.0, max_norm / (norm + 1e-6)), norm
