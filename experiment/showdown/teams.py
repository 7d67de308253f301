"""Lists of teams in Showdown's export format. Needs neither Node nor poke-env."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from experiment.errors import InputError

MAX_BYTES = 2**20
MAX_TEAMS = 256
_HEADER = re.compile(r"^[ \t]*===[ \t]*(?:\[[^\]\n]*\])?(.*)===[ \t]*$", re.MULTILINE)


def named(given: Any) -> dict[str, str]:
    """Each team's text by its name, from files, or from text that has several lines."""
    sources = [given] if isinstance(given, str) else given
    if not (isinstance(sources, list) and sources and all(isinstance(x, str) for x in sources)):
        raise InputError("env.kwargs.teams must be a file of teams, or a list of such files.")
    teams: dict[str, str] = {}
    for source in sources:
        for name, text in parsed(source, "team") if "\n" in source else _read(Path(source)):
            if teams.setdefault(name, text) != text:
                raise InputError(f"Two different teams are named {name}.")
    if len(teams) > MAX_TEAMS:
        raise InputError(f"That is {len(teams)} teams, and there may be {MAX_TEAMS}.")
    return teams


def parsed(text: str, stem: str) -> Iterable[tuple[str, str]]:
    """A team without a header `=== [format] name ===` is named after `stem`."""
    # A team copied from a web page has spaces that Showdown would not take for such.
    tidy = "\n".join(" ".join(line.split()) for line in text.splitlines())
    first, *rest = _HEADER.split(tidy)
    parts = [("", first)] * bool(first.strip()) + list(zip(rest[::2], rest[1::2], strict=True))
    if not parts:
        raise InputError(f"{stem} holds no team.")
    for number, (title, body) in enumerate(parts, 1):
        unnamed = f"{stem} {number}" if parts[1:] else stem
        # Commas part the names in --choices, and a bracket would be read as a format.
        name = " ".join(re.sub(r"[,\[\]=]", " ", title.strip() or unnamed).split())
        yield name or f"team {number}", re.sub(r"\n{3,}", "\n\n", body.strip())


def exported(teams: Mapping[str, str]) -> str:
    return "\n".join(f"=== {name} ===\n\n{text}\n" for name, text in teams.items())


def _read(path: Path) -> Iterable[tuple[str, str]]:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is larger than a file of teams may be, 1 MiB.")
        return list(parsed(data.decode("utf-8-sig"), path.stem))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
