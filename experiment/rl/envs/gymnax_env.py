"""The adapter for gymnax environments."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from experiment.errors import InputError
from experiment.rl.envs.base import (
    ActionSpace,
    Box,
    Discrete,
    Observation,
    ObservationSpace,
    Outcome,
)
from experiment.rl.envs.deferred import import_without_plotting
from experiment.rl.learner import PyTree

gymnax = import_without_plotting("gymnax")
spaces = gymnax.environments.spaces

NEEDS_DOWNLOAD = frozenset({"MNISTBandit-bsuite"})


def gymnax_ids() -> list[str]:
    """The registered environments that need no download."""
    return [name for name in gymnax.registered_envs if name not in NEEDS_DOWNLOAD]


def gymnax_class(env_id: str) -> type:
    """The class of a registered environment. gymnax keeps its registry private."""
    return type(gymnax.make(env_id)[0])


def is_gymnax(env: object) -> bool:
    """Whether `env` follows gymnax's interface."""
    return isinstance(env, gymnax.environments.environment.Environment)


@dataclass(frozen=True, eq=False)
class Gymnax:
    """A gymnax environment and its parameters, as an `Environment`."""

    env: Any
    params: Any

    @cached_property
    def action_space(self) -> ActionSpace:
        with jax.ensure_compile_time_eval():
            space = self.env.action_space(self.params)
        if isinstance(space, spaces.Discrete):
            return Discrete(int(space.n))
        if isinstance(space, spaces.Box):
            return Box(space.low, space.high, tuple(space.shape))
        raise InputError(f"Actions must be Discrete or Box, but this environment has {space}.")

    @cached_property
    def observation_space(self) -> ObservationSpace:
        with jax.ensure_compile_time_eval():
            space = self.env.observation_space(self.params)
        if isinstance(space, spaces.Discrete):
            return ObservationSpace(0, 1, (int(space.n),))
        return (
            ObservationSpace(space.low, space.high)
            if isinstance(space, spaces.Box)
            else ObservationSpace()
        )

    def reset(self, key: Array) -> tuple[PyTree, Observation]:
        obs, state = self.env.reset_env(key, self.params)
        return state, self.observation_of(obs)

    def step(self, key: Array, state: PyTree, action: Array) -> tuple[PyTree, Outcome]:
        # gymnax's own `step` would also draw a reset, on every step.
        obs, state, reward, terminated, info = self.env.step_env(key, state, action, self.params)
        truncated = self.env.is_truncated(state, self.params)
        return state, Outcome(
            self.observation_of(obs), reward, terminated, truncated, info.get("metrics")
        )

    def observation_of(self, obs: PyTree) -> Observation:
        return Observation(_features(obs, self.env.observation_space(self.params)))


def _features(obs: PyTree, space: Any) -> Array:
    """One-hot encode a discrete observation, and join the parts of a composite one."""
    if isinstance(space, spaces.Discrete):
        return jax.nn.one_hot(obs, space.n)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(obs, Mapping) else enumerate(space.spaces)
        return jnp.concatenate([jnp.ravel(_features(obs[name], part)) for name, part in parts])
    return obs
