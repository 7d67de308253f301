"""The one interface between the training loop and everything that learns."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

type PyTree = Any


class Mean(NamedTuple):
    """A metric that some iterations lack: total / samples when samples > 0."""

    total: Array
    samples: Array

    @classmethod
    def of(cls, value: Array | Mean) -> Mean:
        """A plain metric counts once."""
        return value if isinstance(value, Mean) else cls(value, jnp.ones_like(value))


type Metrics = dict[str, Array | Mean]


class Tick(NamedTuple):
    """What the loop gives one iteration. It depends only on the seed and the iteration."""

    iteration: Array
    key: Array
    hyper: dict[str, Array]
    """The current value of every hyperparameter that can follow a schedule."""


class Host(Protocol):
    """Runs simulators that are not JAX. What it holds is only a cache of a training state."""

    def forget(self) -> None:
        """Drop the episodes in progress."""

    def close(self) -> None:
        """End any processes."""


class Learner[State](Protocol):
    """One seed and one iteration, as pure functions of a pytree.

    One that is spread over devices also has `placement(state)`, which gives each array's sharding.
    """

    @property
    def env_steps_per_iteration(self) -> int:
        """The environment steps that one call of `step` takes."""

    @property
    def hosts(self) -> Sequence[Host]:
        """What its compiled code calls back to."""

    def init(self, key: Array) -> State:
        """The state before the first iteration."""

    def step(self, state: State, tick: Tick) -> tuple[State, Metrics]:
        """Collect experience and learn from it."""

    def evaluate(self, state: State, key: Array, at_random: Array) -> Metrics:
        """Measure the greedy policy, or else random actions. The metrics include `eval/return`."""

    def export(self, state: State) -> dict[str, PyTree]:
        """The parts of the state that are worth keeping as artifacts, by name."""

    def adopt(self, state: State, exports: dict[str, PyTree]) -> State:
        """The opposite of `export`: a fresh state with these parts in the place of its own."""
