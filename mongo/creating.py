"""New run documents, in Sacred's schema."""

from collections.abc import Sequence
from contextlib import suppress

from pymongo import IndexModel, ReturnDocument
from pymongo.errors import DuplicateKeyError

from mongo import files
from mongo.records import FORMAT, Code, Launch
from mongo.store import Document, Store, operation

_SACRED_FORMAT = "MongoObserver-0.7.0"
_INDEXES = {
    "runs": [
        *map(IndexModel, ("config.group", "rollbook.launch", "rollbook.owner")),
        IndexModel([("status", 1), ("_id", 1)]),
    ],
    "metrics": [IndexModel([("run_id", 1), ("name", 1)])],
    "metric_chunks": [
        IndexModel([("run_id", 1), ("name", 1), ("attempt", 1), ("first", 1)], unique=True)
    ],
    "fs.files": [IndexModel([("filename", 1), ("uploadDate", 1)]), IndexModel("run_id")],
    "fs.chunks": [IndexModel([("files_id", 1), ("n", 1)], unique=True), IndexModel("run_id")],
}


def code_document(code: Code) -> Document:
    """The fields that name a run's code, once its sources are stored."""
    return {
        "sources": [[name, files.derived_id(data)] for name, data in code.sources.items()],
        "import_paths": sorted(map(list, code.import_paths.items())),
        "dependencies": list(code.packages),
    }


def new_run(launch: Launch, owner: str) -> Document:
    """A run's document without its id and config."""
    return {
        "format": _SACRED_FORMAT,
        "experiment": launch.experiment | code_document(launch.code),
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
            "launch": owner,
            "owner": owner,
            "env_steps": 0,
            "parents": list(launch.parents),
            "attempts": [],
            "budgets": [],
            "checkpoints": [],
            "later_code": [],
        }
        # No worker may take a run before its artifacts are stored.
        | ({"incomplete": True} if launch.queued else {}),
    }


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


@operation
def create_runs(store: Store, shared: Document, configs: Sequence[Document]) -> None:
    """Store a run for each config, unless an earlier try has stored it."""
    stored = store.db.runs.distinct(
        "config.seed", {"rollbook.launch": shared["rollbook"]["launch"]}
    )
    missing = [config for config in configs if config["seed"] not in stored]
    for run_id, config in zip(reserve_ids(store, len(missing)), missing, strict=True):
        insert_under_new_id(store, shared | {"config": config}, run_id)


def insert_under_new_id(store: Store, run: Document, reserved: int | None = None) -> int:
    while True:
        run_id = reserved or reserve_ids(store, 1)[0]
        # Stock Sacred knows nothing of our counter, and may take an id that we reserved.
        with suppress(DuplicateKeyError):
            store.db.runs.insert_one({"_id": run_id, **run})
            return run_id
        reserved = None
