"""Applying a batch to the database. Applying it again, whole or in part, changes nothing.

The order is metrics, files, the pointers to them, views, and last the status, so a kill at any
point leaves nothing that names missing data. Every update of a run is filtered on its owner, and
sets named fields only, because Omniboard keeps tags and notes in the same document.
"""

import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pymongo import DeleteMany, ReplaceOne, UpdateOne

from mongo import creating, files, views
from mongo.files import File, FileId, Upload
from mongo.records import Checkpoint
from mongo.series import CHUNK_KEY
from mongo.store import Document, Store, operation

CHECKPOINTS_KEPT = 2
_RENEW_SECONDS = 10.0


class Receipt(NamedTuple):
    """What the database said of a batch's runs, by seed."""

    run_ids: dict[int, int]
    lost: set[int]
    """Another process has taken the run over, or it was removed. Nothing of it was written."""
    asked_to_stop: set[int]


@operation
def deliver(store: Store, batch: Document, folder: Path, *, all_views: bool) -> Receipt:
    """Apply a batch whose checkpoints lie in `folder`. A run that ends always gets its views."""
    _open(store, batch)
    owner = {"rollbook.owner": batch["owner"]}
    fields = ["config.seed", "rollbook.stop_requested"]
    owned = {run["config"]["seed"]: run for run in store.db.runs.find(owner, fields)}
    updates = {
        owned[each["seed"]]["_id"]: each for each in batch["updates"] if each["seed"] in owned
    }
    _put_chunks(store, updates)
    pointers = _put_files(store, updates, folder, _renewer(store, owner))
    shared = literal(batch["fields"])
    if "heartbeat" in shared:
        shared["heartbeat"] = {"$max": ["$heartbeat", shared["heartbeat"]]}
    stages = {
        run_id: shared | literal(update["fields"]) | pointers[run_id]
        for run_id, update in updates.items()
    }
    _update(store, owner, {run_id: [{"$set": each}] for run_id, each in stages.items() if each})
    endings = {
        run_id: {"$set": each["ending"]} for run_id, each in updates.items() if each["ending"]
    }
    _tidy(store, owner, [run_id for run_id in updates if pointers[run_id]])
    _refresh_views(store, owner, list(updates if all_views else endings))
    _update(store, owner, endings)
    if "incomplete" in batch.get("new", {}).get("rollbook", {}):
        store.db.runs.update_many(owner, {"$unset": {"rollbook.incomplete": ""}})
    return Receipt(
        {seed: run["_id"] for seed, run in owned.items()},
        {each["seed"] for each in batch["updates"]} - owned.keys(),
        {seed for seed, run in owned.items() if run.get("rollbook", {}).get("stop_requested")},
    )


def _open(store: Store, batch: Document) -> None:
    if "new" in batch:
        creating.prepare(store)
    sources = [File(*source) for source in batch.get("sources", [])]
    files.put_shared(store, sources)
    if "new" in batch:
        creating.create_runs(store, batch["new"], batch["configs"])
        # Until now no run named these files, so `rm` may have deleted them.
        files.put_shared(store, sources)
    for claim in batch.get("claims", []):
        now = datetime.now(UTC)
        later_code = {"$concatArrays": ["$rollbook.later_code", {"$literal": [claim["code"]]}]}
        fields = literal(claim["fields"] | {"status": "RUNNING", "heartbeat": now, "result": None})
        fields |= {"start_time": {"$ifNull": ["$start_time", now]}}
        fields |= {"rollbook.later_code": later_code} if claim["code"] else {}
        fields |= idled()
        outdated = ["stop_time", "fail_trace", "rollbook.stop_requested"]
        store.db.runs.update_one(claim["seen"], [{"$set": fields}, {"$unset": outdated}])


def idled() -> Document:
    """The pipeline field that leaves the time since the last heartbeat out of a run's duration."""
    now = datetime.now(UTC)
    idle = {"$subtract": [now, {"$cond": ["$start_time", {"$ifNull": ["$heartbeat", now]}, now]}]}
    return {"rollbook.idle_ms": {"$add": [{"$ifNull": ["$rollbook.idle_ms", 0]}, idle]}}


def literal(fields: Document) -> Document:
    """In a pipeline, text that starts with $ would otherwise be read as an expression."""
    return {name: {"$literal": value} for name, value in fields.items()}


def _update(
    store: Store, owner: Document, updates: Mapping[int, Document | list[Document]]
) -> None:
    if updates:
        writes = [UpdateOne({"_id": run_id} | owner, each) for run_id, each in updates.items()]
        store.db.runs.bulk_write(writes)


def _put_chunks(store: Store, updates: Mapping[int, Document]) -> None:
    chunks = [{"run_id": run_id, **c} for run_id, each in updates.items() for c in each["chunks"]]
    if chunks:
        store.db.metric_chunks.bulk_write(
            [ReplaceOne({key: c[key] for key in CHUNK_KEY}, c, upsert=True) for c in chunks]
        )


def _renewer(store: Store, owner: Document) -> Callable[[], None]:
    """Heartbeats wait behind a large upload, so without this its runs would be taken for dead."""
    due = time.monotonic() + _RENEW_SECONDS

    def renew() -> None:
        nonlocal due
        if time.monotonic() > due:
            due, beat = time.monotonic() + _RENEW_SECONDS, {"heartbeat": datetime.now(UTC)}
            store.db.runs.update_many(owner | {"status": "RUNNING"}, {"$set": beat})

    return renew


def _put_files(
    store: Store, updates: Mapping[int, Document], folder: Path, renew: Callable[[], None]
) -> dict[int, Document]:
    """Store the files, and return for each run the pipeline fields that point to them."""
    uploads: dict[FileId, Upload] = {}
    pointers: dict[int, Document] = {}
    for run_id, update in updates.items():
        tags = {"run_id": run_id, "attempt": update["attempt"]}
        pointers[run_id] = _artifacts(update, tags, uploads) | _resources(update)
        if update["checkpoint"]:
            pointers[run_id] |= _put_checkpoint(
                store, Checkpoint(*update["checkpoint"]), tags, folder, renew
            )
    files.put(store, uploads, renew)
    return pointers


def _artifacts(update: Document, tags: Document, uploads: dict[FileId, Upload]) -> Document:
    links = []
    for file in map(File._make, update["artifacts"]):
        file_id, upload = files.as_artifact(file, tags)
        uploads[file_id] = upload
        links.append({"name": file.name, "file_id": file_id})
    return artifact_fields(links)


def artifact_fields(links: list[Document]) -> Document:
    """The pipeline fields that add these artifacts, or replace those of the same names."""
    kept = _not_in("$$this.name", [link["name"] for link in links])
    return {"artifacts": _appended("$artifacts", kept, links)} if links else {}


def _resources(update: Document) -> Document:
    pairs = update["resources"]
    return {"resources": _appended("$resources", _not_in("$$this", pairs), pairs)} if pairs else {}


def _not_in(expression: str, items: list[Any]) -> Document:
    return {"$not": {"$in": [expression, {"$literal": items}]}}


def _put_checkpoint(
    store: Store, checkpoint: Checkpoint, tags: Document, folder: Path, renew: Callable[[], None]
) -> Document:
    name = f"checkpoint://runs/{tags['run_id']}/{checkpoint.env_steps}.npz"
    file_id = files.derived_id(f"{name} {tags['attempt']} {checkpoint.sha256}".encode())
    with ExitStack() as stack:
        try:
            content = stack.enter_context((folder / checkpoint.file).open("rb"))
        except FileNotFoundError:
            return {}  # Newer checkpoints have taken its place while it waited.
        if hashlib.file_digest(content, "sha256").hexdigest() != checkpoint.sha256:
            return {}  # A power cut has damaged it, so the stored ones remain the best.
        files.put(store, {file_id: Upload({"filename": name}, content, tags)}, renew)
    earlier = {"$lt": ["$$this.env_steps", checkpoint.env_steps]}
    pointers = _appended(
        "$rollbook.checkpoints", earlier, [checkpoint._replace(file=file_id)._asdict()]
    )
    return {"rollbook.checkpoints": {"$slice": [pointers, -CHECKPOINTS_KEPT]}}


def _appended(field: str, keep: Document, items: list[Any]) -> Document:
    return {"$concatArrays": [{"$filter": {"input": field, "cond": keep}}, {"$literal": items}]}


def _tidy(store: Store, owner: Document, run_ids: list[int]) -> None:
    """Delete replaced files and broken uploads, but none that a later attempt may be writing."""
    if not run_ids:
        return
    fields = ["artifacts", "rollbook.checkpoints", "rollbook.attempts.id"]
    headers, chunks = [], []
    for run in store.db.runs.find({"_id": {"$in": run_ids}} | owner, fields):
        kept = [each["file_id"] for each in run["artifacts"]]
        kept += [each["file"] for each in run["rollbook"]["checkpoints"]]
        attempts = [each["id"] for each in run["rollbook"]["attempts"]]
        ours = {"run_id": run["_id"], "attempt": {"$in": attempts}}
        headers.append(DeleteMany(ours | {"_id": {"$nin": kept}}))
        chunks.append(DeleteMany(ours | {"files_id": {"$nin": kept}}))
    if headers:
        store.db.fs.files.bulk_write(headers)
        store.db.fs.chunks.bulk_write(chunks)


def _refresh_views(store: Store, owner: Document, run_ids: list[int]) -> None:
    if run_ids:
        runs = store.db.runs.find({"_id": {"$in": run_ids}} | owner, ["rollbook.attempts.id"])
        views.refresh(store, {run["_id"]: len(run["rollbook"]["attempts"]) for run in runs})
