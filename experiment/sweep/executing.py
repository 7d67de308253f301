"""Running a command under the guard, which lets none of its processes outlive this one."""

import codecs
import os
import select
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from experiment.sweep import guard

_POLL_SECONDS = 0.05


def execute(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    on_text: Callable[[str], None],
    must_stop: Callable[[], bool],
) -> int:
    """Run a command without a shell, and return its exit code; 128 + N if signal N ended it."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with subprocess.Popen(
        [sys.executable, "-I", "-S", guard.__file__, *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=folder,
        env=os.environ | {"PYTHONUNBUFFERED": "1", **environment},
        start_new_session=True,
    ) as process:
        assert process.stdin
        assert process.stdout
        (output := select.poll()).register(process.stdout, select.POLLIN)
        while True:
            if must_stop():
                process.stdin.close()
            # A daemon that the program has left behind can hold the pipe open.
            ended = process.poll() is not None
            if output.poll(0 if ended else 1000 * _POLL_SECONDS):
                if not (data := os.read(process.stdout.fileno(), 2**16)):
                    return process.wait()
                on_text(decoder.decode(data))
            elif ended:
                return process.returncode
