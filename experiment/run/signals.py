"""Turning signals into requests that the supervising loop takes up."""

import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collected(*numbers: int) -> Iterator[deque[int]]:
    """Queue these signals instead of acting on them. Only the main thread can receive any."""
    received: deque[int] = deque()
    handled = numbers if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in handled}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stopping() -> list[int]:
    """The signals that end a launch. A closed terminal does not, under nohup."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]
