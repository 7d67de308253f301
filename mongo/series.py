"""Writing metrics.

A series is kept whole as packed chunks in `metric_chunks`. Sacred's one document per metric gets
slower as it grows and stops at 16 MB, so it is only a view of them, for Omniboard and incense.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pymongo import ReplaceOne, UpdateOne

from mongo.files import derived_id
from mongo.store import Document, Store, operation

VIEW_POINTS = 100_000
CHUNK_POINTS = 100_000
STEP_TYPE, VALUE_TYPE, TIME_TYPE = np.dtype("<i8"), np.dtype("<f8"), np.dtype("<M8[ms]")
_FIELDS = {"steps": STEP_TYPE, "values": VALUE_TYPE, "timestamps": TIME_TYPE}
_VIEW_POINTS_PER_WRITE = 200_000

SeriesKey: TypeAlias = tuple[int, str]
"""A run's id and a metric's name."""


class Points(NamedTuple):
    """Consecutive points of one metric. Times are UTC."""

    steps: NDArray[np.int64]
    values: NDArray[np.float64]
    timestamps: NDArray[np.datetime64]

    @classmethod
    def joined(cls, parts: Iterable["Points"]) -> "Points":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.steps)

    def at(self, rows: slice | NDArray[np.int64]) -> "Points":
        return Points(self.steps[rows], self.values[rows], self.timestamps[rows])


@operation
def put_points(store: Store, tails: Mapping[SeriesKey, tuple[int, Points]]) -> None:
    """Store each series' points from a position on. Sending again, or sending more, is safe."""
    writes = []
    for (run_id, name), (position, points) in tails.items():
        for offset in range(0, points.size, CHUNK_POINTS):
            chunk = points.at(slice(offset, offset + CHUNK_POINTS))
            key = {"run_id": run_id, "name": name, "first": position + offset}
            packed = {
                field: np.asarray(column, kind).tobytes()
                for (field, kind), column in zip(_FIELDS.items(), chunk, strict=True)
            }
            writes.append(ReplaceOne(key, key | {"count": chunk.size} | packed, upsert=True))
    if writes:
        store.db.metric_chunks.bulk_write(writes)


@operation
def refresh_views(store: Store, lengths: Mapping[SeriesKey, int]) -> None:
    """Rebuild Sacred's documents for these series, whose lengths are given."""
    if not lengths:
        return
    run_ids = sorted({run_id for run_id, _ in lengths})
    chunks = store.db.metric_chunks.find({"run_id": {"$in": run_ids}}, batch_size=256)
    in_order = chunks.sort([("run_id", 1), ("name", 1), ("first", 1)])
    views = (
        _view(key, parts, lengths[key])
        for key, parts in groupby(in_order, lambda chunk: (chunk["run_id"], chunk["name"]))
        if key in lengths
    )
    per_write = max(1, _VIEW_POINTS_PER_WRITE // max(lengths.values()))
    while batch := list(islice(views, per_write)):
        store.db.metrics.bulk_write(batch)
    store.db.runs.bulk_write(
        [
            UpdateOne({"_id": run_id}, {"$addToSet": {"info.metrics": {"$each": _links(keys)}}})
            for run_id, keys in groupby(sorted(lengths), lambda key: key[0])
        ]
    )


def _links(keys: Iterable[SeriesKey]) -> Sequence[Document]:
    return [{"name": key[1], "id": str(_view_id(key))} for key in keys]


def _view_id(key: SeriesKey) -> object:
    return derived_id(f"metric {key[0]} {key[1]}".encode())


def _view(key: SeriesKey, chunks: Iterator[Document], length: int) -> ReplaceOne[Document]:
    kept = np.linspace(0, length - 1, min(length, VIEW_POINTS)).round().astype(np.int64)
    points = Points.joined(_thinned(chunk, kept) for chunk in chunks)
    view: Document = {"run_id": key[0], "name": key[1]}
    view |= {field: column.tolist() for field, column in zip(_FIELDS, points, strict=True)}
    if length > VIEW_POINTS:
        view["thinned_from"] = length
    return ReplaceOne({"_id": _view_id(key)}, view, upsert=True)


def _thinned(chunk: Document, kept: NDArray[np.int64]) -> Points:
    start, end = np.searchsorted(kept, [chunk["first"], chunk["first"] + chunk["count"]])
    points = Points(*(np.frombuffer(chunk[field], kind) for field, kind in _FIELDS.items()))
    return points.at(kept[start:end] - chunk["first"])
