"""Deleting runs, with everything that only they use."""

from collections.abc import Sequence

from mongo import creating, files
from mongo.files import FileId, Upload
from mongo.store import Document, Store, operation

_SHARED_FILES = ("experiment.sources", "rollbook.later_code.sources")


@operation
def dependants(store: Store, run_ids: Sequence[int]) -> dict[int, list[int]]:
    """Runs other than these that have one of these as a parent, with their parents."""
    ids = list(run_ids)
    others = store.db.runs.find(
        {"_id": {"$nin": ids}, "rollbook.parents": {"$in": ids}}, ["rollbook.parents"]
    )
    return {run["_id"]: sorted(set(run["rollbook"]["parents"]) & set(ids)) for run in others}


@operation
def remove(store: Store, run_ids: Sequence[int]) -> None:
    """The documents go last, so that a removal that is cut short shows, and can be repeated."""
    wanted = {"_id": {"$in": list(run_ids)}}
    creating.reserve_ids(store, 0)  # So that the newest id is not used again.
    store.db.runs.update_many(wanted, {"$set": {"status": "REMOVING", "rollbook.owner": None}})
    artifacts = set(store.db.runs.distinct("artifacts.file_id", wanted))
    others = {"_id": {"$nin": list(run_ids)}}
    also_named = others | {"artifacts.file_id": {"$in": list(artifacts)}}
    files.delete(store, artifacts - set(store.db.runs.distinct("artifacts.file_id", also_named)))
    remove_data(store, run_ids)
    unused = files.get(store, _shared_files(store, wanted) - _shared_files(store, others))
    files.delete(store, unused.keys())
    # A run that has started meanwhile may have found its sources already stored.
    needed = unused.keys() & _shared_files(store, others) if unused else set()
    files.put(store, {file_id: Upload.of(unused[file_id]) for file_id in needed})
    store.db.runs.delete_many(wanted)


@operation
def remove_data(store: Store, run_ids: Sequence[int]) -> None:
    """Delete the metrics, checkpoints and artifacts that are marked as these runs'."""
    for name in ("metrics", "metric_chunks", "fs.files", "fs.chunks"):
        store.db[name].delete_many({"run_id": {"$in": list(run_ids)}})


def _shared_files(store: Store, runs: Document) -> set[FileId]:
    """The ids in these runs' lists of [name, id]."""
    found: set[FileId] = set()
    for field in _SHARED_FILES:
        unwound = [{"$unwind": "$pair"}] * (2 if "later_code" in field else 1)
        stages: list[Document] = [{"$match": runs}, {"$project": {"pair": f"${field}"}}, *unwound]
        stages.append({"$group": {"_id": {"$arrayElemAt": ["$pair", 1]}}})
        found |= {each["_id"] for each in store.db.runs.aggregate(stages)}
    return found
