"""Tiny games."""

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
        return Observation(jax.nn.one_hot(state.stones, 8), jnp.arange(2) < state.stones)

    def step(self, key, state, actions):
        stones = state.stones - 1 - actions[state.mover]
        result = Result((stones <= 0) * (1.0 - 2 * state.mover), stones <= 0)
        return Pile(stones, 1 - state.mover), result

    def scripts(self):
        return {
            "one": lambda key, state, seat: jnp.int32(0),
            "best": lambda key, state, seat: (state.stones % 3 == 2).astype(jnp.int32),
        }


class Hands(Game):
    """Rock, paper, scissors, decided by the choices before the game. Scissors cut paper twice."""

    action_space = Discrete(1)
    choices = ("rock", "paper", "scissors")
    has_stakes = True

    def reset(self, key, chosen):
        return chosen

    def to_move(self, state):
        return jnp.ones(2, bool)

    def observe(self, state, seat):
        return Observation(state[seat])

    def step(self, key, state, actions):
        payoffs = jnp.array([[0.0, -1, 1], [1, 0, -2], [-1, 2, 0]])
        return state, Result(payoffs[state[0], state[1]], jnp.array(True))
