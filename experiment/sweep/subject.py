"""What a sweep runs: Rollbook's own training, or an outside program."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from experiment.config.layers import Layer, values_of
from experiment.errors import InputError
from experiment.run.launch import Options

Settings = dict[str, Any]


class Subject(Protocol):
    takes_seed: bool
    """Whether the seed is known to decide what a run draws."""

    def check(self) -> None:
        """Refuse a sweep that cannot work, before anything is written."""

    def settings(self, parameters: Mapping[str, Any]) -> Settings:
        """The parameters on top of the base config, with flat keys."""

    def command(self, settings: Settings, seeds: Sequence[int]) -> str: ...

    def queue(self, settings: Settings, seeds: Sequence[int], group: str, options: Options) -> None:
        """Create a trial's runs. A setting that is not valid raises InputError."""

    def prepare(self, must_stop: Callable[[], bool]) -> None: ...

    def close(self) -> None: ...


def layered(base: Sequence[Layer], trial: Layer) -> Settings:
    """What is typed after `with` beats a constant of the file's."""
    *files, typed = base
    fixed = {key: x for key, x in typed.values.items() if key in trial.values}
    return values_of([*files, typed, trial, Layer("", fixed)])


def refuse_overlap(searched: Layer, typed: Layer) -> None:
    for key in searched.values.keys() & typed.values.keys():
        raise InputError(f"{key} is searched by the sweep, so `with` cannot set it too.")


def fingerprint(facts: object, settings: Settings) -> str:
    """The same for the same work. `my.py:Maze` is other work in another folder."""
    text = json.dumps([facts, settings], sort_keys=True)
    folder = str(Path.cwd()) if re.search(r'\w:\w+"', text) else ""
    return hashlib.sha256((text + folder).encode()).hexdigest()[:24]


def seeds_of(settings: Settings) -> list[int]:
    first, count = settings.get("seed", 0), settings.get("seeds", 1)
    for key, value, least, most in (("seed", first, 0, 2**32 - 1), ("seeds", count, 1, 10_000)):
        if type(value) not in (int, float) or value % 1 or not least <= value <= most:
            raise InputError(
                f"{key} must be a whole number from {least} to {most:,}, not {value!r}."
            )
    return list(range(int(first), int(first + count)))
