"""The kinds of job in a batch. Whether one is done is read from the runs that it concerns."""

import json
import statistics
from argparse import Namespace
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from experiment.commands import evaluate, sweep
from experiment.commands.shared import after_with, overrides_of
from experiment.commands.summary import print_outcomes
from experiment.commands.worker import serve
from experiment.config.layers import Layer, merged, user_layers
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
    earlier: dict[str, "BatchJob"]
    checker: Standby
    run_ids: list[int] = field(default_factory=list)
    """Once it has run: the runs that its name stands for."""
    layers: list[Layer] | None = None
    """Once it is checked: a config like that of those runs."""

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


class Train(BatchJob):
    """Its runs go through the queue, so a rerun goes on from their checkpoints."""

    def check(self) -> None:
        args = self.args
        if args.queue or args.unobserved or args.pdb or args.inline:
            raise InputError("A job cannot have -q, -u, -D or --inline.")
        self._given = [Layer("job", {"group": self.name}), *user_layers(after_with(args.settings))]
        self._settings = {key: value for key, (value, _) in merged(self._given).items()}
        self._parent, self.layers = str(self._settings.get("warm_start.run")), self._given
        if self._parent in self.earlier:
            self.layers = [*self._given, Layer("job", {"warm_start.run": None})]
        checked(job_from(self.layers, args.url, trains=False), self.checker)

    def run(self) -> Done:
        store, token = open_store(self.args.url), f"job-{fingerprint(self.name, self._settings)}"

        def members() -> list[sweeps.Member]:
            return sweeps.members(store, [token]).get(token, [])

        def is_over() -> bool:
            return not any(run.status in ("QUEUED", "RUNNING") for run in members())

        if len(members()) < len(seeds := seeds_of(self._settings)):
            self._queue(token)
        queue.again(store, [run.id for run in members()])
        if not (skipped := is_over()):
            with closing(LocalCrew(1)) as crew:
                duty = Duty(
                    self.args.url, len(seeds), f"launch={token}", quiet=False, serves_driver=True
                )
                status = serve(crew, duty, is_over)
        runs = members()
        print_outcomes(
            [
                Outcome(
                    x.id,
                    x.seed,
                    x.status,
                    x.result,
                    x.env_steps,
                    x.fail_trace if x.status == "FAILED" else None,
                )
                for x in runs
            ],
            as_json=False,
            next_steps=False,
        )
        completed = [run for run in runs if run.status == "COMPLETED"]
        self.run_ids = [run.id for run in completed]
        result = statistics.fmean(run.result for run in completed) if completed else None
        return Done(result, 0 if skipped else status or int(completed != runs), skipped)

    def _queue(self, token: str) -> None:
        args, layers = self.args, self._given
        if self._parent in self.earlier:
            # Of several seeds, the first.
            layers = [*layers, Layer("job", {"warm_start.run": self._runs_of(self._parent)[0]})]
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


class Sweep(BatchJob):
    """Its name stands for the winner's runs on fresh seeds."""

    def check(self) -> None:
        self.args.name = self.args.name or self.name
        with sweep.requested(self.args) as request:
            request.subject.check()

    def run(self) -> Done:
        from experiment.commands.sweep_report import result_of

        ending = sweep.searched(self.args)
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
