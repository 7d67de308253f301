"""SLM Lab's measures of a learning curve (Keng, Graesser and Cvitkovic 2019).

A curve's strength at each point is its return above that of random actions.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis import configs, frames
from experiment.errors import InputError
from mongo.metrics import RunMetrics
from mongo.reading import Summary

UPDATES = "train/updates"


def efficiency(strength: NDArray[np.float64], time: NDArray[np.float64]) -> float:
    """Σ(s/t) / Σs, higher if strength comes early. A point at t = 0 is not in the numerator."""
    return _ratio((strength[time != 0] / time[time != 0]).sum(), strength.sum())


def stability(strength: NDArray[np.float64]) -> float:
    """1 − |Σ min(Δs, 0) / Σs|, without the last point: 1 if strength never falls."""
    return 1 - abs(_ratio(np.minimum(np.diff(strength), 0).sum(), strength[:-1].sum()))


def consistency(strengths: NDArray[np.float64]) -> float:
    """1 − 2 Σσ / Σμ, over the seeds of `strengths` [points, seeds]. It needs two seeds."""
    if strengths.shape[1] < 2:
        return np.nan
    return 1 - 2 * _ratio(strengths.std(axis=1, ddof=1).sum(), strengths.mean(axis=1).sum())


def learning_table(
    runs: Sequence[Summary],
    read: Callable[..., dict[int, RunMetrics]],
    metric: str,
    baseline: float | None,
) -> pd.DataFrame:
    """The measures averaged over each group's completed seeds. `left_out` lists the others."""
    by_id, flats = {run.id: run for run in runs}, {r.id: configs.flattened(r.config) for r in runs}
    series = (
        read(metric, UPDATES) if any(r.random_return is not None for r in runs) else read(metric)
    )
    rows: dict[str, dict[str, Any]] = {}
    measured = _random_returns(runs, flats)
    for label, ids in configs.grouped(flats).items():
        usable = [i for i in ids if by_id[i].status == "COMPLETED" and metric in series.get(i, {})]
        counted = configs.each_trial_once({i: flats[i] for i in usable})
        random = _baseline(measured, flats, ids[0]) if baseline is None else baseline
        rows[label] = {"seeds": len(counted), "random_return": random}
        rows[label] |= _measures({i: series[i] for i in counted}, metric, random) if counted else {}
        rows[label]["left_out"] = sorted(set(ids) - set(counted))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("group")


def _random_returns(runs: Sequence[Summary], flats: dict[int, configs.Flat]) -> dict[str, float]:
    """By environment, the mean of what its seeds measured before they trained."""
    by_seed: dict[str, dict[Any, float]] = defaultdict(dict)
    for run in runs:
        if run.random_return is not None:
            flat = flats[run.id]
            by_seed[configs.environment(flat)][flat.get("seed")] = run.random_return
    return {name: float(np.mean(list(each.values()))) for name, each in by_seed.items()}


def _baseline(measured: dict[str, float], flats: dict[int, configs.Flat], like: int) -> float:
    if (environment := configs.environment(flats[like])) not in measured:
        raise InputError(
            f"Run {like} has not measured the return of random actions. Pass baseline=."
        )
    return measured[environment]


def _measures(series: dict[int, RunMetrics], metric: str, random: float) -> dict[str, Any]:
    per_seed = []
    for metrics in series.values():
        steps, values = frames.curve(metrics[metric])
        strength = values - random
        updates = np.interp(steps, *metrics[UPDATES][:2]) if UPDATES in metrics else steps * np.nan
        per_seed.append(
            {
                "strength": strength.mean(),
                "max_strength": strength.max(),
                "final_strength": strength[-1],
                "sample_efficiency": efficiency(strength, steps),
                "training_efficiency": efficiency(strength, updates),
                "stability": stability(strength),
            }
        )
    _, curves = frames.interpolated([each[metric] for each in series.values()], None)
    means = {name: np.mean([each[name] for each in per_seed]) for name in per_seed[0]}
    return means | {"consistency": consistency(curves[~np.isnan(curves).any(axis=1)] - random)}


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan
