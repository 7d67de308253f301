"""Simulators in processes of their own, because Python code holds the GIL. Needs no JAX."""

import os
import select
import signal
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from threading import Lock, Thread
from typing import Any, cast

import numpy as np

from experiment.errors import SimulatorError
from experiment.rl.envs.simulators import Floats, Format, Maker, Simulators

# A smaller share of a step would not pay for the messages to another process.
_LEAST_SHARE_SECONDS = 80e-6
_ALERT_SECONDS = 500e-6
_BOOT = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
)


class Local:
    """`Simulators` in this process."""

    def __init__(self, make: Maker, format: Format) -> None:
        self._arguments = (make, format)
        self._simulators: Simulators | None = None

    def ask(self, *request: Any) -> None:
        self._request = request

    def answer(self) -> Floats | SimulatorError:
        method, *arguments = self._request
        try:
            self._simulators = self._simulators or Simulators(*self._arguments)
            return getattr(self._simulators, method)(*arguments)
        except Exception:
            return SimulatorError(traceback.format_exc())

    def close(self) -> None:
        self._simulators = None


class Worker:
    """`Simulators` in another process, which ends when this one does."""

    def __init__(self, make: Maker, format: Format, *, has_own_core: bool = False) -> None:
        self._alert_seconds = _ALERT_SECONDS if has_own_core else 0.0
        self._connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-u", "-c", _BOOT, str(theirs.fileno()), *sys.path]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        self._connection.send((self._alert_seconds, make, format))

    def ask(self, *request: Any) -> None:
        with suppress(OSError):  # `answer` tells of it.
            self._connection.send(request)

    def answer(self) -> Floats | SimulatorError:
        try:
            return _received(self._connection, self._alert_seconds)
        except (EOFError, OSError):
            # Die as we would have with the simulator in this process, and be restarted.
            print(f"A simulator's process ended with status {self._process.wait()}.", flush=True)
            os._exit(1)

    def close(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()


class Team:
    """Shares each set of copies among its members, which work at the same time."""

    def __init__(self, members: list[Local | Worker]) -> None:
        self._members, self._lock = members, Lock()

    def call(self, method: str, name: bytes, per_copy: tuple[Any, ...], *shared: Any) -> Floats:
        """A method of `Simulators`. The arguments in `per_copy` have an entry for each copy."""
        copies = len(per_copy[0])
        members = self._members[:copies]
        bounds = [copies * n // len(members) for n in range(len(members) + 1)]
        with self._lock:
            for member, first, end in zip(members, bounds, bounds[1:], strict=False):
                member.ask(method, name, *(each[first:end] for each in per_copy), *shared)
            answers = [member.answer() for member in members]
        for answer in answers:
            if isinstance(answer, SimulatorError):
                raise answer
        return np.concatenate(cast(list[Floats], answers))

    def forget(self) -> None:
        with self._lock:
            for member in self._members:
                member.ask("forget", b"")
                member.answer()

    def close(self) -> None:
        for member in self._members:
            member.close()


def teams(make: Maker, format: Format, seeds: int, cores: int, step_seconds: float) -> list[Team]:
    """A team for each seed, given how long a step of all its copies takes in one process."""
    size = max(1, min(cores // seeds, int(step_seconds / _LEAST_SHARE_SECONDS)))
    worker = partial(Worker, make, format, has_own_core=size > 1 and seeds == 1)
    if min(seeds, cores) == 1:
        return [Team([Local(make, format), *(worker() for _ in range(size - 1))])]
    # More teams than there are cores, so that two threads seldom want the same one.
    count = min(seeds, 4 * cores)
    return [Team([worker() for _ in range(size)]) for _ in range(count)]


def serve(descriptor: int) -> None:
    # The training process needs us until it has saved its checkpoint.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    with suppress(EOFError, OSError), Connection(descriptor) as connection:
        alert_seconds, *arguments = connection.recv()
        simulators = Local(*arguments)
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
