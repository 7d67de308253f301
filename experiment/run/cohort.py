"""The only training loop, taken a chunk of iterations at a time."""

import math
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from experiment.run.checkpoints import Arrays, Best, Snapshot
from experiment.run.lanes import Lanes
from experiment.run.messages import Ended, Info, Progress
from experiment.run.programs import MAX_CHUNK, Form, Leaves, Programs
from experiment.run.timetable import Timetable

SPEED = "time/steps_per_second"
_CHUNK_SECONDS = 0.2
# The rest of checkpoint.every_seconds is left for the checkpoint's way into the database.
_SHARE_BETWEEN_SAVES = 0.8


class Keep(NamedTuple):
    """Asks for exports to be stored, under a name in which {} stands for each export's own."""

    seed: int
    name: str
    exports: Mapping[str, NDArray[Any]]
    env_steps: int


class Save(NamedTuple):
    """Asks for a checkpoint to be written."""

    seed: int
    env_steps: int
    snapshot: Snapshot


type Report = Progress | Info | Keep | Save | Ended


@dataclass(frozen=True)
class Workload:
    """What every cohort of a launch shares."""

    programs: Programs
    form: Form
    timetable: Timetable
    first_state: Callable[[int], Leaves]
    checkpoint_seconds: float


@dataclass(eq=False)
class _Seed:
    number: int
    lane: int
    result: float = math.nan
    best: Best = field(default_factory=Best)


class Cohort:
    """Seeds that advance together: one on a CPU, all of them on an accelerator."""

    def __init__(
        self, work: Workload, seeds: Sequence[int], saved: Sequence[Snapshot] = ()
    ) -> None:
        self._work, self._timetable = work, work.timetable
        self._going = [_Seed(number, lane) for lane, number in enumerate(seeds)]
        self._saved = saved
        self._done = saved[0].iteration if saved else 0
        self._chunk = 1
        self._saved_at = self._reported_at = time.monotonic()

    def turns(self, stopped: Container[int]) -> Iterator[list[Report]]:
        """Each turn runs a chunk, and reports. `stopped` may grow between turns."""
        lanes = self._lanes()
        if self._done == 0:
            yield self._baseline(lanes)
        while self._going:
            reports = self._end(
                lanes, "INTERRUPTED", [s for s in self._going if s.number in stopped]
            )
            if self._going and self._done < self._timetable.iterations:
                reports += self._advance(lanes)
                if self._going and self._timetable.evaluates(self._done):
                    reports += self._evaluate(lanes)
                if self._going and self._timetable.keeps_policy(self._done):
                    reports += self._keep(lanes, f"{{}}_{self._env_steps}.npz", self._going)
            if self._done >= self._timetable.iterations:
                reports += self._end(lanes, "COMPLETED", self._going)
            elif self._timetable.pauses(self._done):
                reports += self._end(lanes, "PAUSED", self._going)
            elif time.monotonic() - self._saved_at >= self._save_seconds:
                reports += self._save(lanes, self._going)
                self._saved_at = time.monotonic()
            yield reports

    @property
    def _env_steps(self) -> int:
        return self._done * self._timetable.batch

    @property
    def _save_seconds(self) -> float:
        return _SHARE_BETWEEN_SAVES * self._work.checkpoint_seconds

    def _lanes(self) -> Lanes:
        seeds, paths = [seed.number for seed in self._going], self._work.programs.layout.state
        states = [[each.state[path] for path in paths] for each in self._saved]
        for seed, saved in zip(self._going, self._saved, strict=False):
            seed.result, seed.best = saved.result, saved.best
        self._saved = ()
        states = states or list(map(self._work.first_state, seeds))
        return Lanes(self._work.programs, self._work.form, seeds, states)

    def _baseline(self, lanes: Lanes) -> list[Report]:
        column = self._work.programs.layout.eval_metrics.index("eval/return")
        returns = lanes.evaluate(0, at_random=True)[:, column, 0].tolist()
        return [Info(seed.number, {"random_return": returns[seed.lane]}) for seed in self._going]

    def _advance(self, lanes: Lanes) -> list[Report]:
        count = min(self._chunk, self._timetable.next_stop(self._done) - self._done)
        hyper = self._timetable.hyper_values(self._done, count)
        started = time.time()
        rows = lanes.advance(self._done, count, hyper)
        times = np.linspace(started, time.time(), count + 1)[1:]
        target_seconds = min(_CHUNK_SECONDS, self._save_seconds / 4)
        fitting = count * target_seconds / max(times[-1] - started, 1e-6)
        self._chunk = max(1, int(min(fitting, 8 * self._chunk, MAX_CHUNK)))
        self._done += count

        extra = {metric: hyper[name] for metric, name in self._timetable.scheduled.items()}
        speed = count * self._timetable.batch / max(time.monotonic() - self._reported_at, 1e-6)
        self._reported_at = time.monotonic()
        extra[SPEED] = np.append(np.full(count - 1, np.nan), speed)
        return self._report(self._work.programs.layout.train_metrics, rows, times, extra)

    def _evaluate(self, lanes: Lanes) -> list[Report]:
        names, rows = self._work.programs.layout.eval_metrics, lanes.evaluate(self._done)
        reports = self._report(names, rows[:, None], np.array([time.time()]), {})
        exports = lanes.exports()
        for seed in list(self._going):
            seed.result = float(rows[seed.lane, names.index("eval/return"), 0])
            arrays = exports[seed.lane]
            if broken := [path for path, array in arrays.items() if not np.isfinite(array).all()]:
                reports += self._fail(seed, self._done, broken)
            elif seed.result >= seed.best.score:
                seed.best = Best(seed.result, self._env_steps, arrays)
        return reports

    def _report(
        self, names: list[str], rows: NDArray[np.float32], times: NDArray[np.float64], extra: Arrays
    ) -> list[Report]:
        """Report the metrics [seeds, T, M, 2] of the last T iterations, up to any that is NaN."""
        iterations = np.arange(self._done - len(times), self._done) + 1
        steps, stamps = iterations * self._timetable.batch, (times * 1000).astype("<M8[ms]")
        reports: list[Report] = []
        for seed in list(self._going):
            values, present = rows[seed.lane, :, :, 0], rows[seed.lane, :, :, 1] > 0
            broken = present & ~np.isfinite(values)
            last = broken.any(1).argmax() if broken.any() else len(steps) - 1
            columns = {name: (values[:, m], present[:, m]) for m, name in enumerate(names)}
            columns |= {name: (column, ~np.isnan(column)) for name, column in extra.items()}
            metrics = {
                name: (steps[kept], column[kept].astype(float), stamps[kept])
                for name, (column, has_value) in columns.items()
                if (kept := np.flatnonzero(has_value[: last + 1])).size
            }
            reports.append(Progress(seed.number, int(steps[last]), metrics))
            if broken.any():
                culprits = [names[m] for m in np.flatnonzero(broken[last])]
                reports += self._fail(seed, int(iterations[last]), culprits)
        return reports

    def _fail(self, seed: _Seed, iteration: int, culprits: list[str]) -> list[Report]:
        self._going.remove(seed)
        step = iteration * self._timetable.batch
        reason = (
            f"NaN or infinity at iteration {iteration} (step {step:,}) in {', '.join(culprits)}."
        )
        return [_keep_best(seed), Ended(seed.number, "FAILED", reason=reason)]

    def _keep(self, lanes: Lanes, name: str, seeds: Sequence[_Seed]) -> list[Report]:
        exports = lanes.exports()
        return [Keep(seed.number, name, exports[seed.lane], self._env_steps) for seed in seeds]

    def _save(self, lanes: Lanes, seeds: Sequence[_Seed]) -> list[Report]:
        if not (seeds and self._done):
            return []
        reports, states = self._keep(lanes, "{}.npz", seeds), lanes.states()
        for seed in seeds:
            snapshot = Snapshot(self._done, states[seed.lane], seed.result, seed.best)
            reports += [_keep_best(seed), Save(seed.number, self._env_steps, snapshot)]
        return reports

    def _end(self, lanes: Lanes, status: str, seeds: Sequence[_Seed]) -> list[Report]:
        reports = self._save(lanes, seeds)
        reports += [
            Ended(s.number, status, s.result if status == "COMPLETED" else None) for s in seeds
        ]
        self._going = [seed for seed in self._going if seed not in seeds]
        return reports


def _keep_best(seed: _Seed) -> Keep:
    return Keep(seed.number, "best_{}.npz", seed.best.exports, seed.best.env_steps)
