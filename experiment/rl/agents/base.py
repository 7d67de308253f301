"""What an agent is."""

from typing import Annotated, Protocol

from jax import Array
from pydantic import Field

from experiment.rl.envs.base import ActionSpace, Observation
from experiment.rl.learner import Metrics, PyTree, Tick
from experiment.rl.parts.networks import NetConfig
from experiment.rl.parts.rollout import Rollout
from experiment.rl.settings import Flag, Hyper, Range, Settings, Whole


class Agent(Protocol):
    """Acts on a batch of observations, and learns from rollouts of its own actions."""

    @property
    def rollout_steps(self) -> int:
        """Steps that each environment takes between updates."""

    def init(self, key: Array, obs: Observation) -> PyTree:
        """The agent's first state, given an example batch of observations."""

    def noise(self, key: Array, batch_shape: tuple[int, ...]) -> Array:
        """The randomness that `act` needs for each of a batch of actions."""

    def act(self, state: PyTree, obs: Observation, noise: Array | None) -> Array:
        """An exploring action for each observation, or the greedy one without noise."""

    def update(self, state: PyTree, rollout: Rollout, tick: Tick) -> tuple[PyTree, Metrics]:
        """Learn from a rollout that `state` collected."""

    def weights(self, state: PyTree) -> dict[str, PyTree]:
        """The learned parameters of each network, without the optimiser."""

    def with_weights(self, state: PyTree, weights: dict[str, PyTree]) -> PyTree:
        """A fresh state with these weights in the place of its own."""


class AgentConfig(Settings):
    """The settings that every agent has."""

    name: str
    """The algorithm"""
    lr: Annotated[Hyper, Range(zero=False)] = 3e-4
    """Adam's learning rate"""
    gamma: Annotated[Hyper, Range(at_most=1)] = 0.99
    """The discount per step"""
    num_envs: Whole = Field(4, ge=1, le=2**24)
    """Environments that each seed steps together"""
    normalise_observations: Flag = False
    """Standardise observations with their running mean and variance"""
    normalise_rewards: Flag = False
    """Divide rewards by the running standard deviation of the discounted return"""

    def build(self, net: NetConfig, space: ActionSpace) -> Agent:
        """The agent that these settings describe."""
        raise NotImplementedError
