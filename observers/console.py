"""The Sacred observer that shows progress: a bar on a terminal, and plain lines elsewhere."""

import io
import logging
import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from typing import Any, TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column

from mongo.records import Ending
from mongo.series import Points
from observers.base import SeedObserver
from observers.transcript import tidy

_SPEED_WINDOW_SECONDS = 10.0
_PLAIN_SECONDS = (2.0, 60.0)
"""Plain lines come this far apart at first, and at most."""
_RETURNS = ("train/return", "eval/return")


class _Nowhere(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


class Display(logging.Handler):
    """Where a launch talks to its user. A closed pipe or terminal does not end the run."""

    def __init__(self, stream: TextIO | None, *, animated: bool = True) -> None:
        """Without a stream, it shows nothing."""
        super().__init__()
        self._silent, self.stream = stream is None, stream or _Nowhere()
        self.animated = animated and self.stream.isatty()
        self.console = Console(
            file=self.stream, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._partial_line = ""

    def write(self, text: str) -> None:
        with suppress(OSError):
            if self.animated:
                # Only whole lines can be put above the bar.
                lines, newline, self._partial_line = tidy(self._partial_line + text).rpartition(
                    "\n"
                )
                self.console.out(lines + newline, end="")
            else:
                self.stream.write(text)
                self.stream.flush()

    def warn(self, message: str) -> None:
        with suppress(OSError):
            if self.animated:
                self.console.out(message, style="yellow")
            else:
                print(message, file=sys.stderr, flush=True)

    def waiting(self, activity: str) -> AbstractContextManager[Any]:
        return self.console.status(activity) if self.animated else nullcontext()

    def emit(self, record: logging.LogRecord) -> None:
        self.warn(record.getMessage())

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Show Rollbook's warnings here."""
        if not self._silent:
            logging.getLogger("rollbook").addHandler(self)
        try:
            yield
        finally:
            logging.getLogger("rollbook").removeHandler(self)


class ProgressObserver(SeedObserver):
    """Shows all seeds as one: steps, speed, time left and mean returns."""

    priority = 20

    def __init__(self, display: Display, starts: Mapping[int, int], env_steps: int) -> None:
        self._display, self._env_steps = display, env_steps
        self._steps, self._going = dict(starts), set(starts)
        self._returns: dict[str, dict[int, float]] = {name: {} for name in _RETURNS}
        self._trained = 0
        self._history: deque[tuple[float, int]] = deque()
        self._started = time.monotonic()
        self._due = self._started + (0 if display.animated else _PLAIN_SECONDS[0])
        self._bar = Progress(
            BarColumn(bar_width=None, table_column=Column(ratio=1, min_width=6)),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=display.console,
            expand=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not display.animated,
        )
        self._task = self._bar.add_task("", total=1.0)

    def started_event(self, *_: Any, **__: Any) -> None:
        self._bar.start()

    def seed_metrics(self, seed: int, env_steps: int, metrics: Mapping[str, Points]) -> None:
        self._trained += max(0, env_steps - self._steps[seed])
        self._steps[seed] = env_steps
        for name in metrics.keys() & self._returns.keys():
            self._returns[name][seed] = float(metrics[name].values.mean())
        self._note_speed(metrics)
        if time.monotonic() >= self._due:
            self._show()

    def seed_restarted(self, seed: int, from_step: int, exit_code: int) -> None:
        self._steps[seed] = from_step

    def seed_ended(self, seed: int, ending: Ending, exit_code: int | None = None) -> None:
        self._going.discard(seed)
        if not self._going:
            self._show()
            self._close()

    def failed_event(self, *_: Any, **__: Any) -> None:
        self._close()

    def _close(self) -> None:
        if self._display.animated:
            with suppress(OSError):
                self._bar.stop()

    def _note_speed(self, metrics: Mapping[str, Points]) -> None:
        """Go by when the steps were taken, since events can arrive in a burst."""
        for points in list(metrics.values())[:1]:
            self._history.append((points.timestamps[-1].astype(float) / 1000, self._trained))
        while (
            len(self._history) > 2
            and self._history[-1][0] - self._history[1][0] > _SPEED_WINDOW_SECONDS
        ):
            self._history.popleft()

    def _show(self) -> None:
        now, mean_steps = time.monotonic(), sum(self._steps.values()) / len(self._steps)
        share = mean_steps / self._env_steps if self._env_steps else 0.0
        if self._display.animated:
            self._bar.update(self._task, completed=share, description="  ".join(self._facts()))
            self._due = now + 0.2
        else:
            facts = [f"{share:4.0%}", f"step {mean_steps:,.0f}", *self._facts()]
            self._display.write("  ".join(facts) + "\n")
            self._due = now + min(
                max((now - self._started) / 5, _PLAIN_SECONDS[0]), _PLAIN_SECONDS[1]
            )

    def _facts(self) -> Iterator[str]:
        (then, before), (now, after) = (
            (self._history[0], self._history[-1]) if self._history else ((0.0, 0),) * 2
        )
        if now > then and after > before:
            speed = (after - before) / (now - then)
            left = sum(self._env_steps - self._steps[seed] for seed in self._going) / speed
            yield f"{speed:,.{0 if speed >= 10 else 2}f} steps/s"
            if self._going:
                yield f"{timedelta(seconds=round(left))} left"
        for name, by_seed in self._returns.items():
            if by_seed:
                label = name.partition("/")[0] if self._display.animated else name
                yield f"{label} {statistics.fmean(by_seed.values()):.4g}"
