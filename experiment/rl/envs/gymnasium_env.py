"""The adapter for Gymnasium environments, which compiled code steps through a callback."""

import itertools
import math
import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from experiment.errors import InputError
from experiment.rl.envs import gymnasium_spaces
from experiment.rl.envs.base import (
    ActionSpace,
    Box,
    Discrete,
    MultiDiscrete,
    Observation,
    ObservationSpace,
    Outcome,
    Spaces,
)
from experiment.rl.envs.gymnasium_spaces import CHOICES, choice_sizes, leaves
from experiment.rl.envs.host_call import call_host
from experiment.rl.envs.simulators import FLAGS, Format, Maker, Simulators
from experiment.rl.envs.workers import Floats, Team, teams

INEXACT = "inexact_resume"
MAX_JOINT_ACTIONS = 10_000
# Without a time limit, episodes are remembered for this many steps.
_STEPS_REMEMBERED = 100_000


class Demand(NamedTuple):
    """So many seeds, each with so many copies of the environment, may use so many cores."""

    seeds: int = 1
    copies: int = 1
    cores: int = 1


class HostState(NamedTuple):
    """Enough to make the copies again."""

    name: Array
    """[2], random."""
    steps: Array
    seeds: Array
    lengths: Array
    """[N]: the steps of each copy's present episode."""
    actions: Array
    """[steps remembered, N, A], a ring."""
    seen: Array
    """[N, width]: the packed observations, against which a replay is checked."""


@dataclass
class Keeper:
    """A `Host`. It knows which process has each set of copies and how far that set is."""

    pool: list[Team]
    _homes: dict[bytes, Team] = field(default_factory=dict)
    _steps: dict[bytes, int] = field(default_factory=dict)
    _turns: dict[bool, Any] = field(
        default_factory=lambda: {x: itertools.count() for x in (False, True)}
    )

    def start(self, max_steps: int | None, name: Any, seeds: Any) -> Floats:
        key = self._settle(np.asarray(name).tobytes(), 0, evaluates=max_steps is not None)
        return self._homes[key].call("start", (key, max_steps), (np.asarray(seeds).tolist(),))

    def step(self, header: Any, actions: Any, *history: Any) -> Floats:
        """`header` has the name, the steps so far and the next seeds. Adds a column: inexact."""
        header = np.asarray(header)
        key, (steps, *seeds) = header[:2].tobytes(), header[2:].tolist()
        exact = self._steps.get(key) == steps or self._replay(key, steps, *map(np.asarray, history))
        rows = self._homes[key].call("step", (key,), (np.asarray(actions), seeds))
        self._steps[key] = steps + 1
        return np.concatenate(
            [rows, np.full((len(rows), 1), np.nan if exact else 1, np.float32)], 1
        )

    def forget(self) -> None:
        """Another run of the same seed would give its copies the same names."""
        self._homes, self._steps = {}, {}
        for team in self.pool:
            team.forget()

    def close(self) -> None:
        for team in self.pool:
            team.close()

    def _settle(self, key: bytes, steps: int, *, evaluates: bool) -> bytes:
        self._homes[key] = (
            self._homes.get(key) or self.pool[next(self._turns[evaluates]) % len(self.pool)]
        )
        self._steps[key] = steps
        return key

    def _replay(
        self, key: bytes, steps: int, seeds: Any, lengths: Any, ring: Any, seen: Any
    ) -> bool:
        kept = np.minimum(lengths, len(ring))
        episodes = [ring[np.arange(steps - n, steps) % len(ring), i] for i, n in enumerate(kept)]
        self._settle(key, steps, evaluates=False)
        if np.array_equal(
            self._homes[key].call("replay", (key,), (seeds.tolist(), episodes)), seen
        ):
            return True
        print(
            "The resume is inexact: the episodes' seeds and actions did not lead to the stored "
            "observations. The environment is not deterministic, or an episode was too long."
        )
        return False


@dataclass(frozen=True, eq=False)
class Gymnasium:
    """The `Vector` of a Gymnasium environment."""

    make: Maker
    spaces: Spaces
    raw_spaces: tuple[Any, Any]
    """Gymnasium's own, of observations and of actions."""
    format: Format
    remembered: int
    host: Keeper
    evaluation_steps: int | None = None

    @property
    def hosts(self) -> tuple[Keeper]:
        return (self.host,)

    def start(self, key: Array, num_envs: int) -> tuple[HostState, Observation]:
        name, seeds = jnp.split(jax.random.bits(key, (2 + num_envs,), jnp.uint32), [2])
        seen = call_host(
            lambda *x: self.host.start(self.evaluation_steps, *x),
            (num_envs, self.format.width),
            name,
            seeds,
        )
        ring = jnp.zeros((self.remembered, num_envs, self._action_width))
        return HostState(
            name, jnp.uint32(0), seeds, jnp.zeros(num_envs, int), ring, seen
        ), self._unpacked(seen)

    def draw(self, key: Array, steps: int, num_envs: int) -> Array:
        return jax.random.bits(key, (steps, num_envs), jnp.uint32)

    def step(
        self, state: HostState, action: Array, drawn: Array
    ) -> tuple[HostState, Outcome, Observation]:
        numbers, width = jax.vmap(self._numbers)(action), self.format.width
        header = jnp.concatenate([state.name, state.steps[None], drawn])
        first = FLAGS + len(self.format.metrics)
        shape = (len(action), first + 2 * width + 1)
        rows = call_host(self.host.step, shape, header, numbers, *state[2:])
        metrics = dict(zip(self.format.metrics, rows.T[FLAGS:first], strict=True)) | {
            INEXACT: rows[:, -1]
        }
        last, seen = rows[:, first : first + width], rows[:, first + width : -1]
        outcome = Outcome(self._unpacked(last), rows[:, 0], rows[:, 1] > 0, rows[:, 2] > 0, metrics)
        # Writing after the host has read keeps XLA from copying the ring.
        numbers = jnp.where(rows[:, 1:2] < 0, 0.0, numbers)
        state = HostState(
            state.name,
            state.steps + 1,
            jnp.where(outcome.ended, drawn, state.seeds),
            jnp.where(outcome.ended, 0, state.lengths + 1),
            jax.lax.dynamic_update_index_in_dim(
                state.actions, numbers, state.steps % self.remembered, 0
            ),
            seen,
        )
        return state, outcome, self._unpacked(seen)

    def for_evaluation(self, max_steps: int) -> Gymnasium:
        return replace(self, evaluation_steps=max_steps, remembered=1)

    def observation_of(self, raw: Any) -> Observation:
        features = gymnasium_spaces.features(self.raw_spaces[0], raw)
        return Observation(jnp.asarray(features, jnp.float32).reshape(self.format.features_shape))

    def action_of(self, action: Array) -> Any:
        return gymnasium_spaces.action(self.raw_spaces[1], np.asarray(self._numbers(action)))

    @property
    def _action_width(self) -> int:
        actions = self.spaces.actions
        return actions.size if isinstance(actions, Box) else len(_sizes(self.raw_spaces[1]))

    def _numbers(self, action: Array) -> Array:
        action = self.spaces.actions.from_agent(action)
        if isinstance(self.spaces.actions, Discrete):
            action = jnp.stack(jnp.unravel_index(action, _sizes(self.raw_spaces[1])))
        return action.ravel().astype(jnp.float32)

    def _unpacked(self, packed: Array) -> Observation:
        size = math.prod(self.format.features_shape)
        features = packed[:, :size].reshape(len(packed), *self.format.features_shape)
        return Observation(features, packed[:, size:] > 0 if self.format.masked else None)


def adapted(make: Maker, env: Any, *, demand: Demand, joint_actions: bool) -> Gymnasium:
    """Look at `env`, which `make` gave. With `joint_actions`, several choices count as one."""
    observations, actions = env.observation_space, _action_space(env.action_space, joint_actions)
    if not observations.is_np_flattenable:
        raise InputError(f"Observations must have a fixed size, but these are {observations}.")
    obs, info = env.reset(seed=0)
    shape = gymnasium_spaces.features(observations, obs).shape or (1,)
    masked = "action_mask" in info and isinstance(env.action_space, spaces.Discrete)
    env.action_space.seed(0)
    action = (
        env.action_space.sample(np.int8(info["action_mask"]))
        if masked
        else env.action_space.sample()
    )
    metrics = tuple(sorted(env.step(action)[4].get("metrics", ())))
    format = Format(shape, math.prod(shape) + masked * actions.size, masked, metrics)
    limit = min(
        getattr(env.spec, "max_episode_steps", None) or _STEPS_REMEMBERED, _STEPS_REMEMBERED
    )
    spare_cores = demand.cores >= 2 * demand.seeds
    seconds = demand.copies * _step_seconds(env, action) if spare_cores else 0.0
    env.close()
    both = Spaces(actions, _observation_space(observations))
    return Gymnasium(
        make,
        both,
        (observations, env.action_space),
        format,
        limit,
        Keeper(teams(partial(Simulators, make, format), demand.seeds, demand.cores, seconds)),
    )


def _step_seconds(env: Any, action: Any) -> float:
    """The shortest of a few steps. It decides where copies run, which cannot change a result."""
    env.reset(seed=0)
    times: list[float] = []
    while len(times) < 10 and sum(times) < 0.01:
        started = time.perf_counter()
        _, _, terminated, truncated, info = env.step(action)
        times.append(time.perf_counter() - started)
        if terminated or truncated or "action_mask" in info:
            break
    return min(times)


def _sizes(space: spaces.Space) -> tuple[int, ...]:
    return tuple(size for leaf in leaves(space) for size in choice_sizes(leaf))


def _action_space(space: spaces.Space, joint: bool) -> ActionSpace:
    parts = leaves(space)
    if all(isinstance(part, spaces.Box) for part in parts):
        low, high = (
            np.concatenate([getattr(x, end).ravel() for x in parts]) for end in ("low", "high")
        )
        return Box(low, high, low.shape)
    if not all(isinstance(part, CHOICES) for part in parts):
        raise InputError(
            f"Actions must be all continuous or all discrete, but these are {space}. "
            "A gymnasium.ActionWrapper can make them so."
        )
    sizes = _sizes(space)
    if len(sizes) == 1 or (joint and math.prod(sizes) <= MAX_JOINT_ACTIONS):
        return Discrete(math.prod(sizes))
    return MultiDiscrete(sizes)


def _observation_space(space: spaces.Space) -> ObservationSpace:
    if all(isinstance(part, spaces.Discrete | spaces.MultiDiscrete) for part in leaves(space)):
        return ObservationSpace(0, 1, _sizes(space))
    box: Any = space if isinstance(space, spaces.Box) else spaces.flatten_space(space)
    low, high = (gymnasium_spaces.features(box, x) for x in (box.low, box.high))
    return ObservationSpace(low, high)
