"""The training process's entry point."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Thread

from experiment.run.messages import Stop
from experiment.run.orders import Orders

_PR_SET_PDEATHSIG = 1


def main(descriptor: int, started: float) -> None:
    os.set_inheritable(descriptor, False)
    supervisor, orders = Connection(descriptor), Orders()
    _handle_signals(orders)
    job = supervisor.recv()
    Thread(target=_listen, args=(supervisor, orders), name="orders", daemon=True).start()

    # Imports make millions of objects that all stay alive, so collecting them is time lost.
    gc.disable()
    import jax

    # Each training thread waits for its result anyway, so let it do the computing itself.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    from experiment.run.training import train

    gc.freeze()
    gc.enable()
    for event in train(job, orders, started):
        supervisor.send(event)
    sys.stdout.flush()
    os._exit(0)  # Tearing JAX down takes a noticeable part of a short run.


def _handle_signals(orders: Orders) -> None:
    if sys.platform == "linux":
        # Ends us with the supervisor even if we are stopped, or stuck holding the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    # Ctrl-C reaches the supervisor too, which says what to do.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: orders.take(Stop()))


def _listen(supervisor: Connection, orders: Orders) -> None:
    with suppress(EOFError, OSError):
        while True:
            orders.take(supervisor.recv())
    os._exit(1)
