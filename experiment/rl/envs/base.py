"""What an environment is.

An `Environment` is one episode of one pure JAX simulator, and is what users write. Learners see
only a `Vector`: many copies that restart by themselves.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from experiment.rl.learner import Host, PyTree


class Observation(NamedTuple):
    """What an agent sees."""

    features: Array
    legal: Array | None = None
    """For discrete actions: which of them may be taken. None means all."""


@dataclass(frozen=True)
class Discrete:
    """Actions are the integers below `size`."""

    size: int

    def from_agent(self, action: Array) -> Array:
        """The environment's action for one action of an agent."""
        return action

    def random(self, key: Array, obs: Observation) -> Array:
        """A uniformly drawn legal action for each of a batch of observations."""
        return best_legal(jax.random.uniform(key, (len(obs.features), self.size)), obs.legal)


@dataclass(frozen=True)
class MultiDiscrete:
    """An action is several independent choices, each below its entry in `sizes`."""

    sizes: tuple[int, ...]

    @property
    def size(self) -> int:
        """The outputs that a policy needs, with every choice padded to the widest."""
        return len(self.sizes) * max(self.sizes)

    def from_agent(self, action: Array) -> Array:
        return action

    def random(self, key: Array, obs: Observation) -> Array:
        shape = (len(obs.features), len(self.sizes))
        return jax.random.randint(key, shape, 0, np.array([self.sizes]))


@dataclass(frozen=True, eq=False)
class Box:
    """Actions are real arrays of `shape` between `low` and `high`."""

    low: ArrayLike
    high: ArrayLike
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bounded(self) -> Any:
        """For each number of an action, whether both its bounds are finite."""
        largest = np.maximum(np.abs(self.low), np.abs(self.high))
        return np.broadcast_to(largest < np.finfo(np.float32).max, self.shape)

    def from_agent(self, action: Array) -> Array:
        """Stretch [-1, 1] over the bounds, where both are finite, and clip to them."""
        low, high = (
            np.broadcast_to(np.asarray(x, float), self.shape) for x in (self.low, self.high)
        )
        start, end = np.where(self.bounded, low, -1.0), np.where(self.bounded, high, 1.0)
        stretched = (start + end) / 2 + action.reshape(self.shape) * ((end - start) / 2)
        return jnp.clip(stretched, low, high)

    def random(self, key: Array, obs: Observation) -> Array:
        return jax.random.uniform(key, (len(obs.features), self.size), minval=-1.0, maxval=1.0)


type ActionSpace = Discrete | MultiDiscrete | Box


def best_legal(scores: Array, legal: Array | None) -> Array:
    """The legal action with the highest of `scores` [..., A]."""
    return jnp.argmax(scores if legal is None else jnp.where(legal, scores, -jnp.inf), axis=-1)


@dataclass(frozen=True, eq=False)
class ObservationSpace:
    """What is known of the features. Only a table needs it."""

    low: ArrayLike = -np.inf
    high: ArrayLike = np.inf
    one_hot_sizes: tuple[int, ...] = ()
    """Set if the features are nothing but one-hot vectors, of these sizes."""


class Spaces(NamedTuple):
    actions: ActionSpace
    observations: ObservationSpace


class Outcome(NamedTuple):
    """What one action led to."""

    obs: Observation
    """The true next observation, even if it is the episode's last."""
    reward: Array
    terminated: Array
    """The episode ended, and nothing more can be earned."""
    truncated: Array
    """The episode was cut off, as by a time limit."""
    metrics: dict[str, Array] | None = None
    """The environment's own numbers, whose means are logged. NaN means none on this step."""

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


@runtime_checkable
class Environment(Protocol):
    """One unbatched episode, as pure functions.

    It may also have an `observation_space`, and `render(state)`, which gives an RGB image.
    """

    @property
    def action_space(self) -> ActionSpace: ...

    def reset(self, key: Array) -> tuple[PyTree, Observation]:
        """The first state and observation."""

    def step(self, key: Array, state: PyTree, action: Array) -> tuple[PyTree, Outcome]:
        """Take one action. Never resets."""


class Vector(Protocol):
    """N copies of an environment. Every array has a leading axis of N."""

    @property
    def spaces(self) -> Spaces: ...

    @property
    def hosts(self) -> Sequence[Host]:
        """Empty for an environment that is all JAX."""

    def start(self, key: Array, num_envs: int) -> tuple[PyTree, Observation]:
        """Begin an episode in every copy."""

    def draw(self, key: Array, steps: int, num_envs: int) -> PyTree:
        """The randomness of several steps, [steps, N, ...], which is cheaper drawn at once."""

    def step(
        self, state: PyTree, action: Array, drawn: PyTree
    ) -> tuple[PyTree, Outcome, Observation]:
        """Take an action in every copy.

        The last value is the observation to act on next: a new episode's, where one ended.
        """

    def for_evaluation(self, max_steps: int) -> Vector:
        """The same for a use in which only each copy's first episode matters."""

    def observation_of(self, raw: Any) -> Observation:
        """What an agent sees of one observation of the simulator's own."""

    def action_of(self, action: Array) -> Any:
        """The simulator's own form of one action of an agent."""
