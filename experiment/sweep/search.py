"""Optuna's part: suggesting and pruning. Its study is in memory, and rebuilt from the trials."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from experiment.sweep.definition import Definition
from mongo.sweeps import Trial


class Search:
    """Optuna sees each parameter as a quantile or as an index, whatever its distribution."""

    def __init__(self, definition: Definition, earlier: Sequence[Trial]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._definition = definition
        self._eta = definition.early_terminate.eta if definition.early_terminate else 2
        self._study = optuna.create_study(
            direction=definition.objective.goal if definition.objective else None,
            sampler=optuna.samplers.RandomSampler(),
            pruner=optuna.pruners.SuccessiveHalvingPruner(1, self._eta),
        )
        self._space: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(range(len(parameter.values)))
            if parameter.is_plain_choice
            else FloatDistribution(0, 1)
            for name, parameter in definition.searched.items()
            if definition.method != "grid"
        }
        self._open: dict[int, optuna.Trial] = {}
        for trial in earlier:
            self._restore(trial)

    def suggest(self, number: int) -> tuple[dict[str, Any], dict[str, float]]:
        """A trial's parameters and draws. Random ones depend on the file and `number` alone."""
        seed = zlib.crc32(json.dumps([number, sorted(self._space)]).encode()[::-1])
        bayes = self._definition.method == "bayes"
        sampler = optuna.samplers.TPESampler if bayes else optuna.samplers.RandomSampler
        self._study.sampler = sampler(seed=seed)
        draws = self.begin(number)
        return {
            name: x.values[int(draws[name])] if x.is_plain_choice else x.at(draws.get(name, 0))
            for name, x in self._definition.of_trial.items()
        }, draws

    def begin(self, number: int, draws: dict[str, float] | None = None) -> dict[str, float]:
        if draws:
            self._study.enqueue_trial(draws)
        self._open[number] = self._study.ask(self._space)
        return self._open[number].params

    def prunes(self, number: int, rung: int, score: float) -> bool:
        """Whether a trial is outside the best 1/eta of those that have reached this bracket."""
        self._open[number].report(score, self._eta**rung)
        return self._open[number].should_prune()

    def end(self, trial: Trial) -> None:
        """A failed trial counts as pruned, or the sampler would keep trying its neighbours."""
        state = TrialState.PRUNED if trial.score is None else TrialState.COMPLETE
        self._study.tell(self._open.pop(trial.number), trial.score, state)

    def _restore(self, trial: Trial) -> None:
        self.begin(trial.number, trial.draws)
        for rung, score in enumerate(trial.rungs):
            self.prunes(trial.number, rung, score)
        if trial.state != "RUNNING":
            self.end(trial)
