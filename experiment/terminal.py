"""Printing results. Text from records is shown as it is, and can control nothing."""

import itertools
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from experiment.errors import InputError

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BOLD = 1
_STATUS_COLOURS = {"COMPLETED": 32, "RUNNING": 36, "INTERRUPTED": 33, "FAILED": 31, "DEAD": 31}


def program() -> str:
    """The command that the user typed to start Rollbook."""
    return "rollbook" if os.path.basename(sys.argv[0]) == "rollbook" else "python -m experiment"


def safe(text: str, *, lines: bool = False) -> str:
    """`text` with control characters spelled out; line ends and tabs stay if `lines`."""
    kept = "\n\t" if lines else ""
    return _CONTROL.sub(lambda hit: hit[0] if hit[0] in kept else ascii(hit[0])[1:-1], text)


def say(text: str = "") -> None:
    print(safe(text, lines=True))


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    print(safe(text, lines=True), file=sys.stderr)


def ask(question: str, otherwise: str) -> str:
    """The user's answer in lower case. Without a terminal, fails with the message `otherwise`."""
    if not sys.stdin.isatty():
        raise InputError(otherwise)
    print(f"{safe(question, lines=True)} ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower()


def confirm(question: str, otherwise: str) -> None:
    if ask(f"{question} [y/N]", otherwise) not in ("y", "yes"):
        raise InputError("Not confirmed, so nothing was done.")


def shown(value: Any) -> str:
    """A short form of a value, for a cell of a table."""
    match value:
        case None:
            return "-"
        case str():
            return value
        case float():
            return f"{value:.6g}"
        case datetime():
            return f"{value.astimezone():%Y-%m-%d %H:%M}"
        case timedelta():
            return str(timedelta(seconds=round(value.total_seconds())))
    return json.dumps(value, default=str, ensure_ascii=False, separators=(",", ":"))


def aligned_lines(
    header: Sequence[str], rows: Iterable[Sequence[Any]], *, coloured: bool = False
) -> Iterator[str]:
    """Columns that never wrap or cut a value. Rich's tables take seconds for thousands of rows."""
    from rich.cells import cell_len

    lines = [[safe(shown(value)) for value in row] for row in (header, *rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = []
        for text, width in zip(line, widths, strict=True):
            style = coloured and (_BOLD if header and not number else _STATUS_COLOURS.get(text))
            padding = " " * (width - cell_len(text))
            cells.append(f"\x1b[{style}m{text}\x1b[0m{padding}" if style else text + padding)
        yield "  ".join(cells).rstrip()


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in aligned_lines(header, rows, coloured=coloured):
        print(line)


def print_json(value: Any) -> None:
    """Strict JSON, in which NaN and infinity are null."""
    print(json.dumps(_plain(value), allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int | None):
        return value
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.isoformat() if isinstance(value, datetime) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def numbered(name: str) -> Iterator[str]:
    """`name`, `name-2`, `name-3` and so on, of which to take the first that is free."""
    return (f"{name}-{n}" if n > 1 else name for n in itertools.count(1))


def id_ranges(run_ids: Iterable[int]) -> str:
    """A selector for exactly these runs, as in `1-8,12`."""
    spans: list[list[int]] = []
    for run_id in sorted(run_ids):
        if spans and run_id == spans[-1][1] + 1:
            spans[-1][1] = run_id
        else:
            spans.append([run_id, run_id])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
