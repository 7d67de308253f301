"""Judging whether a training process hangs, and whether it is worth restarting."""

import signal
import time
from dataclasses import dataclass, field

_FRUITLESS_RESTARTS = 2


class Watchdog:
    """Tells a hang from a slow iteration. Time for which we were suspended too is not counted."""

    def __init__(self, limit_seconds: float) -> None:
        self.limit_seconds = limit_seconds
        self.silent_seconds = self._longest_seconds = 0.0
        self._looked_at = time.monotonic()

    def heard(self, *, working: bool) -> None:
        if working:
            self._longest_seconds = max(self._longest_seconds, self.silent_seconds)
        self.silent_seconds = 0.0

    def hangs(self, at_least_seconds: float) -> bool:
        now = time.monotonic()
        self.silent_seconds += min(now - self._looked_at, 1.0)
        self._looked_at = now
        return self.silent_seconds > max(
            self.limit_seconds, 10 * self._longest_seconds, at_least_seconds
        )


@dataclass
class Allowance:
    """Bounds restarts in all, and those in a row that get no further than the last process."""

    max_restarts: int = _FRUITLESS_RESTARTS
    _restarts: int = 0
    _fruitless: int = 0
    _furthest: dict[tuple[str, int], int] = field(default_factory=dict)

    def reached(self, milestone: str, seed: int, env_steps: int) -> None:
        """A seed has trained, or saved, up to `env_steps`."""
        if env_steps > self._furthest.get((milestone, seed), 0):
            self._furthest[milestone, seed], self._fruitless = env_steps, 0

    def spend(self) -> str | None:
        """Count a restart, or say why there is to be none."""
        if self._restarts >= self.max_restarts:
            return f"It has had the {self._restarts} restarts that supervisor.max_restarts allows."
        if self._fruitless >= _FRUITLESS_RESTARTS:
            return f"The last {self._fruitless} restarts made no progress."
        self._restarts, self._fruitless = self._restarts + 1, self._fruitless + 1
        return None


def described(exit_code: int) -> str:
    """How a process ended."""
    if exit_code < 0 and -exit_code in list(signal.Signals):
        return f"was killed by {signal.Signals(-exit_code).name}"
    return f"exited with status {exit_code}"
