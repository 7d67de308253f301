"""Rebuilding a run's agent around its stored weights."""

import contextlib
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
from experiment.rl.learner import PyTree, Tick
from experiment.rl.learners.single import SingleAgent
from experiment.rl.parts.rollout import Episodes, play
from experiment.rl.parts.schedules import Schedule
from experiment.run import checkpoints, records
from experiment.run.parents import policy_of
from experiment.run.timetable import MAX_ITERATIONS
from mongo import control, reading
from mongo.selectors import Selector
from mongo.store import shared_store

_CODE_KEYS = ("algo.name", "env.name", "net.kind")


class Policy:
    """A function from one observation of the environment's own to one action that it accepts."""

    def __init__(
        self, config: Config, arrays: checkpoints.Arrays, *, greedy: bool, seed: int
    ) -> None:
        self.config, self.greedy = config, greedy
        self.learner: SingleAgent = catalogue.build_learner(config)
        self._weights, self._key = self._fitted(arrays), jax.random.key(seed)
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
        # The compiler drops all of the fresh state that acting does not read, such as a replay.
        state = self.learner.adopt(self.learner.init(key), {"policy": weights})
        hyper = self.config.algo.hyperparameters().items()
        last = {n: jnp.float32(x.values[-1] if isinstance(x, Schedule) else x) for n, x in hyper}
        tick = Tick(jnp.int32(MAX_ITERATIONS), key, last)
        noise = None if self.greedy else self.learner.agent.noise(tick, (len(obs.features),))
        return self.learner.act(state, obs, noise)

    def _fitted(self, arrays: checkpoints.Arrays) -> PyTree:
        def stored(path: Any, like: jax.ShapeDtypeStruct) -> Array:
            name = jax.tree_util.keystr(path, simple=True, separator="/")
            if name not in arrays or arrays[name].shape != like.shape:
                has = list(np.shape(arrays[name])) if name in arrays else "missing"
                raise InputError(
                    f"The policy does not fit: {name} is {has}, and must be {list(like.shape)}."
                )
            return jnp.asarray(arrays[name])

        shapes = jax.eval_shape(lambda: self.learner.export(self.learner.init(jax.random.key(0))))
        return jax.tree.map_with_path(stored, shapes["policy"])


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
    imported from the run's folder as it is now; for an imported run, only with `trust`.
    """
    store = shared_store(url)
    if len(run_ids := reading.find_ids(store, run)) != 1:
        raise InputError(f"{run} must be one run, but it is {len(run_ids)}.")
    (stored,) = control.read(store, run_ids)
    imported, changes = records.past_of(stored).imported, layer("command line", settings or {})
    records.check_changes_to_policy(changes.values)
    recorded = layer(RECORD, stored.summary.config)
    if imported and not trust and any(":" in str(recorded.values.get(key)) for key in _CODE_KEYS):
        raise InputError(
            f"Run {run_ids[0]} was imported, and its config names code to run. "
            "If you trust it, add --yes, or pass trust=True."
        )
    arrays = checkpoints.load_export(policy_of(store, run_ids[0], which))
    with contextlib.chdir(records.folder_of(stored)):
        return Policy(resolve([recorded, changes]).config, arrays, greedy=greedy, seed=seed)
