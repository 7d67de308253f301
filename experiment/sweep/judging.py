"""From a trial's runs to its scores."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from experiment.errors import suggestion
from experiment.sweep.definition import Hyperband
from mongo import metrics
from mongo.store import Store
from mongo.sweeps import Member


def curves(store: Store, members: Sequence[Member], metric: str) -> list[list[float]]:
    """Each run's values of the metric so far."""
    found = metrics.read(store, [each.id for each in members], [metric])
    return [found[x.id][metric].values.tolist() if x.id in found else [] for x in members]


def rung_scores(curves: list[list[float]], hyperband: Hyperband, *, maximises: bool) -> list[float]:
    """The score at each bracket that every seed has reached.

    It is the mean over seeds there; unless `strict`, the best such mean up to there.
    """
    reached = min(map(len, curves))
    means = np.mean([each[:reached] for each in curves], axis=0)
    best = (np.fmax if maximises else np.fmin).accumulate(means)
    brackets = itertools.takewhile(lambda count: count <= reached, hyperband.brackets())
    return [float((means if hyperband.strict else best)[count - 1]) for count in brackets]


def flaw(
    store: Store, members: Sequence[Member], curves: list[list[float]], metric: str
) -> str | None:
    """Why completed runs cannot be scored."""
    for run, values in zip(members, curves, strict=True):
        if not values:
            near = suggestion(metric, metrics.names(store, [run.id]))
            return f"Run {run.id} has no value of {metric}.{near}"
        if not math.isfinite(values[-1]):
            return f"Run {run.id}'s last {metric} is {values[-1]}."
    return None
