"""What is asked of a set of workers, wherever they run."""

import math
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from experiment.run.launch import Outcome
from experiment.terminal import note


@dataclass(frozen=True)
class Duty:
    """What each worker is to do."""

    url: str | None
    at_once: int
    """The most seeds in one launch."""
    selector: str | None = None
    count: int | None = None
    """The most runs to take."""
    idle_seconds: float = math.inf
    quiet: bool = True
    serves_driver: bool = False
    """Whether a driver decides when there have been too many failures."""


class Crew(Protocol):
    size: int
    cores_each: int

    def start(self, duty: Duty, on_change: Callable[[], None]) -> None:
        """`on_change` may be called, on any thread, when a launch or a worker has ended."""

    def wake(self) -> None:
        """There is new work."""

    def is_working(self) -> bool:
        """Whether any worker is left. The error that has ended one is raised here."""

    def dismiss(self) -> None:
        """Have every worker put its runs back and end, without waiting for that."""

    def outcomes(self) -> list[Outcome]:
        """Of the runs that the workers have taken."""

    def close(self) -> None:
        """Let go of all processes."""


def wind_down(crew: Crew, stops: deque[int]) -> int:
    """Dismiss the workers, and wait for them. Returns the signal that has come, if any."""
    if stops:
        note(f"{signal.Signals(stops[0]).name}: putting the runs back into the queue.")
    crew.dismiss()
    while crew.is_working():
        if len(stops) > 1:
            # The runs are taken over from their last checkpoints, as after any other death.
            sys.stdout.flush()
            signal.raise_signal(signal.SIGKILL)
        time.sleep(0.01)
    return stops[0] if stops else 0
