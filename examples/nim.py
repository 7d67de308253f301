"""A two-player game of your own, which is learned by self-play.

python -m experiment with env=examples/nim.py:Nim
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from experiment.rl.envs.base import Discrete, Observation
from experiment.rl.games.base import Game, Result


class Pile(NamedTuple):
    stones: jax.Array
    mover: jax.Array


class Nim(Game):
    """Take one or two stones; whoever takes the last wins. Leaving a multiple of three is best."""

    action_space = Discrete(2)
    normal = "one"

    def reset(self, key, chosen):
        return Pile(jax.random.randint(key, (), 3, 8), jnp.int32(0))

    def to_move(self, state):
        return jnp.arange(2) == state.mover

    def observe(self, state, seat):
        return Observation(jax.nn.one_hot(state.stones, 8), legal=jnp.arange(2) < state.stones)

    def step(self, key, state, actions):
        stones = state.stones - 1 - actions[state.mover]
        reward_of_first_seat = (stones <= 0) * (1.0 - 2 * state.mover)
        return Pile(stones, 1 - state.mover), Result(reward_of_first_seat, ended=stones <= 0)

    def scripts(self):
        return {
            "one": lambda key, state, seat: jnp.int32(0),
            "best": lambda key, state, seat: (state.stones % 3 == 2).astype(jnp.int32),
        }
