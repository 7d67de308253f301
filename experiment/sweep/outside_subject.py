"""Trials that are runs of an outside program."""

import itertools
import json
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from experiment.config.layers import Layer, nested
from experiment.errors import InputError, ServiceError, suggestion
from experiment.run.launch import Options
from experiment.sweep import macros, outside
from experiment.sweep.definition import Definition
from experiment.sweep.executing import execute
from experiment.sweep.subject import Settings, layered, refuse_overlap, seeds_of
from mongo.store import shared_store

_OUTSIDE_KEY = re.compile(r"[^\s.$=\x00]+(\.[^\s.$=\x00]+)*")


class Outside:
    """The seed is a flag only if the user has set `seed` or `seeds`: a program may have none."""

    def __init__(self, definition: Definition, base: Sequence[Layer], url: str | None) -> None:
        self._definition, self._base, self._url = definition, base, url
        self._template = definition.command or macros.DEFAULT_COMMAND
        self._example = self.settings({n: x.at(0.5) for n, x in definition.of_trial.items()})
        self.takes_seed = bool(definition.seeds or self._example.keys() & {"seed", "seeds"})

    def check(self) -> None:
        definition = self._definition
        macros.check(definition)
        refuse_overlap(Layer("", dict(definition.searched)), self._base[-1])
        for name, parameter in definition.of_trial.items():
            for value in (*parameter.values, parameter.at(0), parameter.at(1)):
                _check_storable(self._example | {name: value})
        _check_storable(self._example)
        for key in self._example:
            if not _OUTSIDE_KEY.fullmatch(key):
                raise InputError(f"{key!r} cannot name a parameter.")
            for other in (each for each in self._example if each.startswith(f"{key}.")):
                raise InputError(f"{key} and {other} cannot both be parameters.")
        for key in sorted(definition.flags.keys() - {*self._example, "seed"}):
            raise InputError(
                f"flags names {key}, which is no parameter.{suggestion(key, self._example)}"
            )
        is_script = ("${interpreter}", "${program}") in itertools.pairwise(self._template)
        if is_script and not (definition.prepare or Path(definition.program or "").is_file()):
            raise InputError(
                f"There is no file {definition.program}. To train with Rollbook itself, take "
                "program out of the sweep file."
            )
        with tempfile.TemporaryDirectory() as scratch:
            command = macros.filled(self._words(self._example, 0), Path(scratch))
        first = command[command[0] == "/usr/bin/env" and len(command) > 1]
        # `prepare` may build the program, and env takes options and variables before it.
        if not (definition.prepare or shutil.which(first) or first[:1] == "-" or "=" in first):
            raise InputError(f"The command begins with {first}, which is not a program here.")

    def settings(self, parameters: Mapping[str, Any]) -> Settings:
        return layered(self._base, Layer("", dict(parameters)))

    def command(self, settings: Settings, seeds: Sequence[int]) -> str:
        return shlex.join(macros.shown(self._words(settings, seeds[0])))

    def queue(self, settings: Settings, seeds: Sequence[int], group: str, options: Options) -> None:
        definition, objective = self._definition, self._definition.objective
        name = definition.program or ""
        small = Path(name).is_file() and Path(name).stat().st_size < 2**20
        config = nested({key: x for key, x in settings.items() if key != "seeds"}) | {
            "group": group
        }
        for seed in seeds:
            words = self._words(settings, seed)
            spec = outside.Program(
                macros.shown(words),
                words,
                definition.metrics_prefix,
                objective.name if objective else None,
                definition.timeout_seconds,
            )
            own = replace(
                options,
                name=options.name or Path(name).stem or "program",
                meta={**options.meta, "program": spec._asdict()},
            )
            sources = {name: Path(name).resolve()} if small else {}
            outside.queue(shared_store(self._url), config, seed, sources, own)

    def _words(self, settings: Settings, seed: int) -> list[list[macros.Word]]:
        flags = {key: x for key, x in settings.items() if key != "seeds"}
        flags |= {"seed": seed} if self.takes_seed else {}
        return macros.arguments(self._definition, self._template, flags)

    def prepare(self, must_stop: Callable[[], bool]) -> None:
        if words := macros.arguments(self._definition, self._definition.prepare or (), {}):
            command, folder = macros.filled(words, Path.cwd()), Path.cwd()
            code = execute(command, folder, {}, _to_stderr, must_stop)
            if code and not must_stop():
                raise ServiceError(f"prepare exited with status {code}, so no trial was started.")

    def close(self) -> None:
        pass


def _check_storable(settings: Settings) -> None:
    seeds_of(settings)
    for key, value in settings.items():
        text = json.dumps(value)
        too_large = not isinstance(value, str) and re.search(r"(?<![.\d])\d{19}", text)
        if too_large or "\\u0000" in text:
            raise InputError(f"{key} holds a null character, or a whole number of over 18 digits.")


def _to_stderr(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
