"""The training process's entry point."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from threading import Thread

from experiment.run.messages import Crashed, Ended, Idle, Job, Stop
from experiment.run.orders import Orders

_PR_SET_PDEATHSIG = 1
_XLA_FLAGS = (
    # Lets XLA compile a whole rollout as one kernel. It cannot be set for one program alone.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000 "
    # Otherwise a GPU sums in any order, and a resumed run would not have the same bits.
    "--xla_gpu_deterministic_ops=true"
)


def main(descriptor: int, started: float) -> None:
    os.set_inheritable(descriptor, False)
    supervisor, inbox = Connection(descriptor), _Inbox()
    _handle_signals(inbox)
    Thread(target=inbox.listen, args=(supervisor,), name="orders", daemon=True).start()

    # Imports make millions of objects that all stay alive, so collecting them is time lost.
    gc.disable()
    configure_jax()
    from experiment.run.memory import Memory
    from experiment.run.training import train

    gc.freeze()
    gc.enable()
    memory, stays = Memory(started), True
    while stays:
        job, orders = inbox.jobs.get()
        stays = job.stays
        for event in train(job, orders, memory):
            supervisor.send(event)
            paused = isinstance(event, Ended) and event.status == "PAUSED"
            stays &= not (paused or isinstance(event, Crashed))
        if stays:
            supervisor.send(Idle())
    sys.stdout.flush()
    os._exit(0)  # Tearing JAX down takes a noticeable part of a short run.


class _Inbox:
    """An order concerns the job that came before it."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[tuple[Job, Orders]] = SimpleQueue()
        self.orders = Orders()

    def listen(self, supervisor: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                if isinstance(message := supervisor.recv(), Job):
                    self.orders = Orders()
                    self.jobs.put((message, self.orders))
                else:
                    self.orders.take(message)
        os._exit(1)


def configure_jax() -> None:
    """Call this before JAX first computes anything."""
    # The user's own flags come later, and so win.
    os.environ["XLA_FLAGS"] = f"{_XLA_FLAGS} {os.environ.get('XLA_FLAGS', '')}"
    import jax

    # Each training thread waits for its result anyway, so let it do the computing itself.
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def _handle_signals(inbox: _Inbox) -> None:
    if sys.platform == "linux":
        # Ends us with the supervisor even if we are stopped, or stuck holding the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    # What comes from the terminal reaches the supervisor too, which says what to do.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: inbox.orders.take(Stop()))
