"""The queue, which is the runs that were created as QUEUED and have not ended.

A worker claims runs under a token of its own, and renews their heartbeats until its launch takes
them over. If it dies, any worker puts them back.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from mongo import control, delivery, leases, reading, selectors
from mongo.control import Stored
from mongo.records import FORMAT
from mongo.store import Document, Store, operation

MAX_DEATHS = 5
"""A run fails once this many workers have died with it, without a new checkpoint between."""
_OVERDUE = timedelta(seconds=15)
# A worker runs code, so never that of an imported record or of another Sacred experiment.
_FOR_WORKERS = {
    "queue_time": {"$exists": True},
    "rollbook.format": FORMAT,
    "rollbook.imported": {"$exists": False},
    "rollbook.incomplete": {"$exists": False},
    "$or": [{"config.supervisor": {"$exists": True}}, {"meta.program": {"$exists": True}}],
}
_NOT_STOPPED = {"rollbook.stop_requested": {"$ne": True}}


def _among(selector: str | None, status: str) -> Document:
    return {"status": status, **_FOR_WORKERS, "$and": [selectors.parse(selector).filter]}


@operation
def claim(store: Store, token: str, selector: str | None, at_once: int, most: int) -> list[Stored]:
    """Take the oldest waiting run, and up to `at_once` in all of those queued with it.

    Seeds that are vectorised or pruned together are all taken, but never more than `most`.
    """
    runs, waiting = store.db.runs, _among(selector, "QUEUED") | _NOT_STOPPED
    fields = ["rollbook.launch", "config.parallel", "meta"]
    while not (ours := list(runs.find(_held(token)).sort("_id", 1))):
        if (first := runs.find_one(waiting, fields, sort=[("_id", 1)])) is None:
            return []
        together = first["config"].get("parallel") == "vmap" or "watched_metric" in first["meta"]
        count = 1 if "program" in first["meta"] else most if together else min(at_once, most)
        siblings = runs.find(waiting | {"rollbook.launch": first["rollbook"]["launch"]}, ["_id"])
        ids = [run["_id"] for run in siblings.sort("_id", 1).limit(count)]
        taken = delivery.literal(leases.held_by(token) | {"status": "RUNNING"})
        runs.update_many(waiting | {"_id": {"$in": ids}}, [{"$set": taken | delivery.idled()}])
    # The heartbeat will have moved by the time that the launch takes them over.
    seen = {"rollbook.owner": token, **_NOT_STOPPED}
    return [control.stored(run | {"status": "QUEUED"}, seen) for run in ours]


@operation
def renew(store: Store, token: str) -> None:
    store.db.runs.update_many(_held(token), {"$set": {"heartbeat": datetime.now(UTC)}})


@operation
def release(store: Store, token: str) -> None:
    """Put back whatever was claimed and has not been launched."""
    _put_back(store, _held(token))


@operation
def fail(store: Store, token: str, run_ids: Sequence[int], reason: str) -> None:
    """End claimed runs that cannot be launched."""
    store.db.runs.update_many(_held(token) | {"_id": {"$in": list(run_ids)}}, _failure(reason))


@operation
def recover(store: Store, selector: str | None) -> bool:
    """Put back the runs of dead workers. Returns whether another worker may be about to lapse."""
    runs, overdue = store.db.runs, False
    fields = [*reading.SUMMARY_FIELDS, "rollbook.owner", "rollbook.checkpoints", "rollbook.deaths"]
    for run in runs.find(_among(selector, "RUNNING"), fields):
        if not leases.has_lapsed(run):
            overdue |= leases.silence(run) > _OVERDUE
            continue
        unchanged, ours = {"_id": run["_id"], **control.seen(run)}, run["rollbook"]
        step = max((each["env_steps"] for each in ours["checkpoints"]), default=0)
        deaths = [step, *(each for each in ours.get("deaths", []) if each == step)]
        if len(deaths) < MAX_DEATHS:
            _put_back(store, unchanged, {"rollbook.deaths": deaths})
        else:
            reason = f"{MAX_DEATHS} workers have died with this run, and none got further."
            runs.update_one(unchanged, _failure(reason))
    # A worker may have put a run back before it heard of the request.
    _put_back(store, _among(selector, "QUEUED") | {"rollbook.stop_requested": True})
    return overdue


@operation
def cancel(store: Store, run_ids: Sequence[int]) -> None:
    """End those of these runs that wait, and ask those that are going to stop."""
    wanted = {"_id": {"$in": list(run_ids)}, "status": {"$in": ["QUEUED", "RUNNING"]}}
    store.db.runs.update_many(wanted, {"$set": {"rollbook.stop_requested": True}})
    _put_back(store, wanted | {"status": "QUEUED"})


@operation
def again(store: Store, run_ids: Sequence[int]) -> None:
    """Queue those of these runs that have failed or were stopped."""
    store.db.runs.update_many(
        {"_id": {"$in": list(run_ids)}, "status": {"$in": ["FAILED", "INTERRUPTED"]}},
        {
            "$set": {"status": "QUEUED"},
            "$unset": {"rollbook.stop_requested": "", "rollbook.deaths": ""},
        },
    )


def _held(token: str) -> Document:
    return {"rollbook.owner": token, "status": "RUNNING"}


def _put_back(store: Store, wanted: Document, fields: Document | None = None) -> None:
    status = {"$cond": ["$rollbook.stop_requested", "INTERRUPTED", "QUEUED"]}
    store.db.runs.update_many(wanted, [{"$set": {"status": status, **(fields or {})}}])


def _failure(reason: str) -> Document:
    trace = reason.splitlines(keepends=True)
    return {"$set": {"status": "FAILED", "stop_time": datetime.now(UTC), "fail_trace": trace}}
