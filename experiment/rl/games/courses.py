"""Live games of an outside simulator, as a cache of what states describe. Needs no JAX."""

import sys
import zlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from experiment.errors import ServiceError
from experiment.rl.envs.workers import Floats

MAX_STEPS = 2_048
"""A game that has not ended by then is a draw."""
SCORES = 4
"""A row holds reward, shaping, ended and a hash, and then both seats' sights."""
# A game that this many calls have passed over was given up. If not, it is only played again.
_CALLS_KEPT = 20_000
_TRIES = 3


class Course(NamedTuple):
    """All that decides how a game stands."""

    seed: bytes
    chosen: tuple[int, ...]
    actions: bytes
    """A byte for each seat in each step."""
    check: float
    """The hash of the row before the last step."""


class Sight(NamedTuple):
    """What one seat knows."""

    to_move: bool
    scripted: Sequence[int]
    """Each scripted player's action, or -1 for a random one."""
    legal: Sequence[bool]
    features: Floats

    def packed(self) -> Floats:
        head = np.array([self.to_move, *self.scripted, *self.legal], np.float32)
        return np.concatenate([head, self.features])


class Live(Protocol):
    """A game in progress. Rewards are the first seat's, in the last step."""

    reward: float
    shaping: float
    ended: bool

    def sights(self) -> Sequence[Sight]: ...


class SimulatorDied(ServiceError):
    """Its games are lost, and a new simulator has to play them again."""


class Simulator(Protocol):
    """Works on many games at once. The same seed and actions must give the same game."""

    def start(self, deals: Sequence[tuple[bytes, tuple[int, ...]]]) -> list[Any]:
        """A `Live` game for each seed and pair of choices."""

    def step(self, games: Sequence[Any], actions: Sequence[bytes]) -> None:
        """Advance each game by its pair of actions."""

    def records(self, games: Sequence[Any]) -> list[Any]:
        """What is worth keeping of each game."""

    def drop(self, games: Sequence[Any]) -> None: ...

    def close(self) -> None: ...


class Courses:
    """Takes courses with None in between, and answers for the others."""

    def __init__(self, make: Callable[[], Simulator]) -> None:
        self._make, self._simulator = make, make()
        self._live: OrderedDict[tuple[Any, ...], tuple[Live, int]] = OrderedDict()
        self._calls = 0
        self._is_exact = True

    def rows(self, courses: Sequence[Course | None]) -> Floats:
        """One after another, in one vector."""
        return self._surviving(self._rows, [each for each in courses if each])

    def records(self, courses: Sequence[Course]) -> NDArray[Any]:
        return self._surviving(self._records, courses)

    def forget(self) -> None:
        self._simulator.close()
        self._live.clear()

    def _surviving(self, work: Callable[[Any], Any], courses: Sequence[Course]) -> Any:
        for _ in range(_TRIES - 1):
            try:
                return work(courses)
            except SimulatorDied as death:
                print(f"{death} A new one plays its games again.", file=sys.stderr, flush=True)
                self.forget()
                self._simulator = self._make()
        return work(courses)

    def _records(self, courses: Sequence[Course]) -> NDArray[Any]:
        games = self._replayed(courses)
        found = np.fromiter(self._simulator.records(games), object)
        self._simulator.drop(games)
        return found

    def _rows(self, courses: Sequence[Course]) -> Floats:
        before = [each._replace(actions=each.actions[:-2]) for each in courses]
        kept = [
            self._live.pop(x[:3], None) if y.actions else None
            for x, y in zip(before, courses, strict=True)
        ]
        made = iter(self._replayed([x for x, found in zip(before, kept, strict=True) if not found]))
        games = [found[0] if found else next(made) for found in kept]
        for course, game, found in zip(courses, games, kept, strict=True):
            if course.actions and not found:
                self._compare(game, course.check)
        self._step(games, courses, [len(each.actions) for each in before])
        rows = [_row(game, len(x.actions) // 2) for game, x in zip(games, courses, strict=True)]
        self._keep(courses, games, [bool(row[2]) for row in rows])
        return np.concatenate([np.empty(0, np.float32), *rows])

    def _replayed(self, courses: Sequence[Course]) -> list[Live]:
        games = self._simulator.start([each[:2] for each in courses])
        for at in range(0, max((len(each.actions) for each in courses), default=0), 2):
            self._step(games, courses, [at] * len(games))
        return games

    def _step(self, games: Sequence[Live], courses: Sequence[Course], places: list[int]) -> None:
        """Take the actions at these places, where there are any."""
        pairs = [x.actions[at : at + 2] for x, at in zip(courses, places, strict=True)]
        going = [(x, pair) for x, pair in zip(games, pairs, strict=True) if pair and not x.ended]
        if going:
            self._simulator.step(*zip(*going, strict=True))

    def _keep(self, courses: Sequence[Course], games: list[Live], ended: list[bool]) -> None:
        self._calls, done = self._calls + 1, []
        for course, game, is_over in zip(courses, games, ended, strict=True):
            if is_over or course[:3] in self._live:
                done.append(game)
            else:
                self._live[course[:3]] = (game, self._calls)
        while self._live and next(iter(self._live.values()))[1] < self._calls - _CALLS_KEPT:
            done.append(self._live.popitem(last=False)[1][0])
        self._simulator.drop(done)

    def _compare(self, game: Live, check: float) -> None:
        if self._is_exact and _row(game, 0)[3] != check:
            self._is_exact = False
            print(
                "The resume is inexact: a game's seed and actions led to another state.",
                file=sys.stderr,
                flush=True,
            )


def _row(game: Live, steps: int) -> Floats:
    sights = np.concatenate([each.packed() for each in game.sights()])
    check = zlib.crc32(sights.data) % 2**24  # A float32 holds it exactly.
    scores = (game.reward, game.shaping, game.ended or steps >= MAX_STEPS, check)
    return np.concatenate([np.array(scores, np.float32), sights])
