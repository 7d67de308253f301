"""Computing a stored run again, and finding the first point at which it differs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiment.errors import InputError, ServiceError
from experiment.run import checkpoints, records, virtual_envs
from experiment.run.checkpoints import LAST_POLICY
from experiment.run.messages import Artifact, Ended, Job, Progress, Ready, Restarted, Saved
from experiment.run.processes import Place
from experiment.run.supervisor import Supervisor
from mongo import files, metrics
from mongo.control import Stored
from mongo.metrics import RunMetrics
from mongo.reading import StoredCode
from mongo.store import Store


class Difference(NamedTuple):
    """None is a point that one side lacks."""

    step: int
    metric: str
    recorded: float | None
    reproduced: float | None


class Reproduction(NamedTuple):
    id: int
    identical: bool
    steps: int
    points: int
    first_difference: Difference | None
    changed: list[str]
    """How the packages and the machine differ from the record's."""


class Checker:
    """Compares new points with the recorded ones, bit for bit, as they come."""

    def __init__(self, recorded: RunMetrics, until_step: int) -> None:
        self._recorded = {n: p.at(p.steps <= until_step) for n, p in recorded.items() if _counts(n)}
        self.matched: dict[str, int] = {}

    def rewind(self, step: int) -> None:
        self.matched = {name: int((p.steps <= step).sum()) for name, p in self._recorded.items()}

    def check(
        self, new: Mapping[str, tuple[Any, ...]], complete_before: float
    ) -> Difference | None:
        """The earliest difference. Every point before step `complete_before` has now come."""
        found = [self._compare(name, *points[:2]) for name, points in new.items() if _counts(name)]
        for name, points in self._recorded.items():
            due = points.at(slice(self.matched.get(name, 0), None))
            if due.size and due.steps[0] < complete_before:
                found.append(Difference(int(due.steps[0]), name, float(due.values[0]), None))
        return min(filter(None, found), key=lambda each: each[:2], default=None)

    def _compare(self, name: str, steps: Any, values: Any) -> Difference | None:
        start, points = self.matched.get(name, 0), self._recorded.get(name)
        old = points.at(slice(start, start + len(steps)))[:2] if points else (steps[:0], values[:0])
        size = len(old[0])
        same_value = (old[1] == values[:size]) | (np.isnan(old[1]) & np.isnan(values[:size]))
        at = int(np.append((old[0] == steps[:size]) & same_value, False).argmin())
        self.matched[name] = start + at
        if at == len(steps):
            return None
        if at == size or steps[at] < old[0][at]:
            return Difference(int(steps[at]), name, None, float(values[at]))
        reproduced = float(values[at]) if steps[at] == old[0][at] else None
        return Difference(int(old[0][at]), name, float(old[1][at]), reproduced)


def _counts(name: str) -> bool:
    return not name.startswith("time/")


def reproduce(
    store: Store, run: Stored, job: Job, folder: Path, on_text: Callable[[str], None], *, venv: bool
) -> Reproduction:
    """Run each stretch of the run with the code that first computed it. Stores nothing."""
    until = _last_sure_step(run)
    checker = Checker(metrics.read(store, [run.summary.id]).get(run.summary.id, {}), until)
    saved: dict[int, Saved] = {}
    changed, policy, difference = [], None, None
    for code, end in _stretches(run, until):
        python = virtual_envs.with_packages(code, run.details.host) if venv else None
        place = Place(records.write_code(store, code, folder), records.folder_of(run), python)
        with Supervisor(replace(job, pause_at_step=end), place) as supervisor:
            supervisor.on_output = on_text
            supervisor.accepted()
            supervisor.go(folder, saved)
            ready = supervisor.ready()
            changed += _machine_changes(run, ready) + (
                [] if venv else records.changed_packages(code)
            )
            for event in supervisor.events():
                match event:
                    case Progress(_, env_steps, new):
                        difference = checker.check(new, env_steps)
                        on_text(f"\rChecked {env_steps:,} of {until:,} steps")
                    case Restarted(from_step=step):
                        checker.rewind(step)
                    case Saved(seed):
                        saved = {seed: event}
                    case Artifact(_, name, data) if name == LAST_POLICY:
                        policy = data
                    case Ended(status="FAILED" | "INTERRUPTED", reason=reason) if (
                        event.exit_code is not None or not reason
                    ):
                        raise ServiceError(
                            f"The stored code did not get to the end.\n{reason or ''}"
                        )
                if difference:
                    break
        if difference:
            break
    difference = difference or checker.check({}, np.inf)
    if not difference and policy and run.summary.status == "COMPLETED":
        difference = _weights_difference(store, run, policy, until)
    points, changed = sum(checker.matched.values()), list(dict.fromkeys(changed))
    return Reproduction(run.summary.id, not difference, until, points, difference, changed)


def _last_sure_step(run: Stored) -> int:
    """A process that was killed may have stored only a part of what followed its checkpoint."""
    saved = [each.env_steps for each in records.past_of(run).checkpoints]
    step = run.summary.env_steps if run.summary.status == "FAILED" else max(saved, default=0)
    if not step:
        raise InputError(f"Run {run.summary.id} has not yet stored anything to reproduce.")
    return step


def _stretches(run: Stored, until: int) -> Iterator[tuple[StoredCode, int]]:
    """Each code whose work still stands, with the step at which it ends."""
    codes = run.details.codes
    for position, code in enumerate(codes):
        end = min([until, *(later.from_step for later in codes[position + 1 :])])
        if end > code.from_step:
            yield code, end


def _weights_difference(store: Store, run: Stored, policy: bytes, step: int) -> Difference | None:
    new = checkpoints.load_export(policy)
    if stored := files.content(store, run.details.artifacts.get(LAST_POLICY)):
        for path, old in checkpoints.load_export(stored).items():
            if not np.array_equal(old, new.get(path, ())):
                return Difference(step, f"{LAST_POLICY}: {path}", None, None)
    return None


def _machine_changes(run: Stored, ready: Ready) -> list[str]:
    from sacred.host_info import get_host_info

    now = get_host_info() | ready.machine
    return [
        f"{name} {attempt.machine[name]} → {now.get(name)}"
        for attempt in run.details.attempts
        for name in ("devices", "cores", "cpu", "interpreter")
        if name in attempt.machine and attempt.machine[name] != now.get(name)
    ]
