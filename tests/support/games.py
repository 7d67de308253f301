"""A tiny game."""

import jax.numpy as jnp

from experiment.rl.envs.base import Discrete, Observation
from experiment.rl.games.base import Game, Result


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
