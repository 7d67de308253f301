"""A runner must cross a line, and a blocker must stop it. Both move at once.

It is a point-mass relative of YouShallNotPassHumans (Bansal et al. 2018).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from experiment.errors import InputError
from experiment.rl.envs.base import Box, Observation
from experiment.rl.games.base import Game, Result, Script

# Top speed, and the share of the wanted change of velocity that one step achieves.
_BUILDS = {"balanced": (1.0, 0.3), "fast": (1.15, 0.18), "agile": (0.88, 0.5)}
_SIDE = 0.7
_PIXELS = 200
_COLOURS = ((31, 119, 180), (214, 39, 40))


class Field(NamedTuple):
    """Arrays of shape [2, 2] are by seat, and then along and across the field."""

    position: Array
    velocity: Array
    build: Array
    steps: Array


@dataclass(frozen=True, eq=False)
class Blocker(Game):
    """The field is 2 long and 1.4 wide. An action is the velocity that a player wants."""

    runner_speed: float = 0.06
    blocker_speed: float = 0.038
    reach: float = 0.13
    """The blocker wins by coming this near, or when the time is up."""
    max_steps: int = 80
    progress_credit: float = 0.8
    """A runner who is stopped gets -1, and back this times the share of the field behind it."""

    action_space = Box(-1.0, 1.0, (2,))
    seats = ("runner", "blocker")
    symmetric = False
    choices = tuple(_BUILDS)
    normal = "scripted"

    def __post_init__(self) -> None:
        if min(self.runner_speed, self.blocker_speed, self.reach, self.max_steps) <= 0:
            raise InputError("blocker's speeds, reach and max_steps must be above 0.")
        if not 0 <= self.progress_credit < 1:
            raise InputError("env.kwargs.progress_credit must be at least 0, and below 1.")

    def reset(self, key: Array, chosen: Array) -> Field:
        across = jax.random.uniform(key, (2,), minval=-0.5, maxval=0.5)
        position = jnp.stack([jnp.array([-1.0, 0.5]), across], 1)
        build = jnp.array(list(_BUILDS.values()))[chosen]
        return Field(position, jnp.zeros((2, 2)), build, jnp.int32(0))

    def to_move(self, state: Field) -> Array:
        return jnp.ones(2, bool)

    def observe(self, state: Field, seat: Array) -> Observation:
        position, velocity = state.position, state.velocity / self.runner_speed
        parts = [
            position,
            velocity,
            2 * (position[1] - position[0]),
            state.steps / self.max_steps,
            seat,
        ]
        return Observation(jnp.concatenate([jnp.ravel(each) for each in parts]))

    def step(self, key: Array, state: Field, actions: Array) -> tuple[Field, Result]:
        top = jnp.array([self.runner_speed, self.blocker_speed]) * state.build[:, 0]
        wanted = actions * (top / jnp.maximum(jnp.linalg.norm(actions, axis=1), 1.0))[:, None]
        velocity = state.velocity + state.build[:, 1:] * (wanted - state.velocity)
        limits = jnp.array([[1.0, _SIDE]])
        position = jnp.clip(state.position + velocity, -limits, limits)
        after = Field(position, position - state.position, state.build, state.steps + 1)
        caught = jnp.linalg.norm(position[0] - position[1]) < self.reach
        through = ~caught & (position[0, 0] >= 1.0)
        stopped = ~through & (caught | (after.steps >= self.max_steps))
        credit = self.progress_credit * (position[0, 0] + 1) / 2
        return after, Result(through + stopped * (credit - 1), through | stopped)

    def scripts(self) -> Mapping[str, Script]:
        return {"scripted": _scripted}

    def render(self, state: Field) -> NDArray[Any]:
        along, across = np.meshgrid(
            np.linspace(-1.1, 1.1, int(2.2 * _PIXELS)), np.linspace(0.8, -0.8, int(1.6 * _PIXELS))
        )
        image = np.full((*along.shape, 3), 200, np.uint8)
        image[(np.abs(along) <= 1) & (np.abs(across) <= _SIDE)] = 250
        image[(np.abs(along - 1) < 0.01) & (np.abs(across) <= _SIDE)] = (44, 160, 44)
        for (x, y), colour in zip(np.asarray(state.position), _COLOURS, strict=True):
            image[np.hypot(along - x, across - y) < self.reach / 2] = colour
        return image


def _scripted(key: Array, state: Field, seat: Array) -> Array:
    """The runner swerves to the open side. The blocker stays in line with it."""
    runner, blocker = state.position
    gap = blocker - runner
    distance = jnp.linalg.norm(gap)
    side = jnp.sign(-gap[1] - 0.3 * runner[1])
    swerve = jnp.where(gap[0] > -0.1, 1.6 * side * jnp.clip(1.2 - distance, 0, 1), 0.0)
    chase = jnp.array([-0.2 * gap[0], 2 * state.velocity[0, 1] - gap[1]]) * 5
    wanted = jnp.where(seat == 0, jnp.array([1.0, swerve]), chase)
    return wanted / jnp.maximum(jnp.linalg.norm(wanted), 1.0) + 0.2 * jax.random.normal(key, (2,))
