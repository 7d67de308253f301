"""Live Gymnasium environments, as a cache of what the training state describes. Needs no JAX.

The state holds each episode's seed and actions. Copies that are missing here, as after a resume,
are made again by playing those.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from experiment.rl.envs import gymnasium_spaces
from experiment.rl.envs.workers import Floats

type Maker = Callable[[], gymnasium.Env]
FLAGS = 3
"""A step's row holds reward, terminated and truncated, then metrics, then two observations."""


class Format(NamedTuple):
    """An observation is packed as its flat features, and then its mask if there is one."""

    features_shape: tuple[int, ...]
    width: int
    masked: bool
    metrics: tuple[str, ...]


@dataclass
class _Copies:
    envs: list[Any]
    steps_left: int | None
    """Set for an evaluation, which plays one episode in each copy."""
    playing: list[bool]


class Simulators:
    """Sets of copies, each under the name that its state gives it."""

    def __init__(self, make: Maker, format: Format) -> None:
        self._make, self._format = make, format
        self._live: dict[bytes, _Copies] = {}
        self._spare: list[Any] = [make()]
        # Reading these goes through every wrapper.
        self._observations, self._actions = (
            self._spare[0].observation_space,
            self._spare[0].action_space,
        )

    def start(self, name: bytes, max_steps: int | None, seeds: list[int]) -> Floats:
        """Begin an episode in each copy, and return the observations [N, width]."""
        envs = [self._spare.pop() if max_steps and self._spare else self._make() for _ in seeds]
        self._live[name] = _Copies(envs, max_steps, [True] * len(envs))
        seen = np.empty((len(envs), self._format.width), np.float32)
        for env, seed, row in zip(envs, seeds, seen, strict=True):
            self._pack(row, *env.reset(seed=seed))
        return seen

    def replay(self, name: bytes, seeds: list[int], episodes: list[Floats]) -> Floats:
        """Make the copies again from their episodes' actions, and return what they then show."""
        seen = self.start(name, None, seeds)
        for env, seed, actions, row in zip(
            self._live[name].envs, seeds, episodes, seen, strict=True
        ):
            for action in actions:
                obs, _, terminated, truncated, info = env.step(
                    gymnasium_spaces.action(self._actions, action)
                )
                self._pack(row, obs, info)
                if terminated or truncated:
                    env.reset(seed=seed)
                    row[:] = np.nan
                    break
        return seen

    def step(self, name: bytes, actions: Floats, seeds: list[int]) -> Floats:
        """Step every copy. One whose episode ends begins the next with its entry in `seeds`."""
        copies, metrics, width = self._live.get(name), self._format.metrics, self._format.width
        rows = np.zeros((len(seeds), FLAGS + len(metrics) + 2 * width), np.float32)
        if copies is None:  # This share of an evaluation has ended before the others.
            return rows
        last, following = rows[:, -2 * width : -width], rows[:, -width:]
        ended = []
        for i, env in enumerate(copies.envs):
            if copies.playing[i]:
                action = gymnasium_spaces.action(self._actions, actions[i])
                obs, reward, terminated, truncated, info = env.step(action)
                own = (
                    [info["metrics"].get(key, np.nan) for key in metrics]
                    if "metrics" in info
                    else [np.nan] * len(metrics)
                )
                rows[i, : -2 * width] = (reward, terminated, truncated, *own)
                self._pack(last[i], obs, info)
                if terminated or truncated:
                    ended.append(i)
        following[:] = last
        if copies.steps_left is None:
            for i in ended:
                self._pack(following[i], *copies.envs[i].reset(seed=seeds[i]))
        else:
            self._retire(name, ended)
        return rows

    def forget(self) -> None:
        """Close every copy."""
        for env in [*self._spare, *(env for each in self._live.values() for env in each.envs)]:
            env.close()

    def _retire(self, name: bytes, ended: list[int]) -> None:
        copies = self._live[name]
        copies.steps_left = (copies.steps_left or 0) - 1
        for i in ended:
            copies.playing[i] = False
        if not (copies.steps_left and any(copies.playing)):
            self._spare += self._live.pop(name).envs

    def _pack(self, row: Floats, obs: Any, info: dict[str, Any]) -> None:
        features = gymnasium_spaces.features(self._observations, obs)
        row[: features.size] = features.ravel()
        if self._format.masked:
            row[features.size :] = info.get("action_mask", 1)
