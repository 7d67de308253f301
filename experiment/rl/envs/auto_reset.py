"""Many copies of a pure JAX environment, each restarting when its episode ends."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from experiment.errors import InputError
from experiment.rl.envs.base import Environment, Observation, ObservationSpace, Outcome, Spaces
from experiment.rl.learner import PyTree

# Beyond this size, storing a fresh start for every step costs more than making it on the spot.
_MAX_NUMBERS_DRAWN_AHEAD = 128


@dataclass(frozen=True)
class AutoReset:
    """The `Vector` of an `Environment`."""

    env: Environment
    restarts: bool = True
    """Else a copy whose episode has ended repeats its last step, which needs no fresh start."""
    hosts = ()

    @property
    def spaces(self) -> Spaces:
        known = getattr(self.env, "observation_space", ObservationSpace())
        return Spaces(self.env.action_space, known)

    def for_evaluation(self, max_steps: int) -> AutoReset:
        return replace(self, restarts=False)

    def observation_of(self, raw: Any) -> Observation:
        obs = (
            raw
            if isinstance(raw, Observation)
            else getattr(self.env, "observation_of", Observation)(raw)
        )
        return typed_observation(obs)

    def action_of(self, action: Array) -> Any:
        return np.asarray(self.env.action_space.from_agent(action))[()]

    def start(self, key: Array, num_envs: int) -> tuple[PyTree, Observation]:
        return jax.vmap(self._reset)(jax.random.split(key, num_envs))

    def draw(self, key: Array, steps: int, num_envs: int) -> PyTree:
        step_keys, reset_keys = jax.random.split(key, (2, steps, num_envs))
        ahead = jax.vmap(jax.vmap(self._reset))(reset_keys) if self._resets_ahead else reset_keys
        return step_keys, ahead

    def step(
        self, state: PyTree, action: Array, drawn: PyTree
    ) -> tuple[PyTree, Outcome, Observation]:
        keys, ahead = drawn
        stepped, outcome = jax.vmap(self._step)(state, action, keys)
        going_on = (stepped, outcome.obs)

        def instead(fresh: PyTree) -> PyTree:
            return jax.tree.map(partial(jax.vmap(jnp.where), outcome.ended), fresh, going_on)

        if not self.restarts:
            state, obs = instead((state, outcome.obs))
        elif self._resets_ahead:
            state, obs = instead(ahead)
        else:
            state, obs = jax.lax.cond(
                outcome.ended.any(), lambda: instead(jax.vmap(self._reset)(ahead)), lambda: going_on
            )
        return state, outcome, obs

    @cached_property
    def _resets_ahead(self) -> bool:
        start = jax.eval_shape(lambda: self._reset(jax.random.key(0)))
        return sum(leaf.size for leaf in jax.tree.leaves(start)) <= _MAX_NUMBERS_DRAWN_AHEAD

    def _reset(self, key: Array) -> tuple[PyTree, Observation]:
        state, obs = self.env.reset(key)
        if not isinstance(obs, Observation):
            raise InputError(
                "An environment's reset must return its state, and then an Observation."
            )
        return jax.tree.map(strongly_typed, state), typed_observation(obs)

    def _step(self, state: PyTree, action: Array, key: Array) -> tuple[PyTree, Outcome]:
        state, raw = self.env.step(key, state, self.env.action_space.from_agent(action))
        if not (isinstance(raw, Outcome) and isinstance(raw.obs, Observation)):
            raise InputError(
                "An environment's step must return its state, and then an Outcome "
                "that holds an Observation."
            )
        return state, Outcome(
            typed_observation(raw.obs),
            jnp.asarray(raw.reward, jnp.float32).reshape(()),
            jnp.asarray(raw.terminated, bool).reshape(()),
            jnp.asarray(raw.truncated, bool).reshape(()),
            {
                name: jnp.asarray(x, jnp.float32).reshape(())
                for name, x in (raw.metrics or {}).items()
            },
        )


def strongly_typed(leaf: Array) -> Array:
    """Python numbers in a state would change type on the first step, and force a new trace."""
    leaf = jnp.asarray(leaf)
    return leaf.astype(leaf.dtype) if leaf.weak_type else leaf


def typed_observation(obs: Observation) -> Observation:
    legal = None if obs.legal is None else jnp.asarray(obs.legal, bool)
    return Observation(jnp.atleast_1d(jnp.asarray(obs.features, jnp.float32)), legal)
