"""Two small continuous tasks, for meta-learning on one and testing on the other."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.envs.base import Box, Observation, Outcome

_STEPS = 50


class Mass(NamedTuple):
    position: Array
    velocity: Array
    steps: Array


@dataclass(frozen=True)
class PointMass:
    """Bring a point in three dimensions to the origin. The reward is minus its distance."""

    action_space = Box(-1.0, 1.0, (3,))

    def reset(self, key: Array) -> tuple[Mass, Observation]:
        position = jax.random.uniform(key, (3,), minval=-1.5, maxval=1.5)
        state = Mass(position, jnp.zeros(3), jnp.int32(0))
        return state, self._seen(state)

    def step(self, key: Array, state: Mass, action: Array) -> tuple[Mass, Outcome]:
        velocity = 0.8 * state.velocity + 0.2 * action
        state = Mass(jnp.clip(state.position + 0.2 * velocity, -2, 2), velocity, state.steps + 1)
        return state, _outcome(self._seen(state), state.position, state.steps)

    def _seen(self, state: Mass) -> Observation:
        return Observation(jnp.concatenate(state[:2]))


class Pose(NamedTuple):
    angles: Array
    goal: Array
    steps: Array


@dataclass(frozen=True)
class Arm:
    """Bring the tip of a two-link arm to a goal. The reward is minus their distance."""

    action_space = Box(-1.0, 1.0, (2,))

    def reset(self, key: Array) -> tuple[Pose, Observation]:
        angles, at_goal = jax.random.uniform(key, (2, 2), minval=-jnp.pi, maxval=jnp.pi)
        state = Pose(angles, _tip(at_goal), jnp.int32(0))
        return state, self._seen(state)

    def step(self, key: Array, state: Pose, action: Array) -> tuple[Pose, Outcome]:
        state = Pose(state.angles + 0.2 * action, state.goal, state.steps + 1)
        return state, _outcome(self._seen(state), _tip(state.angles) - state.goal, state.steps)

    def _seen(self, state: Pose) -> Observation:
        angles, goal, _ = state
        return Observation(
            jnp.concatenate([jnp.cos(angles), jnp.sin(angles), goal, _tip(angles) - goal])
        )


def _tip(angles: Array) -> Array:
    """Both links are 0.5 long, and the second angle is from the first link."""
    headings = jnp.cumsum(angles)
    return 0.5 * jnp.stack([jnp.cos(headings).sum(), jnp.sin(headings).sum()])


def _outcome(obs: Observation, miss: Array, steps: Array) -> Outcome:
    return Outcome(obs, -jnp.linalg.norm(miss), jnp.array(False), steps >= _STEPS)
