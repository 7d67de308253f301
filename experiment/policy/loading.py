"""Rebuilding a run's agent around its stored weights."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from experiment.config import catalogue
from experiment.config.layers import RECORD, layer
from experiment.config.resolve import resolve
from experiment.config.schema import Config
from experiment.errors import InputError
from experiment.rl.envs.base import Observation
from experiment.rl.learner import PyTree
from experiment.rl.learners.single import SingleAgent
from experiment.rl.parts.rollout import Episodes, play
from experiment.run import checkpoints, records
from experiment.run.parents import policy_of
from mongo import control, reading
from mongo.opening import trained
from mongo.selectors import Selector
from mongo.store import shared_store


class Policy:
    """A function from one observation of the environment's own to one action that it accepts."""

    def __init__(
        self, config: Config, arrays: checkpoints.Arrays, *, greedy: bool, seed: int
    ) -> None:
        self.config, self.greedy = config, greedy
        self.learner: SingleAgent = catalogue.build_single(config)
        self._weights, self._key = fitted(self.learner, arrays), jax.random.key(seed)
        self._compiled = jax.jit(self._act)
        self._compiled_play = jax.jit(self._play, static_argnums=2)

    def __call__(self, observation: Any, legal: Any = None) -> Any:
        """`legal` marks the actions that may be taken, for an environment that has a mask."""
        obs = self.learner.env.observation_of(observation)
        obs = obs if legal is None else obs._replace(legal=jnp.asarray(legal, bool))
        self._key, key = jax.random.split(self._key)
        action = self._compiled(self._weights, jax.tree.map(lambda x: x[None], obs), key)
        return self.learner.env.action_of(action[0])

    def play(self, episodes: int) -> Episodes:
        """The first episode of each of so many fresh environments."""
        self._key, key = jax.random.split(self._key)
        return jax.device_get(self._compiled_play(self._weights, key, episodes))

    def _play(self, weights: PyTree, key: Array, episodes: int) -> Episodes:
        act = functools.partial(self._act, weights)
        return play(self.learner.env, act, key, episodes, self.config.eval.max_steps)

    def _act(self, weights: PyTree, obs: Observation, key: Array) -> Array:
        hyper = None if self.greedy else self.config.algo.hyper_at(-1)
        return self.learner.actor.act(weights, obs, key, hyper)


def fitted(learner: SingleAgent, arrays: checkpoints.Arrays) -> PyTree:
    """Stored arrays, as the weights of this learner's policy."""

    def stored(path: Any, like: jax.ShapeDtypeStruct) -> Array:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if name not in arrays or arrays[name].shape != like.shape:
            has = list(np.shape(arrays[name])) if name in arrays else "missing"
            raise InputError(
                f"The policy does not fit: {name} is {has}, and must be {list(like.shape)}."
            )
        return jnp.asarray(arrays[name])

    def fresh(key: Array) -> PyTree:
        return learner.actor.fresh(key, learner.env.start(key, 1)[1])

    return jax.tree.map_with_path(stored, jax.eval_shape(fresh, jax.random.key(0)))


def load_policy(
    run: Selector,
    which: str | int = "last",
    *,
    greedy: bool = True,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
    url: str | None = None,
) -> Policy:
    """One run's `last` or `best` policy, or the one at a step of its history.

    `settings` may change the environment. Any code of the user's that the config names is
    imported from the run's folder as it is now; an imported run's, or the recorded copy of files
    that are gone, only with `trust`.
    """
    store = shared_store(url)
    if len(run_ids := reading.find_ids(store, trained(run))) != 1:
        raise InputError(f"{run} must be one run, but it is {len(run_ids)}.")
    (stored,) = control.read(store, run_ids)
    records.past_of(stored)
    changes, recorded = layer("command line", settings or {}), layer(RECORD, stored.summary.config)
    records.check_changes_to_policy(changes.values)
    arrays = checkpoints.load_export(policy_of(store, run_ids[0], which))
    with records.among_its_files(store, stored, trust=trust):
        return Policy(resolve([recorded, changes]).config, arrays, greedy=greedy, seed=seed)
