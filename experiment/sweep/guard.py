"""Runs a command, and ends all its processes when standard input closes, as on the caller's death.

This file is run as a script, and imports nothing of ours.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from threading import Event, Thread

_GRACE_SECONDS = 10


def main(command: list[str]) -> int:
    # A handler, unlike ignoring, is not inherited.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}.")
        return 127

    def send(number: int) -> bool:
        """Returns whether the group still has a process."""
        try:
            os.killpg(process.pid, number)
        except ProcessLookupError, PermissionError:
            return False
        return True

    over = Event()
    for awaited in (process.wait, lambda: os.read(0, 1)):
        Thread(target=_set_after, args=(awaited, over), daemon=True).start()
    over.wait()
    # A wrapper script may end long before the program that it has started.
    deadline, left = time.monotonic() + _GRACE_SECONDS, send(signal.SIGTERM)
    while left and time.monotonic() < deadline:
        time.sleep(0.02)
        left = send(0)
    send(signal.SIGKILL)
    code = process.wait()
    return code if code >= 0 else 128 - code


def _set_after(awaited: Callable[[], object], event: Event) -> None:
    awaited()
    event.set()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
