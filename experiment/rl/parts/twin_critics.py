"""Two critics and their targets, whose minimum checks overestimation (Fujimoto et al. 2018)."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from experiment.rl.learner import Metrics, PyTree
from experiment.rl.parts.descent import Trained


class Twins(NamedTuple):
    trained: Trained
    target: PyTree

    @classmethod
    def of(cls, params: PyTree) -> Twins:
        """`params` has the entries `first` and `second`."""
        return cls(Trained.of(params), params)

    def regressed(
        self, value: Callable[[PyTree], Array], target: Array, importance: Array, lr: Array
    ) -> tuple[Twins, Array, Metrics]:
        """Move both critics' `value` [B] towards `target`. Also returns the mean size of errors."""

        def loss(params: PyTree) -> tuple[Array, tuple[Array, Array]]:
            values = jnp.stack([value(each) for each in params.values()])
            total = (importance[None] * optax.l2_loss(values - target[None])).mean()
            return total, (total, values)

        trained, (total, values), _ = self.trained.descended(loss, lr)
        errors = jnp.abs(values - target[None]).mean(0)
        return (
            Twins(trained, self.target),
            errors,
            {"loss/value": total, "train/value": values.mean()},
        )

    def followed(self, tau: Array) -> Twins:
        return self._replace(target=optax.incremental_update(self.trained.params, self.target, tau))


def lower(value: Callable[[PyTree], Array], params: PyTree) -> Array:
    return jnp.minimum(value(params["first"]), value(params["second"]))
