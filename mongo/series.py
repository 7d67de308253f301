"""Metrics as packed chunks in `metric_chunks`.

Nothing is cut out of a series when a run goes back to a checkpoint. Each chunk names the attempt
that wrote it, and reading leaves out what a later attempt replaced. So a process that has been
taken over cannot change a curve, whenever its last write lands.
"""

import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mongo.store import Document, Store

STEP_TYPE, VALUE_TYPE, TIME_TYPE = np.dtype("<i8"), np.dtype("<f8"), np.dtype("<M8[ms]")
FIELDS: dict[str, np.dtype[Any]] = {
    "steps": STEP_TYPE,
    "values": VALUE_TYPE,
    "timestamps": TIME_TYPE,
}
CHUNK_KEY = ("run_id", "name", "attempt", "first")
_CHUNK_POINTS = 100_000
_CHUNKS_PER_READ = 1_000
_NARROW_TYPE = np.dtype("<f4")

type SeriesKey = tuple[int, str]
"""A run's id and a metric's name."""


class Points(NamedTuple):
    """Consecutive points of one metric. Times are UTC, and empty if they were not asked for."""

    steps: NDArray[np.int64]
    values: NDArray[Any]
    """Floats of 32 or 64 bits. Only stock Sacred stores other objects."""
    timestamps: NDArray[np.datetime64]

    @classmethod
    def now(cls, step: int, value: float) -> Points:
        at = np.array([int(1000 * time.time())], TIME_TYPE)
        return cls(np.array([step], STEP_TYPE), np.array([value], VALUE_TYPE), at)

    @classmethod
    def joined(cls, parts: Sequence[Points]) -> Points:
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(_NO_POINTS, *parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.steps)

    def at(self, rows: slice | NDArray[Any]) -> Points:
        timestamps = self.timestamps[rows] if self.timestamps.size else self.timestamps
        return Points(self.steps[rows], self.values[rows], timestamps)


_NO_POINTS = Points(*(np.empty(0, kind) for kind in FIELDS.values()))


def packed(name: str, attempt: str, position: int, points: Points) -> Iterator[Document]:
    """Chunks, without their run's id, of an attempt's points from `position` on.

    `steps` is an array, or the first step and the stride if they are evenly spaced. `values` has
    32-bit floats if that loses nothing, as for all that training measures, and else 64-bit ones.
    """
    for offset in range(0, points.size, _CHUNK_POINTS):
        steps, values, timestamps = points.at(slice(offset, offset + _CHUNK_POINTS))
        strides = set(np.unique(np.diff(steps)).tolist()) or {1}
        with np.errstate(over="ignore"):
            narrow = values.astype(_NARROW_TYPE)
        exact = np.array_equal(narrow, values, equal_nan=True)
        yield {
            "name": name,
            "attempt": attempt,
            "first": position + offset,
            "count": len(steps),
            "steps": steps.astype(STEP_TYPE).tobytes()
            if len(strides) > 1
            else [int(steps[0]), *strides],
            "values": (narrow if exact else values.astype(VALUE_TYPE)).tobytes(),
            "timestamps": timestamps.astype(TIME_TYPE).tobytes(),
        }


def read(
    store: Store, run_ids: Iterable[int], names: Sequence[str] = (), *, times: bool = False
) -> Iterator[tuple[SeriesKey, Points]]:
    """Whole series, by run and name. Only for use inside an `operation`."""
    wanted = {"$in": list(run_ids)}
    fields = ["rollbook.attempts.id", "rollbook.attempts.from_step"]
    limits = {
        run["_id"]: _limits(run["rollbook"]["attempts"])
        for run in store.db.runs.find({"_id": wanted}, fields)
    }
    query = {"run_id": wanted} | ({"name": {"$in": list(names)}} if names else {})
    left_out = dict.fromkeys(("_id", "first", *(() if times else ("timestamps",))), 0)
    # Small batches reuse the same memory, which is faster than touching new pages.
    chunks = store.db.metric_chunks.find(query, left_out, batch_size=_CHUNKS_PER_READ)
    for key, parts in groupby(
        chunks.sort([(key, 1) for key in CHUNK_KEY]), itemgetter("run_id", "name")
    ):
        yield key, _series(list(parts), limits.get(key[0], {}))


def _limits(attempts: list[Document]) -> dict[str, int | None]:
    """For each attempt in order, its last step that still counts."""
    limits: dict[str, int | None] = {}
    limit = None
    for attempt in reversed(attempts):
        limits[attempt["id"]] = limit
        # An attempt that starts over replaces even a point at step 0.
        kept = attempt["from_step"] or -1
        limit = kept if limit is None else min(limit, kept)
    return dict(reversed(limits.items()))


def _series(chunks: list[Document], limits: dict[str, int | None]) -> Points:
    if len(chunks) == 1 and limits.get(chunks[0]["attempt"], 0) is None:
        return _unpacked(chunks[0])
    by_attempt: dict[str, list[Points]] = {attempt: [] for attempt in limits}
    for chunk in chunks:
        if chunk["attempt"] in limits:
            points, limit = _unpacked(chunk), limits[chunk["attempt"]]
            kept = points if limit is None else points.at(points.steps <= limit)
            by_attempt[chunk["attempt"]].append(kept)
    return Points.joined([points for parts in by_attempt.values() for points in parts])


def check(chunk: Document) -> None:
    """Raise ValueError, TypeError or KeyError unless a chunk from elsewhere can be read."""
    if not (isinstance(chunk["attempt"], str) and isinstance(chunk["first"], int)):
        raise TypeError("a chunk does not say where it belongs")
    count = chunk["count"]
    if not 0 < count <= _CHUNK_POINTS or set(map(len, _unpacked(chunk))) != {count}:
        raise ValueError("a chunk's steps, values and times differ in number")


def _unpacked(chunk: Document) -> Points:
    steps, values, count = chunk["steps"], chunk["values"], chunk["count"]
    return Points(
        _even_steps(*steps, count) if type(steps) is list else np.frombuffer(steps, STEP_TYPE),
        np.frombuffer(values, _NARROW_TYPE if len(values) == 4 * count else VALUE_TYPE),
        np.frombuffer(chunk["timestamps"], TIME_TYPE) if "timestamps" in chunk else _NO_POINTS[2],
    )


@functools.lru_cache(maxsize=32)
def _even_steps(first: int, stride: int, count: int) -> NDArray[np.int64]:
    steps = (first + stride * np.arange(count)).astype(STEP_TYPE)
    steps.flags.writeable = False
    return steps
