"""Running a command line, and turning errors into messages and an exit status."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from experiment.commands.parsing import parsed
from experiment.errors import InputError, ServiceError, disk_message, simulators_explained
from experiment.terminal import safe


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # Imports and large readings make many objects and few cycles, so look for cycles less often.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    if "--inline" in sys.argv:
        sys.exit(status)  # A profiler around us has its report still to write.
    with suppress(OSError):
        sys.stdout.flush()
    # A normal exit waits up to half a second for PyMongo's threads to wake.
    os._exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return the exit status."""
    try:
        command, args = parsed(list(arguments))
        with simulators_explained():
            status = command.run(args)
        sys.stdout.flush()
        return status or 0
    except InputError as error:
        return _fail(str(error), 2)
    except ServiceError as error:
        return _fail(str(error), 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(disk_message(error), 1)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _fail(message: str, status: int) -> int:
    print(f"Error: {safe(message, lines=True)}", file=sys.stderr)
    return status
