"""A run's printed output, as a terminal would have left it, and of bounded size."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from threading import Lock
from typing import Any, TextIO, cast

HEAD_CHARACTERS = 50_000
TAIL_CHARACTERS = 200_000
_CUT = "\n[... output left out ...]\n"
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_PARTIAL_LINE = 2_000


def tidy(text: str) -> str:
    """Drop colours, keep only the last state of a redrawn line, and cut the middle if long."""
    lines = _CONTROL.sub("", _ESCAPE.sub("", text)).split("\n")
    # A final carriage return is kept, since more text may yet come to overwrite that line.
    pending = "\r" if text.endswith("\r") else ""
    text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines) + pending
    if len(text) <= HEAD_CHARACTERS + len(_CUT) + TAIL_CHARACTERS:
        return text
    # Cut between lines where there are any: half a secret is no longer recognised as one.
    head_end = text.rfind("\n", HEAD_CHARACTERS - _PARTIAL_LINE, HEAD_CHARACTERS + 1)
    tail_start = text.find("\n", -TAIL_CHARACTERS - 1, _PARTIAL_LINE - TAIL_CHARACTERS) + 1
    head = text[: head_end if head_end > 0 else HEAD_CHARACTERS].partition(_CUT)[0]
    return head + _CUT + text[tail_start or -TAIL_CHARACTERS :]


class Transcript:
    """Collects output from any thread in bounded memory."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._parts: list[str] = []
        self._untidy = 0

    def write(self, text: str) -> None:
        with self._lock:
            self._parts.append(text)
            self._untidy += len(text)
        if self._untidy > TAIL_CHARACTERS:
            self.text()

    def text(self) -> str:
        with self._lock:
            self._parts, self._untidy = [tidy("".join(self._parts))], 0
            return self._parts[0]


class _Tee:
    """Stands for a standard stream, and is still that stream to a debugger or a subprocess."""

    def __init__(self, stream: TextIO, transcript: Transcript) -> None:
        self._stream, self._transcript = stream, transcript

    def write(self, text: str) -> int:
        self._transcript.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def teed(transcript: Transcript, stdout: TextIO) -> Iterator[None]:
    """Copy what this process prints into the transcript. Standard output goes on to `stdout`."""
    out, error = (cast(TextIO, _Tee(stream, transcript)) for stream in (stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(error):
        yield
