"""Building dataframes from what the database returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.configs import flattened
from experiment.errors import InputError
from mongo.metrics import RunMetrics
from mongo.reading import Summary
from mongo.series import TIME_TYPE, Points

MAX_CELLS = 200_000_000
_RUN_COLUMNS = (
    *("id", "name", "status", "result", "env_steps"),
    *("start_time", "stop_time", "seconds", "host", "parents"),
)


def table(runs: Sequence[Summary]) -> pd.DataFrame:
    """A row per run. A setting with the name of a run's own column gets `config.` before it."""
    own = pd.DataFrame({name: [getattr(run, name) for run in runs] for name in _RUN_COLUMNS})
    settings = pd.DataFrame([flattened(run.config) for run in runs], index=own.index)
    clashes = {name: f"config.{name}" for name in (*_RUN_COLUMNS, "run_id")}
    frame = pd.concat([own, settings.rename(columns=clashes)], axis=1)
    return frame.set_axis(pd.Index(own["id"], name="run_id"))


def wide(
    by_run: dict[int, RunMetrics], run_ids: Sequence[int], names: Sequence[str], *, times: bool
) -> pd.DataFrame:
    """A row per run and step, and a column per metric. Empties `by_run`, to save memory."""
    names = list(dict.fromkeys(names)) or sorted(
        {name for each in by_run.values() for name in each}
    )
    ids = [run_id for run_id in run_ids if run_id in by_run]
    layouts = [_rows(by_run[run_id]) for run_id in ids]
    sizes = [len(steps) for steps, _ in layouts]
    is_text = {n for each in by_run.values() for n, p in each.items() if p.values.dtype == object}
    # One large block gets huge pages from the system, and fills several times faster.
    columns = dict(zip(names, np.full((len(names), sum(sizes)), np.nan), strict=True))
    columns |= {name: columns[name].astype(object) for name in is_text}
    stamps = np.full(sum(sizes) if times else 0, np.datetime64("NaT", "ms"), TIME_TYPE)
    start = 0
    for run_id, (steps, rows) in zip(ids, layouts, strict=True):
        span = slice(start, start := start + len(steps))
        for name, points in by_run.pop(run_id).items():
            columns[name][span][rows[name]] = points.values
            if times and points.timestamps.size:
                stamps[span][rows[name]] = points.timestamps
    index: dict[str, Any] = {
        "run_id": np.repeat(np.array(ids or np.empty(0, int)), sizes),
        "step": np.concatenate([np.empty(0, int), *(steps for steps, _ in layouts)]),
    }
    index |= {"time": pd.DatetimeIndex(stamps, tz="UTC")} if times else {}
    renamed = {f"metric.{name}" if name in index else name: x for name, x in columns.items()}
    return pd.DataFrame(index | renamed, copy=False)


def _rows(metrics: RunMetrics) -> tuple[NDArray[Any], dict[str, slice | NDArray[np.intp]]]:
    """One run's sorted steps, and each metric's rows. A step that is repeated gets more rows."""
    arrays = {id(points.steps): points.steps for points in metrics.values()}
    first, *others = arrays.values()
    if not others and (first[1:] > first[:-1]).all():
        return first, dict.fromkeys(metrics, slice(None))
    distinct = np.unique(np.concatenate(list(arrays.values())))
    places = {key: np.searchsorted(distinct, steps) for key, steps in arrays.items()}
    repeats = np.ones(len(distinct), np.intp)
    for each in places.values():
        repeats = np.maximum(repeats, np.bincount(each, minlength=len(distinct)))
    starts = np.cumsum(repeats) - repeats
    rows = {key: starts[each] + _occurrence(each) for key, each in places.items()}
    return np.repeat(distinct, repeats), {name: rows[id(p.steps)] for name, p in metrics.items()}


def _occurrence(places: NDArray[np.intp]) -> NDArray[Any] | int:
    """For each item, how many equal ones come before it."""
    if (places[1:] > places[:-1]).all():
        return 0
    return pd.Series(places).groupby(places).cumcount().to_numpy()


def aligned(series: Mapping[int, Points], points: int | None) -> pd.DataFrame:
    """`interpolated`, with a column per run."""
    grid, values = interpolated(list(series.values()), points)
    return pd.DataFrame(values, pd.Index(grid, name="step"), pd.Index(series, name="run_id"))


def interpolated(
    series: Sequence[Points], points: int | None
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Common steps, which are all that occur or at most `points` averaged bins, and [steps, runs].

    Between a run's own points its curve is interpolated. Before and after them it is NaN.
    """
    if points is not None and points < 1:
        raise InputError("points must be at least 1.")
    curves = list(map(curve, series))
    grid = np.unique(np.concatenate([np.empty(0, int), *(steps for steps, _ in curves)]))
    if points is not None and len(grid) > points:
        edges = np.linspace(grid[0], grid[-1], points + 1)
        grid = (edges[:-1] + edges[1:]) / 2
        curves = [_binned(*each, edges, grid) for each in curves]
    if len(grid) * len(curves) > MAX_CELLS:
        raise InputError(f"These runs have {len(grid):,} different steps. Pass points=1000.")
    found = np.full((len(curves), len(grid)), np.nan)
    for row, (steps, values) in zip(found, curves, strict=True):
        if len(steps):
            row[:] = np.interp(grid, steps, values, np.nan, np.nan)
    return grid, found.T


def curve(points: Points) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Rising steps. Of a step that is repeated, the last value counts."""
    values = points.values
    values = np.asarray(
        pd.to_numeric(values, "coerce") if values.dtype == object else values, float
    )
    steps, last = np.unique(points.steps[::-1], return_index=True)
    return steps[steps == steps], values[::-1][last][steps == steps]


def _binned(
    steps: NDArray[Any], values: NDArray[np.float64], edges: NDArray[Any], centres: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    bins = np.searchsorted(edges[1:-1], steps, side="right")
    counts, sums = (np.bincount(bins, weights, len(centres)) for weights in (None, values))
    return centres[counts > 0], sums[counts > 0] / counts[counts > 0]
