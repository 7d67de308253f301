"""Running an outside program as a recorded run."""

import math
import signal
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from experiment.errors import suggestion
from experiment.run import provenance, records
from experiment.run.launch import Options, Outcome
from experiment.run.sacred_run import run_in_sacred
from experiment.sweep import macros
from experiment.sweep.executing import execute
from experiment.sweep.metric_lines import MetricLines
from mongo.control import Stored
from mongo.records import Ending
from mongo.series import Points
from mongo.spool import Spool
from mongo.store import Document, Store
from observers.console import Display
from observers.recorder import Brief, Recorder
from observers.secrets import Redactor
from observers.transcript import Transcript


class Program(NamedTuple):
    """What a run's `meta.program` holds."""

    command: list[str]
    """For people."""
    words: list[list[macros.Word]]
    prefix: str
    metric: str | None
    timeout_seconds: float | None


def queue(
    store: Store, config: Document, seed: int, sources: Mapping[str, Path], options: Options
) -> None:
    """Create a QUEUED run, whose `options.meta` holds a `Program`."""
    origin = provenance.of_program(sources)
    brief = Brief([seed], origin.code, artifacts=origin.artifacts, token=options.token)
    observers = [Recorder(store, None, brief)]
    run_in_sacred(
        list, config | {"seed": seed}, origin, {}, observers, replace(options, queue=True)
    )


class OutsideRun:
    """One attempt. A program has no checkpoint of ours, so each attempt starts over."""

    def __init__(self, store: Store, run: Stored, spool: Spool, options: Options) -> None:
        assert run.past
        self._run, self._options, self._seed = run, options, run.summary.config["seed"]
        self._program = Program(**run.details.meta["program"])
        self._command = macros.filled(self._program.words, spool.folder)
        self._lines, self._transcript = MetricLines(self._program.prefix), Transcript()
        self._display = Display(None if options.quiet else sys.stderr, animated=False)
        secrets = macros.variables(self._program.words)
        self._redact = Redactor(secrets=secrets)
        brief = Brief(
            [self._seed],
            provenance.NOTHING.code,
            pasts={self._seed: run.past},
            transcript=self._transcript,
            secrets=secrets,
            watched_metric=run.details.meta.get("watched_metric"),
        )
        self._recorder = Recorder(store, spool, brief)
        self._outcome = Outcome(run.summary.id, self._seed, "QUEUED", None, 0)
        self._cause: str | None = None
        self._deadline = time.monotonic() + (self._program.timeout_seconds or math.inf)

    def run(self) -> Outcome:
        summary = self._run.summary
        options = replace(self._options, name=summary.name)
        run_in_sacred(self._main, summary.config, provenance.NOTHING, {}, [self._recorder], options)
        return self._outcome

    def _main(self) -> None:
        if self._must_stop():
            return self._end(0)
        environment = {"ROLLBOOK_SEED": str(self._seed), "ROLLBOOK_RUN": str(self._outcome.id)}
        folder = records.folder_of(self._run)
        code = execute(self._command, folder, environment, self._take, self._must_stop)
        self._measure("\n")
        # Slurm signals every process of a job, and the program may hear of it before we do.
        if code == 128 + signal.SIGTERM and self._options.leave and not self._cause:
            self._cause = "QUEUED" if self._options.leave.wait(0.5) else None
        return self._end(code)

    def _must_stop(self) -> bool:
        courier, leave = self._recorder.courier, self._options.leave
        causes = {
            "INTERRUPTED": courier.asked_to_stop or courier.lost,
            "QUEUED": leave and leave.is_set(),
            "FAILED": time.monotonic() > self._deadline,
        }
        self._cause = self._cause or next((name for name, holds in causes.items() if holds), None)
        return self._cause is not None

    def _take(self, text: str) -> None:
        self._transcript.write(text)
        self._display.write(text)
        self._measure(text)

    def _measure(self, text: str) -> None:
        for step, numbers, texts in self._lines.read(text):
            points = {name: Points.now(step, x) for name, x in numbers.items()}
            self._recorder.seed_metrics(self._seed, step, points)
            self._recorder.seed_info(self._seed, {"last_texts": texts} if texts else {})
            self._outcome = self._outcome._replace(env_steps=step)

    def _end(self, code: int) -> None:
        for problem, lines in self._lines.problems.items():
            self._take(f"Rollbook skipped {lines} of these values or lines: {problem}\n")
        reason = None if self._cause in ("INTERRUPTED", "QUEUED") else self._failure(code)
        status = "FAILED" if reason else self._cause or "COMPLETED"
        result = self._lines.last.get(self._program.metric or "") if status == "COMPLETED" else None
        self._outcome = self._outcome._replace(status=status, result=result, reason=reason)
        self._recorder.seed_info(self._seed, {"exit_code": code})
        trace = reason.splitlines(keepends=True) if reason else None
        self._recorder.seed_ended(
            self._seed, Ending(status, datetime.now(UTC), result, trace), code
        )

    def _failure(self, code: int) -> str | None:
        metric, last = self._program.metric, self._lines.last
        if self._cause == "FAILED":
            return (
                f"The program was stopped after timeout_seconds, {self._program.timeout_seconds:g}."
            )
        if code:
            ending = self._redact.text(self._transcript.text()).strip().rpartition("\n")[2][:300]
            return f"The program exited with status {code}. {ending}".strip()
        if metric and metric not in last:
            hint = suggestion(metric, last) or f' Print: {self._program.prefix} {{"{metric}": 0.5}}'
            return f"The program did not report {metric}.{hint}"
        if metric and not math.isfinite(last[metric]):
            return f"The program's last {metric} is {last[metric]}."
        return None
