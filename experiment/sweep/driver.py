"""Deciding which trials a sweep runs, which it prunes, and which wins. Workers run them."""

import json
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from experiment.errors import InputError
from experiment.run.launch import Options
from experiment.sweep import judging, space
from experiment.sweep.definition import MAX_TRIALS, Definition
from experiment.sweep.search import Search
from experiment.sweep.subject import Subject, seeds_of
from mongo import queue, sweeps
from mongo.store import Store
from mongo.sweeps import Member, Sweep, Trial

_REMOVED = "Its runs were removed."
_UNSCORED = ("FAILED", "STOPPED")


@dataclass(frozen=True)
class Plan:
    definition: Definition
    subject: Subject
    cap: int | None
    """The most trials, earlier ones included."""
    confirmation_seeds: int
    url: str | None


class Driver:
    """Every change is stored before it takes effect, so a new driver goes on where one died."""

    def __init__(
        self, store: Store, sweep: Sweep, plan: Plan, workers: int, on_end: Callable[[Trial], None]
    ) -> None:
        self._store, self._sweep, self._plan, self._on_end = store, sweep, plan, on_end
        self._definition = plan.definition
        self.trials = sweeps.trials(store, sweep)
        self.gave_up: str | None = None
        self.members: dict[int, list[Member]] = {}
        """The runs of the trials that are going, as last seen."""
        self._failures_in_a_row = 0
        # A suggestion that waits in the queue learns nothing from the trials that end meanwhile.
        self._ahead = max(1, workers // 4 if self._definition.method == "bayes" else workers)
        self._cells: deque[dict[str, Any]] = deque()
        if self._definition.method == "grid":
            self._lay_out_grid()
        searched = [x for x in self.trials if not (x.confirms or x.dropped)]
        self._notice_removals()
        self._any_completed = any(each.state == "COMPLETED" for each in searched)
        # If nothing has worked, the fault lay with the set-up and not with the parameters.
        repeats_failures = self._definition.method == "grid" or not self._any_completed
        again = _UNSCORED if repeats_failures else ("STOPPED",)
        self._retries = deque(each for each in searched if each.state in again)
        self._active = {x.number: x for x in self.trials if x.state == "RUNNING" and not x.dropped}
        self._search = Search(self._definition, searched)
        self._begun, self._confirmed = len(searched), False
        self._best = sweeps.winner(sweep, self.trials)
        self._cancel([x for x in self.trials if x.number not in self._active])

    @property
    def total(self) -> int | None:
        """How many trials the search will have, unless it reaches its target."""
        grid = self._begun + len(self._cells) if self._definition.method == "grid" else None
        limits = [each for each in (grid, self._plan.cap) if each is not None]
        return max(min(limits), self._begun) if limits else None

    @property
    def ended(self) -> int:
        going = sum(not each.confirms for each in self._active.values())
        return self._begun - going - len(self._retries)

    def turn(self) -> bool:
        """Judge the trials that are going, and queue one more. False once there is nothing left."""
        found = sweeps.members(self._store, map(self._token, self._active.values()))
        for trial in list(self._active.values()):
            members = found.get(self._token(trial), [])
            if len(members) == len(trial.seeds):
                self._judge(trial, members)
            elif trial.run_ids:
                self._end(trial, "STOPPED", _REMOVED)
            else:
                self._queue(trial)
        waiting = [x for x in self._active.values() if self._waits(x)]
        if self._is_over():
            self._withdraw([x for x in waiting if not x.confirms])
        elif len(waiting) < self._ahead and (new := self._next()):
            self._start(new)
        if not self._active and not self._has_more():
            self._confirm()
        return bool(self._active) or self._has_more()

    @property
    def is_behind(self) -> bool:
        """Whether another turn would queue a trial at once."""
        waiting = sum(map(self._waits, self._active.values()))
        return waiting < self._ahead and self._has_more()

    def _waits(self, trial: Trial) -> bool:
        members = self.members.get(trial.number, [])
        return all(each.status == "QUEUED" for each in members)

    def _lay_out_grid(self) -> None:
        cells = {_identity(each): each for each in space.cells(self._definition.of_trial)}
        for trial in self.trials:
            if not trial.confirms:
                dropped = cells.pop(_identity(trial.parameters), None) is None
                if dropped != trial.dropped:
                    trial.dropped = dropped
                    trial.state = "STOPPED" if trial.state == "RUNNING" else trial.state
                    sweeps.save(self._store, self._sweep, trial)
        self._cells = deque(cells.values())

    def _notice_removals(self) -> None:
        """A score counts only as long as the runs behind it are there."""
        completed = [each for each in self.trials if each.state == "COMPLETED"]
        found = sweeps.members(self._store, map(self._token, completed))
        for trial in completed:
            if len(found.get(self._token(trial), [])) < len(trial.seeds):
                trial.state, trial.scores, trial.reason = "STOPPED", [], _REMOVED
                sweeps.save(self._store, self._sweep, trial)

    def _is_over(self) -> bool:
        target = self._definition.metric.target if self._definition.metric else None
        if self.gave_up or target is None or self._best is None:
            return bool(self.gave_up)
        score = self._best.score or 0.0
        return score >= target if self._sweep.maximises else score <= target

    def _has_new(self) -> bool:
        return self._begun < (self.total or MAX_TRIALS)

    def _has_more(self) -> bool:
        return not self._is_over() and (self._has_new() or bool(self._retries))

    def _next(self) -> Trial | None:
        """New trials come before repeats, which might fail again and end the sweep."""
        number = len(self.trials) + 1
        if self._has_new():
            if self._cells:
                parameters, draws = self._cells.popleft(), self._search.begin(number)
            else:
                parameters, draws = self._search.suggest(number)
            self._begun += 1
            settings = self._plan.subject.settings(parameters)
            seeds = self._definition.seeds or seeds_of(settings)
            self.trials.append(Trial(number, parameters, draws, settings, seeds))
            return self.trials[-1]
        if self._retries:
            trial = self._again(self._retries.popleft())
            self._search.begin(trial.number, trial.draws)
            return trial
        return None

    def _again(self, trial: Trial) -> Trial:
        fresh = replace(trial, state="RUNNING", rungs=[], run_ids=[], reason=None, scores=[])
        fresh.tries += 1
        self.trials[trial.number - 1] = fresh
        return fresh

    def _confirm(self) -> None:
        """Repeat the winner on seeds above all that the search has used."""
        if self._confirmed or self.gave_up or not (self._best and self._plan.confirmation_seeds):
            return
        best, self._confirmed = self._best, True
        used = {seed for each in self.trials if not each.confirms for seed in each.seeds}
        first = max(used) + 1 if max(used) < 2**31 else 10**6
        seeds = list(range(first, first + self._plan.confirmation_seeds))
        if earlier := sweeps.confirmation(best, self.trials):
            if len(earlier.seeds) == len(seeds) and used.isdisjoint(earlier.seeds):
                if earlier.state in _UNSCORED:
                    self._start(self._again(earlier))
                return
            earlier.dropped = True
            sweeps.save(self._store, self._sweep, earlier)
        number = len(self.trials) + 1
        self.trials.append(
            Trial(number, best.parameters, {}, best.settings, seeds, confirms=best.number)
        )
        self._start(self.trials[-1])

    def _start(self, trial: Trial) -> None:
        trial.command = self._plan.subject.command(trial.settings, trial.seeds)
        self._active[trial.number] = trial
        self._queue(trial)

    def _queue(self, trial: Trial) -> None:
        sweeps.save(self._store, self._sweep, trial)
        pruned = self._definition.early_terminate and not trial.confirms
        meta = {"sweep": self._sweep.name, "trial": trial.number}
        meta |= {"watched_metric": self._sweep.metric} if pruned else {}
        options = Options(
            self._plan.url,
            name=self._definition.project,
            comment=self._definition.description,
            meta=meta,
            token=self._token(trial),
        )
        group = (
            f"{self._sweep.name}/{f'{trial.confirms}-fresh' if trial.confirms else trial.number}"
        )
        try:
            self._plan.subject.queue(trial.settings, trial.seeds, group, options)
        except InputError as error:
            self._end(trial, "FAILED", str(error))

    def _token(self, trial: Trial) -> str:
        return f"{self._sweep.id}-{trial.number}-{trial.tries}"

    def _judge(self, trial: Trial, members: list[Member]) -> None:
        if members == self.members.get(trial.number):
            return
        if not trial.run_ids:
            trial.run_ids = [each.id for each in members]
            sweeps.save(self._store, self._sweep, trial)
        statuses = {each.status for each in members}
        if failed := next((each for each in members if each.status == "FAILED"), None):
            cause = failed.fail_trace.strip().rpartition("\n")[2]
            self._end(trial, "FAILED", f"Run {failed.id}: {cause}")
        elif "INTERRUPTED" in statuses:
            self._end(trial, "STOPPED", "One of its runs was stopped.")
        elif statuses == {"COMPLETED"}:
            self._complete(trial, members)
        else:
            prunable = self._definition.early_terminate and all(x.env_steps for x in members)
            if prunable and self._falls_behind(trial, self._curves(members)):
                self._end(trial, "PRUNED")
            else:
                self.members[trial.number] = members

    def _curves(self, members: list[Member]) -> list[list[float]]:
        return judging.curves(self._store, members, self._sweep.metric or "")

    def _complete(self, trial: Trial, members: list[Member]) -> None:
        if self._sweep.metric:
            curves = self._curves(members)
            if flaw := judging.flaw(self._store, members, curves, self._sweep.metric):
                return self._end(trial, "FAILED", flaw)
            # Its scores at the brackets count for other trials, but a finished one is kept.
            self._falls_behind(trial, curves)
            trial.scores = [each[-1] for each in curves]
        return self._end(trial, "COMPLETED")

    def _falls_behind(self, trial: Trial, curves: list[list[float]]) -> bool:
        if not (hyperband := self._definition.early_terminate) or trial.confirms:
            return False
        scores = judging.rung_scores(curves, hyperband, maximises=self._sweep.maximises)
        for rung in range(len(trial.rungs), len(scores)):
            trial.rungs.append(scores[rung])
            if self._search.prunes(trial.number, rung, scores[rung]):
                return True
            sweeps.save(self._store, self._sweep, trial)
        return False

    def _end(self, trial: Trial, state: str, reason: str | None = None) -> None:
        trial.state, trial.reason = state, reason
        sweeps.save(self._store, self._sweep, trial)
        if state != "COMPLETED":
            self._cancel([trial])
        del self._active[trial.number]
        self.members.pop(trial.number, None)
        if not trial.confirms:
            self._search.end(trial)
            self._best = sweeps.winner(self._sweep, filter(None, [self._best, trial]))
            self._any_completed |= state == "COMPLETED"
            # A cell that fails again beside others that work is no news.
            if state != "STOPPED" and not (trial.tries > 1 and self._any_completed):
                self._failures_in_a_row = (self._failures_in_a_row + 1) * (state == "FAILED")
            if self._failures_in_a_row >= self._definition.max_failures and not self.gave_up:
                self.gave_up = f"{self._failures_in_a_row} trials in a row have failed. {reason}"
        self._on_end(trial)

    def _withdraw(self, trials: list[Trial]) -> None:
        for trial in trials:
            self._end(trial, "STOPPED", "The search ended before it began.")

    def _cancel(self, trials: Iterable[Trial]) -> None:
        found = sweeps.members(self._store, map(self._token, trials)).values()
        going = [x.id for each in found for x in each if x.status in ("QUEUED", "RUNNING")]
        queue.cancel(self._store, going)


def _identity(parameters: dict[str, Any]) -> str:
    return json.dumps(parameters, sort_keys=True)
