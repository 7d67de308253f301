"""Keeping a lease alive while the thread that holds it is busy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from experiment.errors import ServiceError

_EVERY_SECONDS = 5.0


@contextmanager
def renewing(renew: Callable[[], object]) -> Iterator[None]:
    over = Event()

    def keep() -> None:
        while not over.wait(_EVERY_SECONDS):
            with suppress(ServiceError):
                renew()

    Thread(target=keep, name="lease", daemon=True).start()
    try:
        yield
    finally:
        over.set()
