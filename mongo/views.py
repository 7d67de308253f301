"""Sacred's one document per metric, which Omniboard and incense read.

Such a document gets slower as it grows and stops at 16 MB, so it is only a view of the chunks.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from pymongo import ReplaceOne, UpdateOne
from pymongo.errors import BulkWriteError

from mongo import series
from mongo.files import derived_id
from mongo.series import Points
from mongo.store import DUPLICATE_KEY, Document, Store, operation

VIEW_POINTS = 100_000


@operation
def refresh(store: Store, attempts: Mapping[int, int]) -> None:
    """Rebuild the views of the runs with these ids, which have had so many attempts."""
    links, writes, waiting_points = defaultdict(list), [], 0
    for (run_id, name), points in series.read(store, attempts, times=True):
        view_id = derived_id(f"metric {run_id} {name}".encode())
        links[run_id].append({"name": name, "id": str(view_id)})
        view = {"run_id": run_id, "name": name, "attempts": attempts[run_id], **_columns(points)}
        not_newer = {"_id": view_id, "attempts": {"$lte": attempts[run_id]}}
        writes.append(ReplaceOne(not_newer, view, upsert=True))
        waiting_points += points.size
        if waiting_points >= VIEW_POINTS:
            _write(store, writes)
            writes, waiting_points = [], 0
    _write(store, writes)
    if links:
        store.db.runs.bulk_write(
            [
                UpdateOne({"_id": run_id}, {"$addToSet": {"info.metrics": {"$each": each}}})
                for run_id, each in links.items()
            ]
        )


def _columns(points: Points) -> Document:
    kept = np.linspace(0, points.size - 1, min(points.size, VIEW_POINTS)).round().astype(int)
    columns = zip(series.FIELDS, points.at(kept), strict=True)
    mark = {"thinned_from": points.size} if points.size > VIEW_POINTS else {}
    return {field: column.tolist() for field, column in columns} | mark


def _write(store: Store, writes: list[ReplaceOne[Document]]) -> None:
    try:
        if writes:
            store.db.metrics.bulk_write(writes, ordered=False)
    except BulkWriteError as failure:
        # A duplicate id means that a later attempt has written the view.
        if {error["code"] for error in failure.details["writeErrors"]} != {DUPLICATE_KEY}:
            raise
