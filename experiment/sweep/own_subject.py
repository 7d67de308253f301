"""Trials that are Rollbook's own training."""

import random
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from experiment.config.layers import Layer, layer, short_key, values_of
from experiment.config.parsing import as_text
from experiment.errors import InputError, StartError, suggestion
from experiment.run.jobs import job_from
from experiment.run.launch import Options, checked, launch
from experiment.run.messages import Job
from experiment.run.processes import Place, Standby
from experiment.sweep.definition import Definition
from experiment.sweep.subject import Settings, layered, refuse_overlap
from experiment.terminal import program

_CONTEXTS = 12
_VALUES_CHECKED = 20


class Training:
    """One process checks every trial's config, and tells which code it needs."""

    takes_seed = True

    def __init__(self, definition: Definition, base: Sequence[Layer], url: str | None) -> None:
        self._definition, self._base, self._url = definition, base, url
        self._standby = Standby(trains=False)
        self._standby.warm_up(Place())

    def check(self) -> None:
        """A value is refused only if it fits none of several draws of the other parameters."""
        definition = self._definition
        refuse_overlap(layer("sweep", dict.fromkeys(definition.searched, 0)), self._base[-1])
        for key, value in values_of(self._base).items():
            if key.endswith((".run", ".start", ".objective")) and "latest" in str(value).lower():
                raise InputError(f"In a sweep, `latest` keeps changing. Give {key} a run's id.")
        draw = random.Random(0).random
        contexts = [
            {name: x.at(draw() if n else 0.5) for name, x in definition.of_trial.items()}
            for n in range(_CONTEXTS)
        ]
        sound = self._first_sound(contexts)
        for name, value in self._extremes():
            if value != sound[name]:
                self._first_sound([each | {name: value} for each in (sound, *contexts)])
        self._check_metric(sound)

    def _extremes(self) -> Iterator[tuple[str, Any]]:
        for name, parameter in self._definition.searched.items():
            # A range may end at a value that is not allowed but never drawn, such as a rate of 0.
            for value in parameter.values[:_VALUES_CHECKED] or map(parameter.at, (0.02, 0.98)):
                yield name, value

    def _first_sound(self, candidates: list[Settings]) -> Settings:
        errors = []
        for parameters in {repr(each): each for each in candidates}.values():
            try:
                checked(self._job(self.settings(parameters)), self._standby)
                return parameters
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _check_metric(self, parameters: Settings) -> None:
        assert self._definition.objective
        if (name := self._definition.objective.name) != "eval/return":
            job = replace(self._job(self.settings(parameters)), lists_metrics=True)
            if name not in (known := checked(job, self._standby).metrics):
                near = suggestion(name, known) or f" There are: {', '.join(known)}."
                raise InputError(f"These runs have no metric {name}.{near}")

    def settings(self, parameters: Mapping[str, Any]) -> Settings:
        return layered(self._base, layer("the sweep file", parameters))

    def command(self, settings: Settings, seeds: Sequence[int]) -> str:
        if list(seeds) != list(range(seeds[0], seeds[0] + len(seeds))):
            return " && ".join(self.command(settings, [seed]) for seed in seeds)
        settings = settings | {"seed": seeds[0], "seeds": len(seeds)}
        words = (f"{short_key(key)}={as_text(value)}" for key, value in settings.items())
        return f"{program()} with {shlex.join(words)}"

    def queue(self, settings: Settings, seeds: Sequence[int], group: str, options: Options) -> None:
        job = self._job(settings | {"seed": seeds[0], "seeds": 1, "group": group})
        job = replace(job, seeds=list(seeds))
        try:
            launch(
                job, replace(options, queue=True, quiet=True, notifies=False, standby=self._standby)
            )
        except StartError as error:
            raise InputError(str(error)) from None

    def _job(self, settings: Settings) -> Job:
        return job_from([Layer("command line", settings)], self._url, trains=False)

    def prepare(self, must_stop: Callable[[], bool]) -> None:
        pass

    def close(self) -> None:
        self._standby.close()
