"""The adapter for games whose simulator is Python code, or another program.

A state holds its game's seed and every action so far, and the simulator is a pure function of
those. Its live games are only a cache, so resuming, pools and matches need to know nothing of it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from experiment.rl.envs.base import Discrete, Observation, best_legal
from experiment.rl.envs.host_call import call_host
from experiment.rl.envs.workers import Floats, Team
from experiment.rl.games.base import Game, Result, Script
from experiment.rl.games.courses import MAX_STEPS, SCORES, Course, Courses, Simulator


class HostedState(NamedTuple):
    seed: Array
    """[2], random."""
    chosen: Array
    steps: Array
    actions: Array
    """[MAX_STEPS, 2]"""
    check: Array
    """A hash of what the simulator last gave."""
    sights: Array
    """[2, width]: each seat's packed `Sight`."""


class HostedGame(Game):
    """A game of discrete actions. Its methods on whole batches make one call to the simulator."""

    action_space: Discrete

    def __init__(
        self, make: Callable[[], Simulator], actions: int, features: int, scripts: Sequence[str]
    ) -> None:
        """`make` must be picklable. A `Sight` has a choice of each of `scripts`."""
        self.action_space, self._script_names = Discrete(actions), scripts
        self._make = partial(Courses, make)
        self._ends = np.cumsum([1, len(scripts), actions, features])
        self._team: Team | None = None
        self._cores, self._starting = 1, Lock()
        self.hosts = (self,)

    def use_cores(self, cores: int) -> None:
        """Each gets a simulator, when the first game begins."""
        self._cores = cores

    def forget(self) -> None:
        """Drop the games in progress."""
        if self._team:
            self._team.forget()

    def close(self) -> None:
        if self._team:
            self._team.close()
        self._team = None

    def reset_all(self, keys: Array, chosen: Array, wanted: Array) -> HostedState:
        seeds = jax.vmap(lambda key: jax.random.bits(key, (2,), jnp.uint32))(keys)
        return self._asked(self._unplayed(seeds, chosen), wanted)[0]

    def step_all(
        self, keys: Array, states: HostedState, actions: Array, wanted: Array
    ) -> tuple[HostedState, Result]:
        rows = jnp.arange(len(actions))
        so_far = states.actions.at[rows, states.steps].set(actions.astype(jnp.uint8), mode="drop")
        return self._asked(states._replace(steps=states.steps + 1, actions=so_far), wanted)

    def to_move(self, state: HostedState) -> Array:
        return state.sights[:, 0] > 0

    def observe(self, state: HostedState, seat: Array) -> Observation:
        *_, legal, features = jnp.split(state.sights[seat], self._ends[:-1])
        return Observation(features, legal > 0)

    def scripts(self) -> Mapping[str, Script]:
        def script(column: int, key: Array, state: HostedState, seat: Array) -> Array:
            legal, choice = self.observe(state, seat).legal, state.sights[seat, column].astype(int)
            random = best_legal(jax.random.uniform(key, (self.action_space.size,)), legal)
            return jnp.where(choice < 0, random, choice)

        return {name: partial(script, 1 + n) for n, name in enumerate(self._script_names)}

    def seen_as(self, sights: Array) -> HostedState:
        """States in which a player can move, from the packed sights of games played elsewhere."""
        blank = self._unplayed(jnp.zeros((len(sights), 2), jnp.uint32), jnp.zeros(2, int))
        return blank._replace(sights=jnp.stack([sights, sights], 1))

    def records(self, states: HostedState) -> list[Any]:
        """What the simulator keeps of each of these games, from playing them again."""
        return list(self._call("records", _courses(np.ones(len(states.steps)), *states[:-1])))

    def _unplayed(self, seeds: Array, chosen: Array) -> HostedState:
        count = len(seeds)
        return HostedState(
            seeds,
            jnp.broadcast_to(chosen, (count, 2)).astype(jnp.int32),
            jnp.zeros(count, jnp.int32),
            jnp.zeros((count, MAX_STEPS, 2), jnp.uint8),
            jnp.zeros(count),
            jnp.zeros((count, 2, self._ends[-1])),
        )

    def _asked(self, states: HostedState, wanted: Array) -> tuple[HostedState, Result]:
        shape = (len(wanted), SCORES + 2 * int(self._ends[-1]))
        rows = call_host(partial(self._rows, shape), shape, wanted, *states[:-1])
        reward, shaping, ended, check = rows[:, :SCORES].T
        sights = rows[:, SCORES:].reshape(states.sights.shape)
        return states._replace(check=check, sights=sights), Result(reward, ended > 0, shaping)

    def _rows(self, shape: tuple[int, int], wanted: Any, *state: Any) -> Floats:
        rows, wanted = np.zeros(shape, np.float32), np.asarray(wanted)
        if wanted.any():
            rows[wanted] = self._call("rows", _courses(wanted, *state)).reshape(-1, shape[1])
        return rows

    def _call(self, method: str, courses: list[Course | None]) -> Any:
        """A game keeps its place in the batch, and so its process."""
        with self._starting:
            self._team = self._team or Team.of(self._make, self._cores)
        return self._team.call(method, (), (courses,))


def _courses(wanted: Any, *state: Any) -> list[Course | None]:
    seed, chosen, steps, actions, check = map(np.asarray, state)
    return [
        Course(
            seed[n].tobytes(), tuple(chosen[n].tolist()), actions[n, : steps[n]].tobytes(), check[n]
        )
        if is_wanted
        else None
        for n, is_wanted in enumerate(wanted.tolist())
    ]
