"""Keeping a job going through the death, hanging or planned replacement of its process."""

import faulthandler
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

from experiment.config.layers import RECORD, layer
from experiment.errors import InputError, StartError
from experiment.run import stored_code
from experiment.run.health import Allowance, Watchdog, described
from experiment.run.messages import (
    Accepted,
    Crashed,
    Ended,
    Event,
    Exited,
    Go,
    Job,
    Output,
    Progress,
    Ready,
    Refused,
    Restarted,
    Saved,
    Stop,
)
from experiment.run.processes import Child, Inline, Place, Standby, Trainer

_POLL_SECONDS = 0.1
_STOP_SECONDS = 60.0
_START_SECONDS = 900.0


class Supervisor:
    """Starts the training at once. Call `accepted`, `go`, `ready` and `events`, in that order."""

    def __init__(
        self,
        job: Job,
        place: Place | None = None,
        *,
        inline: bool = False,
        debug: bool = False,
        standby: Standby | None = None,
    ) -> None:
        self.on_output: Callable[[str], None] = lambda _: None
        self.abandons: Callable[[], bool] = lambda: False
        """Whether to give up waiting for a training that has not begun."""
        self._job, self._place = replace(job, stays=standby is not None), place or Place()
        self._inline, self._standby = inline or debug, standby
        self._trainer = self._started(self._job, post_mortem=debug)
        self._is_over = False
        self._watchdog, self._allowance = Watchdog(0.0), Allowance()
        self._folder: Path | None = None
        self._ready: Ready | None = None
        self._training = False
        self._open: set[int] = set()
        self._saved: dict[int, list[Saved]] = {}
        self._stopped: frozenset[int] = frozenset()
        self._stop_deadline: float | None = None
        self._paused: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._standby and self._is_over and isinstance(self._trainer, Child):
            self._standby.keep(self._trainer)
        else:
            self._trainer.signal(signal.SIGKILL)

    def _started(self, job: Job, *, post_mortem: bool = False) -> Trainer:
        if self._inline:
            return Inline(job, post_mortem=post_mortem)
        child = self._standby.take(self._place) if self._standby else Child(self._place)
        child.send(job)
        return child

    def accepted(self) -> Accepted:
        accepted = self._until(Accepted)
        self._open = set(accepted.seeds)
        self._allowance.max_restarts = accepted.config["supervisor"]["max_restarts"]
        self._watchdog.limit_seconds = accepted.config["supervisor"]["hang_seconds"]
        # A later process gets the very same config, whatever happens to files and presets.
        self._job = replace(self._job, layers=[(RECORD, layer(RECORD, accepted.config).values)])
        return accepted

    def go(self, folder: Path, saved: Mapping[int, Saved]) -> None:
        """Let the training begin, from the checkpoints in `folder` for the seeds that have one."""
        self._folder, self._saved = folder, {seed: [each] for seed, each in saved.items()}
        self._send_go()

    def ready(self) -> Ready:
        self._ready, self._training = self._until(Ready), True
        self._job = replace(self._job, lanes=self._ready.machine["lanes"])
        self._is_over = not self._job.trains
        return self._ready

    def stop(self, seeds: frozenset[int] | None = None) -> None:
        """Have seeds save and end. Asking again for all of them kills the process."""
        if seeds is None:
            again = self._stop_deadline is not None
            self._stop_deadline = time.monotonic() + (0 if again else _STOP_SECONDS)
        elif seeds <= self._stopped:
            return
        self._stopped |= self._open if seeds is None else seeds
        self._trainer.send(Stop(self._stopped))

    def dump_stacks(self) -> None:
        """Put every thread's stack, here and in the child, into the output."""
        with tempfile.TemporaryFile("w+") as file:
            faulthandler.dump_traceback(file)
            file.seek(0)
            self.on_output(f"The supervisor's stacks:\n{file.read()}")
        if not self._inline:
            self.on_output("The training process's stacks:\n")
            self._trainer.signal(signal.SIGUSR1)

    def events(self) -> Iterator[Event | None]:
        """Events until every seed has `Ended`, and None at times in between."""
        while self._open:
            event = self._next()
            if isinstance(event, Exited):
                yield from self._after_exit(event.exit_code)
            elif isinstance(event, Crashed | Refused):
                reason = event.trace if isinstance(event, Crashed) else event.message
                yield from self._end_all("FAILED", reason, 1)
            elif isinstance(event, Ended) and self._goes_on(event):
                self._paused.add(event.seed)
            else:
                self._note(event)
                self._is_over = not self._open
                yield event

    def _goes_on(self, ended: Ended) -> bool:
        return ended.status == "PAUSED" and self._steps(ended.seed) != self._job.pause_at_step

    def _next(self) -> Event | None:
        event = self._trainer.receive(_POLL_SECONDS)
        hangs = self._watchdog.hangs(0.0 if self._training else _START_SECONDS)
        if isinstance(event, Output):
            self.on_output(event.text)
        elif event is not None:
            self._watchdog.heard(working=isinstance(event, Progress))
            return event
        if hangs and not self._inline:
            self._kill_hung()
        if self._stop_deadline is not None and time.monotonic() > self._stop_deadline:
            self._trainer.signal(signal.SIGKILL)
        return None

    def _kill_hung(self) -> None:
        self.on_output(f"No sign of training for {self._watchdog.silent_seconds:.0f} s.\n")
        self._watchdog.heard(working=False)
        self._trainer.signal(signal.SIGUSR1)
        time.sleep(0.2)  # For the stacks to be written.
        self._trainer.signal(signal.SIGKILL)

    def _until[Awaited: (Accepted, Ready)](self, kind: type[Awaited]) -> Awaited:
        while not isinstance(event := self._next(), kind):
            if isinstance(event, Refused):
                self._is_over = True
                raise InputError(event.message)
            if self.abandons():
                raise StartError("The run was given up before it started.")
            if isinstance(event, Crashed):
                raise StartError(f"The run could not start.\n{event.trace}")
            if isinstance(event, Exited):
                if reason := self._reason_to_give_up(event.exit_code):
                    raise StartError(reason)
                self._restart()
        return event

    def _note(self, event: Event | None) -> None:
        if isinstance(event, Ready):
            self._training = True
        elif isinstance(event, Ended):
            self._open.discard(event.seed)
        elif isinstance(event, Progress):
            self._allowance.reached("trained", event.seed, event.env_steps)
        elif isinstance(event, Saved) and event.env_steps > self._steps(event.seed):
            self._allowance.reached("saved", event.seed, event.env_steps)
            saved = self._saved.setdefault(event.seed, [])
            saved.append(event)
            # The one before the last may still be on its way to the database.
            if len(saved) > 2 and self._folder:
                (self._folder / saved.pop(0).file).unlink(missing_ok=True)

    def _steps(self, seed: int) -> int:
        return self._saved[seed][-1].env_steps if seed in self._saved else 0

    def _after_exit(self, exit_code: int) -> Iterator[Event]:
        paused, self._paused = self._paused >= self._open, set()
        if self._open <= self._stopped:
            yield from self._end_all("INTERRUPTED", None, exit_code)
        elif not paused and (reason := self._reason_to_give_up(exit_code)):
            yield from self._end_all("FAILED", reason, exit_code)
        else:
            self._restart()
            for seed in sorted(self._open):
                yield Restarted(seed, self._steps(seed), exit_code)

    def _reason_to_give_up(self, exit_code: int) -> str | None:
        death = f"The training process {described(exit_code)}."
        if reason := self._allowance.spend():
            return f"{death} {reason}"
        self.on_output(f"{death} Restarting it from the last checkpoint.\n")
        return None

    def _restart(self) -> None:
        job = replace(self._job, seeds=sorted(self._open) or self._job.seeds)
        ready = None if self._inline else self._ready
        if ready and self._folder and not self._place.stored_code and stored_code.edited(ready):
            self.on_output("Source files have been edited. Going on with the recorded ones.\n")
            folder = stored_code.write(stored_code.by_import_path(ready), self._folder)
            self._place, self._standby = self._place._replace(stored_code=folder), None
        self._trainer = self._started(job)
        self._training = False
        self._trainer.send(Stop(self._stopped))
        self._send_go()

    def _send_go(self) -> None:
        if self._folder:
            files = {seed: self._saved[seed][-1].file for seed in self._open & self._saved.keys()}
            self._trainer.send(Go(str(self._folder), files))

    def _end_all(self, status: str, reason: str | None, exit_code: int) -> Iterator[Ended]:
        seeds, self._open = sorted(self._open), set()
        return (Ended(seed, status, None, reason, exit_code) for seed in seeds)
