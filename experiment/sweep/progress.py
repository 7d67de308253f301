"""What a sweep shows while it runs: a line for each trial that ends, above one of status."""

import sys
import time
from contextlib import ExitStack
from typing import Self

from rich.text import Text

from experiment.sweep.driver import Driver
from experiment.terminal import counted, id_ranges, program, safe, shown
from mongo.sweeps import Sweep, Trial
from observers.console import Display

_PLAIN_EVERY_SECONDS = 60.0


class Progress:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._display, self._stack = sweep, Display(sys.stderr), ExitStack()
        self._said_at, self.trials_ended = time.monotonic(), 0

    def __enter__(self) -> Self:
        self._stack.enter_context(self._display.logging())
        self._status = self._stack.enter_context(self._display.waiting("Starting"))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def begin(self, driver: Driver, workers: int) -> None:
        self._driver, sweep = driver, self._sweep
        facts = [counted(driver.total, "trial") if driver.total else "no limit on trials"]
        facts += [f"{driver.ended:,} done"] if driver.trials else []
        facts += [f"{'maximising' if sweep.maximises else 'minimising'} {sweep.metric}"] * bool(
            sweep.metric
        )
        facts += [counted(workers, "worker")]
        verb = "Continuing" if driver.trials else "Starting"
        self._say(f"{verb} the sweep {sweep.name}: {', '.join(facts)}.")
        if driver.ended == driver.total:
            self._say("Its search is over. Another --name starts a new one.")
        if not driver.total:
            self._say("Without run_cap, it goes on until Ctrl-C. Then --trials N finishes it.")
        if not workers:
            self._say(f"On any machine, start workers with: {program()} worker sweep={sweep.name}")

    def trial_ended(self, trial: Trial) -> None:
        self.trials_ended += 1
        name = (
            f"Trial {trial.confirms} on fresh seeds" if trial.confirms else f"Trial {trial.number}"
        )
        values = (f"{key}={shown(trial.parameters[key])}" for key in self._sweep.searched)
        parts = [name, trial.state, shown(trial.last_seen), *values]
        parts += [f"(run {id_ranges(trial.run_ids)})"] if trial.run_ids else []
        self._say("  ".join(parts) + (f"\n  {trial.reason}" if trial.reason else ""))

    def show(self) -> None:
        driver = self._driver
        runs = [run for members in driver.members.values() for run in members]
        going = [run for run in runs if run.status == "RUNNING"]
        line = f"{driver.ended:,}{f' of {driver.total:,}' if driver.total else ''} trials done"
        line += (
            f", run {id_ranges(run.id for run in going)} going"
            if going
            else ", waiting for a worker"
        )
        line += f" at step {min(run.env_steps for run in going):,} or later" if going else ""
        if self._status:
            self._status.update(Text(line))
        elif time.monotonic() > self._said_at + _PLAIN_EVERY_SECONDS:
            self._say(line)

    def _say(self, text: str) -> None:
        self._said_at = time.monotonic()
        self._display.write(safe(text, lines=True) + "\n")
