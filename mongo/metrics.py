"""Reading metrics, from our chunks or from the documents of stock Sacred."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mongo import raw_arrays, series
from mongo.series import TIME_TYPE, Points, SeriesKey
from mongo.store import Document, Store, operation

type RunMetrics = dict[str, Points]


@operation
def read(
    store: Store, run_ids: Sequence[int], names: Sequence[str] = (), *, times: bool = False
) -> dict[int, RunMetrics]:
    """The named metrics of these runs, or all. The number of queries is fixed."""
    wanted = {"_id": {"$in": list(run_ids)}, "rollbook.format": {"$exists": True}}
    packed = {run["_id"] for run in store.db.runs.find(wanted, ["_id"])}
    stock = [run_id for run_id in run_ids if run_id not in packed]
    by_run: dict[int, RunMetrics] = defaultdict(dict)
    for source, ids in ((series.read, list(packed)), (_read_stock, stock)):
        for (run_id, name), points in source(store, ids, names, times=times) if ids else ():
            if len(points.steps):
                _add(by_run[run_id], name, points)
    return dict(by_run)


@operation
def names(store: Store, run_ids: Sequence[int]) -> list[str]:
    """The names of the metrics that any of these runs has."""
    wanted = {"run_id": {"$in": list(run_ids)}}
    found = (each.distinct("name", wanted) for each in (store.db.metric_chunks, store.db.metrics))
    return sorted({str(name) for each in found for name in each})


def _add(metrics: RunMetrics, name: str, points: Points) -> None:
    if name in metrics:
        points = Points.joined([metrics[name], points])
    # Metrics that are logged together can share their steps, which halves the memory.
    steps = next(reversed(metrics.values())).steps if metrics else points.steps
    if steps is not points.steps and steps.dtype == points.steps.dtype:
        points = (
            points._replace(steps=steps) if steps.tobytes() == points.steps.tobytes() else points
        )
    metrics[name] = points


def _read_stock(
    store: Store, run_ids: Sequence[int], names: Sequence[str], *, times: bool
) -> Iterator[tuple[SeriesKey, Points]]:
    query = {"run_id": {"$in": list(run_ids)}} | ({"name": {"$in": list(names)}} if names else {})
    fields = {"_id": 0, "run_id": 1, "name": 1, "steps": 1, "values": 1}
    for batch in store.db.metrics.find_raw_batches(
        query, fields | ({"timestamps": 1} if times else {})
    ):
        for document in raw_arrays.documents(cast(bytes, batch)):
            yield (document["run_id"], str(document.get("name"))), _points(document)


def _points(document: Document) -> Points:
    steps, values = (_column(document.get(field, [])) for field in ("steps", "values"))
    if steps.dtype == object:
        steps = np.array([step if isinstance(step, Real) else np.nan for step in steps], float)
    size = min(len(steps), len(values))
    steps = steps[:size].astype(np.int64 if steps.dtype.kind == "i" else float, copy=False)
    values = values[:size].astype(object if values.dtype == object else float, copy=False)
    stamps = document.get("timestamps")
    timestamps = [] if stamps is None else [*stamps[:size], *[None] * (size - len(stamps))]
    return Points(steps, values, np.array(timestamps, TIME_TYPE))


def _column(items: NDArray[Any] | list[Any] | None) -> NDArray[Any]:
    """Numbers if all are, with None as NaN. Anything else stays as it is stored."""
    if isinstance(items, np.ndarray):
        return items
    kinds = set(map(type, items or []))
    if all(issubclass(kind, int) for kind in kinds):
        return np.array(items or [], np.int64)
    if all(issubclass(kind, int | float | None) for kind in kinds):
        return np.array(items, float)
    return np.fromiter(items or [], object)
