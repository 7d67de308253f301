"""An agent: Q-learning with one linear layer.

python -m experiment with algo=examples/linear_agent.py:Linear env=examples/maze_native.py:Maze
"""

from dataclasses import dataclass
from typing import Annotated

import jax
import jax.numpy as jnp

from experiment.rl.agents.base import AgentConfig
from experiment.rl.envs.base import best_legal
from experiment.rl.parts.exploration import Exploration, chosen, epsilon_greedy
from experiment.rl.settings import Hyper, Range


class Linear(AgentConfig):
    """Each field is a config key under `algo`, and a `Hyper` can follow a schedule."""

    lr: Annotated[Hyper, Range(zero=False)] = 0.3
    """The step size"""
    epsilon: Annotated[Hyper, Range(at_most=1)] = 0.2
    """The chance of a random action"""

    def build(self, net, spaces):
        return LinearAgent(self.discrete(spaces.actions).size)


@dataclass(frozen=True)
class LinearAgent:
    """Its whole state is one matrix."""

    actions: int
    rollout_steps: int = 4

    def init(self, key, obs):
        return jnp.zeros((obs.features[0].size, self.actions))

    def noise(self, tick, batch_shape):
        return Exploration.drawn(tick.key, tick.hyper["epsilon"], batch_shape, self.actions)

    def act(self, matrix, obs, noise):
        return epsilon_greedy(values(matrix, obs), obs.legal, noise)

    def update(self, matrix, rollout, tick):
        obs, action, outcome = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), rollout)
        following = values(matrix, outcome.obs)
        best = chosen(following, best_legal(following, outcome.obs.legal))
        target = outcome.reward + tick.hyper["gamma"] * jnp.where(outcome.terminated, 0.0, best)

        def loss(matrix):
            return ((chosen(values(matrix, obs), action) - target) ** 2).mean() / 2

        error, gradient = jax.value_and_grad(loss)(matrix)
        return matrix - tick.hyper["lr"] * gradient, {"loss/value": error}

    def weights(self, matrix):
        return {"matrix": matrix}

    def with_weights(self, matrix, weights):
        return weights["matrix"]


def values(matrix, obs):
    return obs.features.reshape(len(obs.features), -1) @ matrix
