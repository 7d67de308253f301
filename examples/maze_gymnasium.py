"""A Gymnasium environment.

python -m experiment with env=examples/maze_gymnasium.py:Maze env.kwargs.size=6 steps=3e4
"""

import gymnasium
import numpy as np

MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


class Maze(gymnasium.Env):
    """Walk from a random cell to the far corner. Every step costs 0.1, and the goal pays 1."""

    def __init__(self, size: int = 5) -> None:
        self.size = size
        self.observation_space = gymnasium.spaces.MultiDiscrete([size, size])
        self.action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = self.np_random.integers(0, self.size - 1, 2), 0
        return self.cell, self._info()

    def step(self, action):
        self.cell, self.steps = self.cell + MOVES[action], self.steps + 1
        arrived = bool((self.cell == self.size - 1).all())
        return self.cell, 1.0 if arrived else -0.1, arrived, self.steps >= 50, self._info()

    def render(self):
        image = np.full((self.size, self.size, 3), 240, np.uint8)
        image[-1, -1], image[tuple(self.cell)] = (0, 160, 0), (200, 0, 0)
        return image

    def _info(self):
        targets = self.cell + MOVES
        return {
            "action_mask": ((targets >= 0) & (targets < self.size)).all(1),
            "metrics": {"distance": (self.size - 1 - self.cell).sum()},
        }
