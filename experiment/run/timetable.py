"""What happens at which iteration. All of it depends on the seed and the iteration alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from experiment.rl.parts.schedules import Schedule
from experiment.rl.settings import Hyper

MAX_ITERATIONS = 2**31 - 1


class Stream(IntEnum):
    """Independent streams of keys, so that evaluating cannot change training."""

    INIT = 0
    TRAIN = 1
    EVALUATE = 2


def keys(seed: int, stream: Stream, first: int, count: int) -> NDArray[np.uint32]:
    """Key data [count, 2] for consecutive iterations."""
    # Philox is a function of its counter, and gives four numbers for each value of it.
    numbers = np.random.Philox(key=[seed, int(stream)], counter=first).random_raw(4 * count)
    return numbers[::4].astype("<u8").view("<u4").reshape(count, 2)


@dataclass(frozen=True)
class Timetable:
    """Arguments named `done` count the iterations that are complete."""

    batch: int
    """Environment steps per iteration."""
    steps: int
    hyper: Mapping[str, Hyper]
    eval_every: int
    policy_every: int
    budgets: Sequence[tuple[int, int]] = ()
    fresh_process_every: int = 0
    pause_at_step: int | None = None

    @property
    def iterations(self) -> int:
        return self._iterations(self.steps)

    @property
    def scheduled(self) -> dict[str, str]:
        """The hyperparameters that follow a schedule, by the metric that logs each."""
        return {f"schedule/{n}": n for n, x in self.hyper.items() if isinstance(x, Schedule)}

    def next_stop(self, done: int) -> int:
        """The first count above `done` at which the host has something to do."""
        periods = (self.eval_every, self.policy_every, self.fresh_process_every * self.batch)
        stops = [(done * self.batch // every + 1) * every for every in periods if every]
        stops += [self.steps, self.pause_at_step or 0, *(until for until, _ in self.budgets)]
        return min(stop for stop in map(self._iterations, stops) if stop > done)

    def evaluates(self, done: int) -> bool:
        """A run is evaluated at its end, and where it ended before it was extended."""
        ends = [until for until, steps in self.budgets if until >= steps] + [self.steps]
        return self._crosses(done, self.eval_every) or done in map(self._iterations, ends)

    def keeps_policy(self, done: int) -> bool:
        return self._crosses(done, self.policy_every)

    def pauses(self, done: int) -> bool:
        fresh = self._crosses(done, self.fresh_process_every * self.batch)
        return fresh or done * self.batch == self.pause_at_step

    def hyper_values(self, done: int, count: int) -> dict[str, NDArray[np.float64]]:
        """Each hyperparameter's value in the next `count` iterations, up to the next stop."""
        planned = (steps for until, steps in self.budgets if done * self.batch < until)
        span = self._iterations(next(planned, self.steps)) * self.batch
        env_steps = np.arange(done, done + count) * self.batch
        return {
            name: value.at(env_steps, span)
            if isinstance(value, Schedule)
            else np.full(count, value)
            for name, value in self.hyper.items()
        }

    def _iterations(self, env_steps: int) -> int:
        return -(-env_steps // self.batch)

    def _crosses(self, done: int, every: int) -> bool:
        return every > 0 and done * self.batch // every > (done - 1) * self.batch // every
