"""What an agent is."""

from typing import Annotated, ClassVar, Protocol, runtime_checkable

from jax import Array
from pydantic import Field

from experiment.errors import InputError
from experiment.rl.envs.base import ActionSpace, Box, Discrete, Observation, Spaces
from experiment.rl.learner import Metrics, PyTree, Tick
from experiment.rl.parts.networks import NetConfig
from experiment.rl.parts.rollout import Rollout
from experiment.rl.settings import Flag, Hyper, Range, Settings, Whole


@runtime_checkable
class Agent(Protocol):
    """Acts on a batch of observations, and learns from rollouts of its own actions.

    A tick's `iteration` counts rollouts here.
    """

    @property
    def rollout_steps(self) -> int:
        """Steps that each environment takes between updates."""

    def init(self, key: Array, obs: Observation) -> PyTree:
        """The agent's first state, given an example batch of observations."""

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> PyTree:
        """The randomness that `act` needs, as arrays whose shapes begin with `batch_shape`."""

    def act(self, state: PyTree, obs: Observation, noise: PyTree | None) -> Array:
        """An exploring action for each observation, or the greedy one without noise."""

    def update(self, state: PyTree, rollout: Rollout, tick: Tick) -> tuple[PyTree, Metrics]:
        """Learn from a rollout that `state` collected."""

    def weights(self, state: PyTree) -> dict[str, PyTree]:
        """The learned parameters of each network, without the optimiser."""

    def with_weights(self, state: PyTree, weights: dict[str, PyTree]) -> PyTree:
        """A fresh state with these weights in the place of its own."""


class AgentConfig(Settings):
    """The settings that every agent has."""

    joint_actions: ClassVar[bool] = False
    """Whether several discrete choices must be offered as one choice among their combinations."""
    least_iteration_steps: ClassVar[int] = 200
    """Short rollouts are logged together, as one iteration of about this many steps."""

    name: str
    """The algorithm"""
    lr: Annotated[Hyper, Range(zero=False)] = 3e-4
    """The learning rate"""
    gamma: Annotated[Hyper, Range(at_most=1)] = 0.99
    """The discount per step"""
    num_envs: Whole = Field(4, ge=1, le=2**24)
    """Environments that each seed steps together"""
    normalise_observations: Flag = False
    """Standardise observations with their running mean and variance"""
    normalise_rewards: Flag = False
    """Divide rewards by the running standard deviation of the discounted return"""

    def build(self, net: NetConfig, spaces: Spaces) -> Agent:
        """The agent that these settings describe."""
        raise NotImplementedError

    def discrete(self, space: ActionSpace) -> Discrete:
        """`space`, or an error that names an algorithm that can handle it."""
        if isinstance(space, Discrete):
            return space
        raise self._unsupported("one discrete choice of at most 10,000", space)

    def bounded(self, space: ActionSpace) -> Box:
        if isinstance(space, Box) and space.bounded.all():
            return space
        raise self._unsupported("continuous and bounded", space)

    def _unsupported(self, wanted: str, space: ActionSpace) -> InputError:
        if isinstance(space, Box):
            bounded = space.bounded.all()
            found, other = ("continuous", "sac") if bounded else ("continuous and unbounded", "ppo")
        else:
            found, other = (
                ("discrete", "dqn") if isinstance(space, Discrete) else ("several choices", "ppo")
            )
        return InputError(
            f"{self.name} needs actions that are {wanted}, but these are {found}. Try algo={other}."
        )
