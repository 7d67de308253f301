"""The kinds of job in a batch. Whether one is done is read from the runs that it concerns."""

import json
import re
import statistics
from argparse import Namespace
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from experiment.commands import evaluate, sweep
from experiment.commands.shared import after_with, overrides_of
from experiment.commands.summary import print_outcomes
from experiment.commands.worker import serve
from experiment.config.layers import Layer, user_layers, values_of
from experiment.errors import InputError
from experiment.run import records
from experiment.run.jobs import job_from
from experiment.run.launch import Options, Outcome, checked, launch
from experiment.run.processes import Standby
from experiment.sweep.crew import Duty
from experiment.sweep.local_crew import LocalCrew
from experiment.sweep.subject import fingerprint, seeds_of
from experiment.terminal import note
from mongo import control, files, queue, reading, sweeps
from mongo.files import File
from mongo.opening import open_runs, open_store


class Done(NamedTuple):
    result: float | None = None
    exit_status: int = 0
    skipped: bool = False
    reason: str | None = None

    @property
    def status(self) -> str:
        if self.exit_status:
            return "INTERRUPTED" if self.exit_status > 128 else "FAILED"
        return "SKIPPED" if self.skipped else "COMPLETED"


@dataclass
class BatchJob:
    name: str
    args: Namespace
    earlier: dict[str, BatchJob]
    checker: Standby
    run_ids: list[int] = field(default_factory=list)
    """Once it has run: the runs that its name stands for."""
    layers: list[Layer] | None = None
    """Once it is checked: a config like that of those runs."""
    has_policies: bool = True

    def check(self) -> None:
        raise NotImplementedError

    def run(self) -> Done:
        raise NotImplementedError

    def _runs_of(self, name: str) -> list[int]:
        if name not in self.earlier:
            return [run.id for run in open_runs(self.args.url, name)[1]]
        if not self.earlier[name].run_ids:
            raise InputError(f"The job {name} has no completed runs.")
        return self.earlier[name].run_ids

    def _pinned(self, *, has_run: bool) -> Namespace:
        """The arguments, with a job's first run as `warm_start=NAME`, or until then none."""
        words = self.args.settings
        pairs = (word.partition("=")[::2] for word in words)
        parents = [
            x for key, x in pairs if key in ("warm_start", "warm_start.run") and x in self.earlier
        ]
        if parents and has_run:
            words = [word for word in words if not re.match(r"warm_start(\.run)?=", word)]
            words.append(f"warm_start={self._runs_of(parents[0])[0]}")
        elif parents:
            words = [word for word in words if not word.startswith("warm_start")]
        return Namespace(**vars(self.args) | {"settings": words})


class Train(BatchJob):
    """Its runs go through the queue, so a rerun goes on from their checkpoints."""

    def check(self) -> None:
        args = self.args
        if args.queue or args.unobserved or args.pdb or args.inline:
            raise InputError("A job cannot have -q, -u, -D or --inline.")
        self.layers = self._layers(has_run=False)
        checked(job_from(self.layers, args.url, trains=False), self.checker)

    def _layers(self, *, has_run: bool) -> list[Layer]:
        words = after_with(self._pinned(has_run=has_run).settings)
        return [Layer("job", {"group": self.name}), *user_layers(words)]

    def run(self) -> Done:
        layers = self._layers(has_run=True)
        settings = values_of(layers)
        store, token = open_store(self.args.url), f"job-{fingerprint(self.name, settings)}"

        def members() -> list[sweeps.Member]:
            return sweeps.members(store, [token]).get(token, [])

        def is_over() -> bool:
            return not any(run.status in ("QUEUED", "RUNNING") for run in members())

        if len(members()) < len(seeds := seeds_of(settings)):
            self._queue(layers, token)
        queue.again(store, [run.id for run in members()])
        if not (skipped := is_over()):
            with closing(LocalCrew(1)) as crew:
                duty = Duty(
                    self.args.url, len(seeds), f"launch={token}", quiet=False, serves_driver=True
                )
                status = serve(crew, duty, is_over)
        runs = members()
        print_outcomes(list(map(_outcome, runs)), as_json=False, next_steps=False)
        completed = [run for run in runs if run.status == "COMPLETED"]
        self.run_ids = [run.id for run in completed]
        result = statistics.fmean(run.result for run in completed) if completed else None
        return Done(result, 0 if skipped else status or int(completed != runs), skipped)

    def _queue(self, layers: list[Layer], token: str) -> None:
        args = self.args
        options = Options(
            args.url,
            args.name,
            args.comment,
            queue=True,
            enforce_clean=args.enforce_clean,
            quiet=True,
            notifies=False,
            token=token,
            standby=self.checker,
        )
        launch(job_from(layers, args.url, trains=False), options)


def _outcome(run: sweeps.Member) -> Outcome:
    reason = run.fail_trace if run.status == "FAILED" else None
    return Outcome(run.id, run.seed, run.status, run.result, run.env_steps, reason)


class Sweep(BatchJob):
    """Its name stands for the winner's runs on fresh seeds."""

    def check(self) -> None:
        self.args.name = self.args.name or self.name
        with sweep.requested(self._pinned(has_run=False)) as request:
            self.has_policies = not request.definition.is_outside
            request.subject.check()

    def run(self) -> Done:
        from experiment.commands.sweep_report import result_of

        ending = sweep.searched(self._pinned(has_run=True))
        result = result_of(ending, self.args)
        chosen = result["confirmation"] or result["best"]
        self.run_ids = chosen["run_ids"] if chosen and not result["exit_status"] else []
        return Done(result["score"], result["exit_status"], ending.was_finished)


class Evaluate(BatchJob):
    """Each run is measured, and gets the result as an artifact."""

    def check(self) -> None:
        args = self.args
        evaluate.check(args)
        self._changes = overrides_of(args.settings)
        records.check_changes_to_policy(self._changes)
        if args.run not in self.earlier:
            self._runs_of(args.run)
        elif not self.earlier[args.run].has_policies:
            raise InputError(
                f"{args.run} runs an outside program, and so has no policy to evaluate."
            )
        elif layers := self.earlier[args.run].layers:
            job = job_from([*layers, Layer("command line", self._changes)], args.url, trains=False)
            checked(job, self.checker)

    def run(self) -> Done:
        args, store = self.args, open_store(self.args.url)
        runs, means, skipped = reading.summaries(store, self._runs_of(args.run)), [], True
        for run in runs:
            asked = [args.episodes, args.policy, args.sampled, args.seed, args.video, run.env_steps]
            name = f"evaluation-{fingerprint(asked, self._changes)[:8]}.json"
            known = reading.details(store, [run.id], output=False)[run.id].artifacts.get(name)
            if data := files.content(store, known):
                result = json.loads(data)
            else:
                note(f"Evaluating run {run.id}.")
                result, skipped = evaluate.evaluated(args, run.id, films=run is runs[0]), False
                result |= {"job": self.name, "settings": self._changes}
                control.attach(
                    store, run.id, File(name, json.dumps(result).encode(), "application/json")
                )
            evaluate.print_result(result)
            means.append(result["mean"])
        self.run_ids = [run.id for run in runs]
        return Done(statistics.fmean(means), skipped=skipped)


KINDS: dict[str, type[BatchJob]] = {"train": Train, "sweep": Sweep, "evaluate": Evaluate}
