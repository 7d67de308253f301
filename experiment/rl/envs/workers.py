"""Simulators in processes of their own, because Python code holds the GIL. Needs no JAX."""

import os
import select
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from threading import Lock, Thread
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from experiment.errors import ServiceError, SimulatorError

type Floats = NDArray[np.float32]
type Maker = Callable[[], Any]
"""Gives an object whose methods return arrays, and whose `forget` frees all that it holds."""
# A smaller share of a step would not pay for the messages to another process.
_LEAST_SHARE_SECONDS = 80e-6
_ALERT_SECONDS = 500e-6
_BOOT = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
)


class Local:
    """Simulators in this process."""

    def __init__(self, make: Maker) -> None:
        self._make = make
        self._simulators: Any = None

    def ask(self, *request: Any) -> None:
        self._request = request

    def answer(self) -> Floats | SimulatorError:
        method, *arguments = self._request
        try:
            if method == "forget":
                self.close()
                return np.empty(0, np.float32)
            self._simulators = self._simulators or self._make()
            return getattr(self._simulators, method)(*arguments)
        except ServiceError as error:
            return SimulatorError(f"{error}\n")
        except Exception:
            return SimulatorError(traceback.format_exc())

    def close(self) -> None:
        simulators, self._simulators = self._simulators, None
        if simulators:
            simulators.forget()


class Worker:
    """Simulators in another process, which ends when this one does."""

    def __init__(self, make: Maker, *, has_own_core: bool = False) -> None:
        self._alert_seconds = _ALERT_SECONDS if has_own_core else 0.0
        self._connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-u", "-c", _BOOT, str(theirs.fileno()), *sys.path]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        self._connection.send((self._alert_seconds, make))

    def ask(self, *request: Any) -> None:
        with suppress(OSError):  # `answer` tells of it.
            self._connection.send(request)

    def answer(self) -> Floats | SimulatorError:
        try:
            return _received(self._connection, self._alert_seconds)
        except EOFError, OSError:
            # Die as we would have with the simulator in this process, and be restarted.
            print(
                f"A simulator's process ended with status {self._process.wait()}.", file=sys.stderr
            )
            os._exit(1)

    def close(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()


class Team:
    """Shares each set of copies among its members, which work at the same time."""

    def __init__(self, members: list[Local | Worker]) -> None:
        self._members, self._lock = members, Lock()

    @classmethod
    def of(cls, make: Maker, size: int, *, has_own_core: bool = False) -> Team:
        """This process is one of the members."""
        others = (Worker(make, has_own_core=has_own_core) for _ in range(size - 1))
        return cls([Local(make), *others])

    def call(self, method: str, shared: tuple[Any, ...], per_copy: tuple[Any, ...]) -> NDArray[Any]:
        """A method of the simulators. The arguments in `per_copy` have an entry for each copy."""
        copies = len(per_copy[0])
        members = self._members[:copies]
        bounds = [copies * n // len(members) for n in range(len(members) + 1)]
        with self._lock:
            for member, first, end in zip(members, bounds, bounds[1:], strict=False):
                member.ask(method, *shared, *(each[first:end] for each in per_copy))
            answers = [member.answer() for member in members]
        for answer in answers:
            if isinstance(answer, SimulatorError):
                raise answer
        return np.concatenate(cast(list[Floats], answers))

    def forget(self) -> None:
        with self._lock:
            for member in self._members:
                member.ask("forget")
                member.answer()

    def close(self) -> None:
        for member in self._members:
            member.close()


def teams(make: Maker, seeds: int, cores: int, step_seconds: float) -> list[Team]:
    """A team for each seed, given how long a step of all its copies takes in one process."""
    size = max(1, min(cores // seeds, int(step_seconds / _LEAST_SHARE_SECONDS)))
    if min(seeds, cores) == 1:
        return [Team.of(make, size, has_own_core=True)]
    # More teams than there are cores, so that two threads seldom want the same one.
    count = min(seeds, 4 * cores)
    return [Team([Worker(make) for _ in range(size)]) for _ in range(count)]


def serve(descriptor: int) -> None:
    # The training process needs us until it has saved its checkpoint.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    with suppress(EOFError, OSError), Connection(descriptor) as connection:
        alert_seconds, make = connection.recv()
        simulators = Local(make)
        while True:
            simulators.ask(*_received(connection, alert_seconds))
            connection.send(simulators.answer())


def _received(connection: Connection, alert_seconds: float) -> Any:
    """Look for the message at first, because waking a core takes as long as several steps."""
    deadline = time.perf_counter() + alert_seconds
    (poller := select.poll()).register(connection, select.POLLIN)
    while time.perf_counter() < deadline and not poller.poll(0):
        os.sched_yield()
    return connection.recv()


def _end_with(parent: int) -> None:
    """For a simulator that hangs, and so never sees its pipe close."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
