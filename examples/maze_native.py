"""The same maze in JAX, which is compiled together with the agent and so is much faster.

python -m experiment with env=examples/maze_native.py:Maze steps=3e4
"""

import jax
import jax.numpy as jnp
import numpy as np

from experiment.rl.envs.base import Discrete, Observation, Outcome

MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


class Maze:
    action_space = Discrete(4)

    def __init__(self, size: int = 5) -> None:
        self.size = size

    def reset(self, key):
        cell = jax.random.randint(key, (2,), 0, self.size - 1)
        return (cell, 0), self._observation(cell)

    def step(self, key, state, action):
        cell, steps = state[0] + jnp.asarray(MOVES)[action], state[1] + 1
        arrived = (cell == self.size - 1).all()
        return (cell, steps), Outcome(
            self._observation(cell),
            reward=jnp.where(arrived, 1.0, -0.1),
            terminated=arrived,
            truncated=steps >= 50,
            metrics={"distance": (self.size - 1 - cell).sum()},
        )

    def render(self, state):
        image = np.full((self.size, self.size, 3), 240, np.uint8)
        image[-1, -1], image[tuple(np.asarray(state[0]))] = (0, 160, 0), (200, 0, 0)
        return image

    def _observation(self, cell):
        targets = cell + MOVES
        legal = ((targets >= 0) & (targets < self.size)).all(1)
        return Observation(jax.nn.one_hot(cell, self.size).ravel(), legal)
