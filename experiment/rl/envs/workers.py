"""Simulators in processes of their own, because Python code holds the GIL. Needs no JAX."""

import os
import signal
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from threading import Lock, Thread
from typing import Any

from experiment.errors import SimulatorError
from experiment.rl.envs.simulators import Format, Maker, Simulators

_BOOT = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
)


class Local:
    """`Simulators` in this process."""

    def __init__(self, make: Maker, format: Format) -> None:
        self._arguments, self._lock = (make, format), Lock()
        self._simulators: Simulators | None = None

    def call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                self._simulators = self._simulators or Simulators(*self._arguments)
                return getattr(self._simulators, method)(*arguments)
            except Exception:
                raise SimulatorError(traceback.format_exc()) from None


class Worker:
    """`Simulators` in another process, which ends when this one does."""

    def __init__(self, make: Maker, format: Format) -> None:
        self._connection, theirs = Pipe()
        self._lock = Lock()
        with theirs:
            command = [sys.executable, "-P", "-u", "-c", _BOOT, str(theirs.fileno()), *sys.path]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        self._connection.send((make, format))

    def call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                self._connection.send((method, *arguments))
                answer = self._connection.recv()
            except (EOFError, OSError):
                # Die as we would have with the simulator in this process, and be restarted.
                print(
                    f"A simulator's process ended with status {self._process.wait()}.", flush=True
                )
                os._exit(1)
        if isinstance(answer, SimulatorError):
            raise answer
        return answer


def serve(descriptor: int) -> None:
    # The training process needs us until it has saved its checkpoint.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    with suppress(EOFError, OSError), Connection(descriptor) as connection:
        simulators = Local(*connection.recv())
        while True:
            try:
                connection.send(simulators.call(*connection.recv()))
            except SimulatorError as error:
                connection.send(error)


def _end_with(parent: int) -> None:
    """For a simulator that hangs, and so never sees its pipe close."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
