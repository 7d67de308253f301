"""What a two-player, zero-sum game is."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
from jax import Array

from experiment.rl.envs.base import ActionSpace, Observation
from experiment.rl.learner import Host, Metrics, PyTree

type Script = Callable[[Array, PyTree, Array], Array]
"""From a key, a state and a seat to an action."""


class Result(NamedTuple):
    reward: Array
    """What the first seat gains, and the second loses. A game is won by a sum above 0."""
    ended: Array
    shaping: Array | float = 0.0
    """A further reward of the same kind, which only learning sees. It decides no game."""


class Game:
    """One unbatched game, as pure functions. Seats are 0 and 1, and have the same spaces."""

    action_space: ActionSpace
    seats: tuple[str, str] = ("first", "second")
    symmetric: bool = True
    """Whether the seats have the same task, so that a policy should learn both."""
    has_stakes: bool = False
    """Whether it matters by how much a game is won, as in poker."""
    choices: tuple[str, ...] = ()
    """What each player can choose before a game, such as a team."""
    default_choice: int = 0
    games_at_once: int = 1_000
    """In a match."""
    replay_suffixes: tuple[str, ...] = ()
    """What `write_replay(states, names, path)` can write. Else `render(state)` may give images."""
    normal: str = "random"
    """The scripted player that policies are measured against."""
    hosts: Sequence[Host] = ()
    """Empty for a game that is all JAX."""

    def use_cores(self, cores: int) -> None:
        """A simulator that is not JAX may take so many."""

    def reset(self, key: Array, chosen: Array) -> PyTree:
        """The first state. `chosen` [2] is each seat's index in `choices`."""
        raise NotImplementedError

    def to_move(self, state: PyTree) -> Array:
        """[2]: whether each seat has to act. In a simultaneous game, both."""
        raise NotImplementedError

    def observe(self, state: PyTree, seat: Array) -> Observation:
        """What a seat that has to act sees."""
        raise NotImplementedError

    def step(self, key: Array, state: PyTree, actions: Array) -> tuple[PyTree, Result]:
        """`actions` [2, ...] is by seat. That of a seat that need not act means nothing."""
        raise NotImplementedError

    def reset_all(self, keys: Array, chosen: Array, wanted: Array) -> PyTree:
        """A batch of first states. Only the `wanted` ones are used, so others may be anything."""
        return jax.vmap(self.reset, (0, None))(keys, chosen)

    def step_all(
        self, keys: Array, states: PyTree, actions: Array, wanted: Array
    ) -> tuple[PyTree, Result]:
        """Likewise, a step in a batch of games."""
        return jax.vmap(self.step)(keys, states, actions)

    def scripts(self) -> Mapping[str, Script]:
        """The scripted players besides `random`. Continuous actions lie in [-1, 1]."""
        return {}

    def measures(self, probabilities: Callable[[Observation], Array]) -> Metrics:
        """What is logged of a policy for both seats, given its chances [B, A] of each action."""
        return {}
