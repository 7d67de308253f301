"""What the benchmarks share: a private database and cache, and timing whole processes."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

import psutil

from mongo.embedded import EmbeddedServer

ROLLBOOK = (sys.executable, "-m", "experiment")


class Timed(NamedTuple):
    seconds: float
    peak_bytes: int
    """The sum of the peak resident sizes of the process and its children."""
    result: Any
    """The JSON that it printed."""


@contextmanager
def private_home() -> Iterator[Path]:
    """A temporary ROLLBOOK_HOME with its database running."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROLLBOOK_HOME"] = folder
        os.environ.pop("ROLLBOOK_MONGO_URL", None)
        server = EmbeddedServer()
        server.start()
        try:
            yield Path(folder)
        finally:
            server.stop()


def timed(command: Sequence[str], **environment: str) -> Timed:
    started, peaks = time.perf_counter(), {}
    process = psutil.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    Thread(target=_watch_memory, args=(process, peaks), daemon=True).start()
    output, errors = process.communicate()
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{errors.decode()}")
    return Timed(time.perf_counter() - started, sum(peaks.values()), json.loads(output))


def _watch_memory(process: psutil.Popen, peaks: dict[int, int]) -> None:
    while process.returncode is None:
        with suppress(psutil.Error):
            # A child that has not yet started its own program shares its parent's memory.
            children = [each for each in process.children() if each.cmdline() != process.cmdline()]
            for each in (process, *children):
                peaks[each.pid] = max(peaks.get(each.pid, 0), each.memory_info().rss)
        time.sleep(0.25)


def print_machine() -> None:
    cores = len(psutil.Process().cpu_affinity())
    print(f"{platform.machine()}, {cores} cores, Python {platform.python_version()}\n")


def print_row(*cells: object) -> None:
    """A line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")
