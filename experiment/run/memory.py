"""What a training process keeps from one job to the next."""

import json
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from experiment.config import catalogue, user_code
from experiment.config.schema import Config
from experiment.errors import InputError
from experiment.rl.learner import Learner
from experiment.run.programs import Compiler, Form, Programs
from observers.sources import Source, imported_sources, is_ours

_LEARNERS_KEPT = 16


@dataclass
class Built:
    """A learner, and what has been made of it."""

    learner: Learner[Any]
    compiler: Compiler | None = None
    programs: dict[Form, Programs] = field(default_factory=dict)


class Memory:
    def __init__(self, started: float) -> None:
        """`started` is before any import."""
        self._started = started
        self._sources: dict[str, Source] = {}
        self._modules = 0
        self._built: dict[str, Built] = {}

    def sources(self) -> dict[str, Source]:
        """Each file as it was when it was imported."""
        if self._modules != len(sys.modules):
            self._modules, self._sources = len(sys.modules), imported_sources(self._sources)
        return self._sources

    def built(self, config: Config, seeds: int, cores: int) -> Built:
        """Configs that differ only in hyperparameters share a learner."""
        # A user's agent might read one from its config, which would be compiled in.
        numbers = user_code.is_reference(config.algo.name) and config.algo.model_dump(mode="json")
        key = json.dumps([config.static(), numbers, seeds, cores])
        if not (built := self._built.pop(key, None)):
            built = Built(catalogue.build_learner(config, seeds, cores))
            self._make_room(hosted=bool(built.learner.hosts))
            self._check_unedited()
        self._built[key] = built
        return built

    def _make_room(self, *, hosted: bool) -> None:
        """Simulators may have processes of their own, so few of them are kept."""
        while len(self._built) >= (_LEARNERS_KEPT // 4 if hosted else _LEARNERS_KEPT):
            for host in self._built.pop(next(iter(self._built))).learner.hosts:
                host.close()

    def _check_unedited(self) -> None:
        """What is recorded, and what names a stored executable, must be what was imported."""
        known = self._sources
        found = imported_sources(known)
        for source in (found[module] for module in found.keys() - known.keys()):
            edited = source.path.stat().st_mtime
            if is_ours(source.name) and self._started < edited <= time.time():
                raise InputError(
                    f"{source.name} was edited while the run was starting. Start again."
                )
        self._sources = found
