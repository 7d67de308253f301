"""Two ways to run the training: in a child process, or inline for a debugger."""

import codecs
import json
import os
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from queue import Empty, Queue
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from threading import Thread
from typing import NamedTuple, Protocol

from experiment.run import child
from experiment.run.messages import Event, Exited, Idle, Job, Order, Output
from experiment.run.orders import Orders

_IDLE_SECONDS = 5.0
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]) + {keeps_path};"
    f"from {child.__name__} import main; main(int(sys.argv[2]), float(sys.argv[3]))"
)


class Place(NamedTuple):
    """Where the child finds its code."""

    stored_code: Path | None = None
    """A folder of stored sources, which takes precedence over everything installed."""
    folder: Path | None = None
    """The working directory."""
    python: Path | None = None
    """The interpreter of another virtual environment."""


class Trainer(Protocol):
    def send(self, order: Order) -> None: ...

    def receive(self, timeout_seconds: float) -> Event | None:
        """The next event, if one comes in time. The last is `Exited`."""

    def signal(self, number: int) -> None: ...


class Child:
    """A training process. Its output and its events arrive in the order that it produced them."""

    def __init__(self, place: Place, environment: Mapping[str, str] | None = None) -> None:
        self._connection, theirs = Pipe()
        paths = [str(place.stored_code)] if place.stored_code else []
        paths += [] if place.python else [os.path.abspath(path) for path in sys.path]
        boot = _BOOT.format(keeps_path="sys.path" if place.python else "[]")
        arguments = [json.dumps(paths), str(theirs.fileno()), str(time.time())]
        with theirs:
            self._process = Popen(
                [place.python or sys.executable, "-P", "-u", "-c", boot, *arguments],
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=STDOUT,
                pass_fds=[theirs.fileno()],
                cwd=place.folder,
                env=os.environ
                | {"PYTHONIOENCODING": "utf-8:backslashreplace", **(environment or {})},
            )
        self._events: Queue[Event] = Queue(maxsize=1000)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        Thread(target=self._read, name="child reader", daemon=True).start()

    def send(self, order: Order | Job) -> None:
        with suppress(OSError):  # `Exited` is on its way.
            self._connection.send(order)

    def receive(self, timeout_seconds: float) -> Event | None:
        with suppress(Empty):
            return self._events.get(timeout=timeout_seconds)
        return None

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output, suppress(EOFError, OSError):
            os.set_blocking(output.fileno(), False)
            watched: list[Connection | int] = [self._connection, output.fileno()]
            try:
                # A process that the child has forked can hold both pipes open after its end.
                while wait(watched, 1.0) or self._process.poll() is None:
                    event = self._connection.recv() if self._connection.poll() else None
                    if not self._read_output(output.fileno()):
                        watched = [self._connection]
                    if event:
                        self._events.put(event)
            finally:
                self._read_output(output.fileno())
        self._events.put(Exited(self._process.wait()))

    def _read_output(self, descriptor: int) -> bool:
        """Pass on what is in the pipe, which holds less than one read. False once it is closed."""
        try:
            data = os.read(descriptor, 2**20)
        except BlockingIOError:
            return True
        if text := self._decoder.decode(data):
            self._events.put(Output(text))
        return bool(data)


class Standby:
    """Keeps a training process between launches, so that it imports and compiles only once."""

    def __init__(self, *, trains: bool = True) -> None:
        # JAX would otherwise reserve most of an accelerator that other workers need too.
        sharing = {_PREALLOCATE: os.environ.get(_PREALLOCATE, "false")}
        self._environment = sharing if trains else {"JAX_PLATFORMS": "cpu"}
        self._child: Child | None = None
        self._place = Place()

    def warm_up(self, place: Place) -> None:
        """Have a process for this place, which starts on its imports at once."""
        if self._child is None or place != self._place or not self._child.is_alive:
            self.close()
            self._child, self._place = Child(place, self._environment), place

    def take(self, place: Place) -> Child:
        self.warm_up(place)
        child, self._child = self._child, None
        assert child
        return child

    def keep(self, child: Child) -> None:
        """Take back a process whose job is over, unless it is ending."""
        while not isinstance(event := child.receive(_IDLE_SECONDS), Idle | Exited | None):
            pass
        self._child = child
        if not isinstance(event, Idle):
            self.close()

    def close(self) -> None:
        if self._child:
            self._child.signal(signal.SIGKILL)
            self._child = None


class Inline:
    """Trains in this process, while events are being asked for."""

    def __init__(self, job: Job, *, post_mortem: bool) -> None:
        import pdb

        child.configure_jax()
        from experiment.run.memory import Memory
        from experiment.run.training import train

        self._orders = Orders()
        on_error = (lambda error: pdb.post_mortem(error.__traceback__)) if post_mortem else None
        self._events = train(job, self._orders, Memory(time.time()), on_error)

    def send(self, order: Order) -> None:
        self._orders.take(order)

    def receive(self, timeout_seconds: float) -> Event | None:
        return next(self._events, Exited(0))

    def signal(self, number: int) -> None:
        if number == signal.SIGKILL:
            self._events.close()
