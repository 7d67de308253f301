"""Creating and updating run documents, in Sacred's schema.

Updates `$set` named fields only, because Omniboard keeps tags and notes in the same document.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pymongo import IndexModel, ReturnDocument, UpdateOne
from pymongo.errors import DuplicateKeyError

from mongo import files
from mongo.files import File
from mongo.store import Document, Store, operation

FORMAT = 1
"""The version of what we add to Sacred's schema: the `rollbook` field and `metric_chunks`."""
_SACRED_FORMAT = "MongoObserver-0.7.0"
_INDEXES = {
    "runs": [IndexModel("config.group"), IndexModel("status")],
    "metrics": [IndexModel([("run_id", 1), ("name", 1)])],
    "metric_chunks": [IndexModel([("run_id", 1), ("name", 1), ("first", 1)], unique=True)],
    "fs.files": [IndexModel([("filename", 1), ("uploadDate", 1)])],
    "fs.chunks": [IndexModel([("files_id", 1), ("n", 1)], unique=True)],
}


@dataclass(frozen=True)
class Launch:
    """What the runs of one launch have in common. The dictionaries are Sacred's."""

    experiment: Document
    sources: Mapping[str, bytes]
    command: str
    host: Document
    meta: Document
    time: datetime
    queued: bool


class Claim(NamedTuple):
    """The right to write to a run. A later attempt takes it away."""

    run_id: int
    attempt: int

    @property
    def filter(self) -> Document:
        return {"_id": self.run_id, "rollbook.attempt": self.attempt}


class Ending(NamedTuple):
    """How a run ended."""

    status: str
    time: datetime
    result: Any = None
    fail_trace: Sequence[str] | None = None


@operation
def prepare(store: Store) -> None:
    """Create the indexes. Readers never call this."""
    for collection, indexes in _INDEXES.items():
        store.db[collection].create_indexes(indexes)


@operation
def reserve_ids(store: Store, count: int) -> range:
    """Consecutive ids above every id that was ever used here, also by stock Sacred."""
    newest = store.db.runs.find_one({"_id": {"$type": "number"}}, ["_id"], sort=[("_id", -1)])
    used = {"$max": ["$last", newest["_id"] if newest else 0]}
    counter = store.db.counters.find_one_and_update(
        {"_id": "runs"},
        [{"$set": {"last": {"$add": [used, count]}}}],
        upsert=True,
        return_document=ReturnDocument.AFTER,
    )
    assert counter is not None
    return range(int(counter["last"]) - count + 1, int(counter["last"]) + 1)


def create_runs(store: Store, launch: Launch, configs: Sequence[Document]) -> list[Claim]:
    """Store the sources, then one run for each config."""
    stored = {name: files.derived_id(data) for name, data in launch.sources.items()}
    files.put(store, {stored[name]: File(name, data) for name, data in launch.sources.items()})
    shared = _new_run(launch, [[name, file_id] for name, file_id in sorted(stored.items())])
    claims = []
    for run_id, config in zip(reserve_ids(store, len(configs)), configs, strict=True):
        # Stock Sacred knows nothing of our counter, and may take an id that we reserved.
        while not insert_run(store, shared | {"_id": run_id, "config": config}):
            run_id = reserve_ids(store, 1)[0]
        claims.append(Claim(run_id, shared["rollbook"]["attempt"]))
    return claims


def _new_run(launch: Launch, sources: list[Any]) -> Document:
    return {
        "format": _SACRED_FORMAT,
        "experiment": launch.experiment | {"sources": sources},
        "command": launch.command,
        "host": launch.host,
        "meta": launch.meta,
        "status": "QUEUED" if launch.queued else "RUNNING",
        "queue_time" if launch.queued else "start_time": launch.time,
        "heartbeat": None if launch.queued else launch.time,
        "resources": [],
        "artifacts": [],
        "captured_out": "",
        "info": {},
        "rollbook": {
            "format": FORMAT,
            "launch": os.urandom(8).hex(),
            "attempt": 0 if launch.queued else 1,
            "pid": None if launch.queued else os.getpid(),
            "env_steps": 0,
            "parents": [],
        },
    }


@operation
def insert_run(store: Store, run: Document) -> bool:
    """Whether the run is now stored under its id, perhaps by a try whose answer was lost."""
    try:
        store.db.runs.insert_one(run)
    except DuplicateKeyError:
        ours = {"_id": run["_id"], "rollbook.launch": run["rollbook"]["launch"]}
        return store.db.runs.count_documents(ours) == 1
    return True


@operation
def beat(
    store: Store,
    env_steps: Mapping[Claim, int],
    time: datetime,
    info: Document,
    output: str | None,
) -> None:
    """Show that the runs live, and how far each is. `output` is None if it has not changed."""
    fields = {"heartbeat": time} | {f"info.{key}": value for key, value in info.items()}
    if output is not None:
        fields["captured_out"] = output
    _update(
        store,
        {claim: {"$set": fields | {"rollbook.env_steps": n}} for claim, n in env_steps.items()},
    )


@operation
def attach(store: Store, artifacts: Sequence[tuple[Claim, File]]) -> None:
    """Add artifacts. Each run has its own copy, since Omniboard deletes them with the run."""
    named, links = {}, []
    for claim, file in artifacts:
        path = f"artifact://runs/{claim.run_id}/{file.name}"
        file_id = files.derived_id(path.encode() + file.data)
        named[file_id] = file._replace(name=path)
        link = {"artifacts": {"name": file.name, "file_id": file_id}}
        links.append(UpdateOne(claim.filter, {"$addToSet": link}))
    if links:
        files.put(store, named)
        store.db.runs.bulk_write(links)


@operation
def add_resource(store: Store, claims: Sequence[Claim], file: File) -> None:
    """Record a file that the runs read."""
    file_id = files.derived_id(file.data)
    files.put(store, {file_id: file})
    _update(store, {claim: {"$addToSet": {"resources": [file.name, file_id]}} for claim in claims})


@operation
def end(store: Store, endings: Mapping[Claim, Ending]) -> None:
    """Give runs their final status. Call it only once all that they produced is stored."""
    updates = {}
    for claim, ending in endings.items():
        fields = {"status": ending.status, "stop_time": ending.time, "result": ending.result}
        if ending.fail_trace is not None:
            fields["fail_trace"] = list(ending.fail_trace)
        updates[claim] = {"$set": fields}
    _update(store, updates)


def _update(store: Store, updates: Mapping[Claim, Document]) -> None:
    if updates:
        store.db.runs.bulk_write([UpdateOne(claim.filter, each) for claim, each in updates.items()])
