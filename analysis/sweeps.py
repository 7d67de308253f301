"""A sweep's trials, its winner, and which parameters mattered."""

import functools
import math
import statistics
from typing import TYPE_CHECKING

import pandas as pd

from analysis import configs
from analysis.intervals import Estimate, mean_interval
from analysis.runs import Runs
from mongo import reading, sweeps
from mongo.store import Store, shared_store
from mongo.sweeps import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_FOR_IMPORTANCES = 4
_MOST_LEVELS = 6
_BEST_SHARE = 0.25


def load_sweep(name: str | None = None, url: str | None = None) -> Sweep:
    """The sweep of this name, or the newest."""
    store = shared_store(url)
    return Sweep(store, sweeps.find(store, name))


class Sweep:
    """A sweep as it stood when it was loaded."""

    def __init__(self, store: Store, stored: sweeps.Sweep) -> None:
        self._store, everything = store, sweeps.trials(store, stored)
        self.name, self.metric, self.maximises = stored.name, stored.metric, stored.maximises
        self.searched, self.file = stored.searched, stored.file
        self.seeds_are_given = stored.seeds_are_given
        self.trials = [each for each in everything if not (each.confirms or each.dropped)]
        self.best = sweeps.winner(stored, self.trials)
        self.confirmation = self.best and sweeps.confirmation(self.best, everything)
        """The winner's repeat on seeds that the search never saw."""

    @property
    def score(self) -> Estimate | None:
        """The winner's, on fresh seeds. Its score in the search is partly luck."""
        scores = self.confirmation and self.confirmation.scores
        return mean_interval(scores) if scores else None

    @property
    def median(self) -> float | None:
        """Of the completed trials' scores."""
        scores = [each.score for each in self.trials if each.score is not None]
        return statistics.median(scores) if scores else None

    @property
    def runs(self) -> Runs:
        """Those of the search, without the confirmation's."""
        return Runs(self._store, [run_id for each in self.trials for run_id in each.run_ids])

    def ranked(self) -> list[Trial]:
        """Best first: the completed trials, then the pruned by how far they came, then the rest."""
        return sorted(self.trials, key=self._rank)

    def _rank(self, trial: Trial) -> tuple[float, ...]:
        sign = -1 if self.maximises else 1
        if trial.state == "COMPLETED":
            return 0, 0, sign * (trial.score or 0)
        if trial.state == "PRUNED" and math.isfinite(trial.rungs[-1]):
            return 1, -len(trial.rungs), sign * trial.rungs[-1]
        return 2, 0, 0

    def table(self) -> pd.DataFrame:
        """A row per trial, best first. `env_steps` is the sum over its runs."""
        steps = {run.id: run.env_steps for run in reading.summaries(self._store, self.runs.ids)}
        own = ["trial", "state", "score", "std", "env_steps", "run_ids", "command", "reason"]
        names = [f"parameter.{name}" if name in own else name for name in self.searched]
        rows = [
            (
                each.number,
                each.state,
                each.score,
                statistics.stdev(each.scores) if len(each.scores) > 1 else None,
                *map(each.parameters.get, self.searched),
                sum(steps.get(run_id) or 0 for run_id in each.run_ids),
                each.run_ids,
                each.command,
                each.reason,
            )
            for each in self.ranked()
        ]
        frame = pd.DataFrame(rows, columns=[*own[:4], *names, *own[4:]])
        return frame.astype({"score": float, "std": float}).set_index("trial")

    def importances(self) -> pd.Series:
        """How much each parameter sets the best quarter of the trials apart (PED-ANOVA).

        They sum to 1, even if no parameter matters. Pruned and failed trials count as the worst.
        """
        return pd.Series(self._importances, name="importance", dtype=float)

    @functools.cached_property
    def _importances(self) -> dict[str, float]:
        import optuna

        judged = [x for x in self.trials if x.state not in ("RUNNING", "STOPPED")]
        levels = {name: _levels([x.parameters[name] for x in judged]) for name in self.searched}
        levels = {name: each for name, each in levels.items() if len(set(each)) > 1}
        ranks = sorted({self._rank(each) for each in judged})
        worst = sum(self._rank(each) == ranks[-1] for each in judged)
        if (
            len(judged) < _LEAST_FOR_IMPORTANCES
            or worst > (1 - _BEST_SHARE) * len(judged) - 1
            or not levels
        ):
            return {}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.FloatDistribution(0, max(each))
            if isinstance(each[0], float)
            else optuna.distributions.CategoricalDistribution(sorted(set(each)))
            for name, each in levels.items()
        }
        study, place = optuna.create_study(), {rank: n for n, rank in enumerate(ranks)}
        for n, trial in enumerate(judged):
            params = {name: each[n] for name, each in levels.items()}
            value = place[self._rank(trial)]
            study.add_trial(optuna.create_trial(params=params, distributions=space, value=value))
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE)
        found = optuna.importance.get_param_importances(study, evaluator=evaluator)
        return {name: float(share) for name, share in found.items()}

    def plot(self) -> Figure:
        """The scores in order and against each parameter, and the importances."""
        from analysis.sweep_plots import overview

        return overview(self)

    def __repr__(self) -> str:
        return f"<Sweep {self.name}: {len(self.trials)} trials>"


def _levels(values: list[object]) -> list[float] | list[int]:
    """Each value's place in order: as a float if there are many numbers, and else as a category."""
    order = {key: n for n, key in enumerate(sorted({configs.order(each) for each in values}))}
    numeric = len(order) > _MOST_LEVELS and all(kind == 0 for kind, _ in order)
    places = [order[configs.order(each)] for each in values]
    return list(map(float, places)) if numeric else places
