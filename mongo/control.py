"""Reading a run in order to take it up again, and changing one from outside its launch."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from mongo import delivery, files, reading
from mongo.files import File
from mongo.reading import Details, Summary
from mongo.records import Budget, Checkpoint, Past
from mongo.store import Document, Store, operation


class Stored(NamedTuple):
    """All of a run's document, read at one moment."""

    summary: Summary
    details: Details
    past: Past | None
    """None if Rollbook did not train the run."""


@operation
def read(store: Store, run_ids: Sequence[int]) -> list[Stored]:
    runs = store.db.runs.find({"_id": {"$in": list(run_ids)}}).sort("_id", 1)
    return list(map(stored, runs))


def stored(run: Document, unchanged: Document | None = None) -> Stored:
    summary, details, ours = reading.summary(run), reading.details_of(run), run.get("rollbook", {})
    if "format" not in ours or not ("supervisor" in summary.config or "program" in details.meta):
        return Stored(summary, details, None)
    past = Past(
        run_id=run["_id"],
        seen=unchanged or seen(run),
        attempts=[each._replace(status=each.status or "DIED") for each in details.attempts],
        budgets=[Budget(**each) for each in ours["budgets"]],
        checkpoints=[Checkpoint(**each) for each in ours["checkpoints"]],
        output=details.output,
        base_dir=run["experiment"]["base_dir"],
        imported="imported" in ours,
        launch=ours["launch"] or str(run["_id"]),
    )
    return Stored(summary, details, past)


def seen(run: Document) -> Document:
    """A filter that matches only while no process has touched the run."""
    owner = run.get("rollbook", {}).get("owner")
    fields = {"rollbook.owner": owner, "status": run["status"], "heartbeat": run.get("heartbeat")}
    # $eq keeps a stored mapping from being a query.
    return {name: {"$eq": value} for name, value in fields.items()}


@operation
def ask_to_stop(store: Store, run_ids: Sequence[int]) -> None:
    """A live run sees this with its next heartbeat."""
    wanted = {"_id": {"$in": list(run_ids)}, "status": "RUNNING", "rollbook.owner": {"$ne": None}}
    store.db.runs.update_many(wanted, {"$set": {"rollbook.stop_requested": True}})


@operation
def stop_requests(store: Store, run_ids: Sequence[int]) -> list[int]:
    """Those of these runs that have been asked to stop."""
    wanted = {"_id": {"$in": list(run_ids)}, "rollbook.stop_requested": True}
    return store.db.runs.distinct("_id", wanted)


@operation
def interrupt(store: Store, past: Past) -> None:
    """End a run that no process is working on, unless one has come to it since it was read."""
    fields = {
        "status": "INTERRUPTED",
        "stop_time": datetime.now(UTC),
        # The owner stays, because what it could not send may still be waiting on its machine.
        "rollbook.stop_requested": True,
        "rollbook.attempts": [each._asdict() for each in past.attempts],
    }
    store.db.runs.update_one({"_id": past.run_id, **past.seen}, {"$set": fields})


@operation
def attach(store: Store, run_id: int, file: File) -> None:
    """Add an artifact to a run in any state, in the place of any that has its name."""
    file_id, upload = files.as_artifact(file, {"run_id": run_id})
    files.put(store, {file_id: upload})
    link = delivery.artifact_fields([{"name": file.name, "file_id": file_id}])
    store.db.runs.update_one({"_id": run_id}, [{"$set": link}])
    replaced = {"filename": upload.header["filename"], "_id": {"$ne": file_id}}
    files.delete(store, store.db.fs.files.distinct("_id", replaced))
