"""Runs a command, and ends all its processes when standard input closes, as on the caller's death.

This file is run as a script, and imports nothing of ours.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from threading import Thread

_GRACE_SECONDS = 10


def main(command: list[str]) -> int:
    # A handler, unlike ignoring, is not inherited.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}.")
        return 127

    def send(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)

    def watch() -> None:
        os.read(0, 1)
        send(signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        send(signal.SIGKILL)

    Thread(target=watch, daemon=True).start()
    code = process.wait()
    send(signal.SIGKILL)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
