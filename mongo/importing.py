"""Loading an archive's runs into a database, under new ids."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from bson import ObjectId
from pydantic import TypeAdapter
from pymongo import ReplaceOne

from experiment.errors import InputError, ServiceError
from mongo import archive, archived_sweeps, control, creating, removal, series, views
from mongo.archive import Archive
from mongo.files import FileId, Upload, absent, artifact_path, derived_id, put
from mongo.records import Attempt, Budget, Checkpoint
from mongo.store import Document, Store, operation

_DOCUMENTS_PER_WRITE = 32
_RUNS_PER_WRITE = 100
_PLACEHOLDER = {"status": "IMPORTING", "config": {}, "info": {}, "artifacts": []}
_TYPES = TypeAdapter(
    tuple[
        tuple[int, str | None, dict[str, Any], int | None, list[int], str, str],
        list[datetime | None],
        list[dict[str, Any]],
        list[Attempt],
        list[Budget],
        list[Checkpoint],
    ]
)


class Imported(NamedTuple):
    old_id: int
    id: int
    is_new: bool
    """False if the database already had the run."""


class _Origin(NamedTuple):
    id: FileId
    """In the archive."""
    own_name: str | None
    """None for a source, which runs share."""
    tags: Document


def checked_runs(source: Archive) -> list[Document]:
    """The archive's runs, once every document in it has proved to be well formed."""
    try:
        runs = [_checked(source, number) for number in range(1, source.runs + 1)]
        if len({run["_id"] for run in runs}) < len(runs):
            raise ValueError("two runs have one id")
        _sweeps_in(source)
    except InputError:
        raise
    except (*archive.DAMAGE, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"The archive is refused: a record in it is malformed ({error!r:.200})."
        ) from None
    return runs


def _checked(source: Archive, number: int) -> Document:
    (run,) = source.documents(f"runs/{number}.bson")
    summary, details, past = control.stored(run)
    facts = (*summary[:1], summary.status, summary.config, summary.env_steps, summary.parents)
    times = [summary.start_time, summary.stop_time, summary.heartbeat]
    history = [list(each) for each in (past.budgets, past.checkpoints)] if past else [[], []]
    texts, sections = (details.output, details.fail_trace), [details.host, details.info]
    _TYPES.validate_python(
        ((*facts, *texts), times, sections, details.attempts, *history), strict=True
    )
    for file_id in archive.file_ids(run):
        if f"files/{ObjectId(file_id)}" in source.checksums:
            source.header(file_id)
    for document in source.documents(f"metrics/{number}.bson"):
        if not isinstance(document["name"], str):
            raise TypeError("a metric's name is not text")
        if archive.is_packed(run):
            series.check(document)
    return run


def _sweeps_in(source: Archive) -> list[archived_sweeps.Archived]:
    names = (name for name in source.checksums if name.startswith("sweeps/"))
    return [archived_sweeps.checked(*source.documents(name)) for name in names]


def parents_of(run: Document) -> list[int]:
    return run.get("rollbook", {}).get("parents", [])


def import_runs(store: Store, source: Archive, runs: list[Document]) -> list[Imported]:
    """Add the runs that the database lacks. If that fails, what was added is removed."""
    known = _already_there(store, runs)
    new = {n: run for n, run in enumerate(runs, 1) if run["_id"] not in known}
    ids: dict[int, int] = {}
    try:
        creating.prepare(store)
        for run, wanted in zip(new.values(), creating.reserve_ids(store, len(new)), strict=True):
            ids[run["_id"]] = _hold_an_id(store, wanted)
        all_ids = known | ids
        names = archived_sweeps.names_here(store, sweeps := _sweeps_in(source))
        numbers = iter(new)
        while batch := list(islice(numbers, _RUNS_PER_WRITE)):
            _import(store, source, batch, all_ids, names)
        for each in sweeps:
            archived_sweeps.add(store, each, names[each.sweep.name], all_ids)
    except BaseException:
        with suppress(ServiceError):
            removal.remove(store, list(ids.values()))
        raise
    return [Imported(run["_id"], all_ids[run["_id"]], run["_id"] in ids) for run in runs]


@operation
def _hold_an_id(store: Store, reserved: int) -> int:
    return creating.insert_under_new_id(store, _PLACEHOLDER, reserved)


@operation
def _already_there(store: Store, runs: list[Document]) -> dict[int, int]:
    def identity(run: Document) -> str:
        renamed = ("warm_start", "group" if (run.get("meta") or {}).get("sweep") else "")
        config = {key: x for key, x in (run.get("config") or {}).items() if key not in renamed}
        times = [run.get(name) for name in ("start_time", "queue_time", "heartbeat")]
        return repr((times, (run.get("meta") or {}).get("queue_time"), config, run.get("result")))

    fields = ["config", "result", "start_time", "queue_time", "heartbeat", "meta"]
    starts = {"start_time": {"$in": [run.get("start_time") for run in runs]}}
    here: dict[str, list[int]] = {}
    for run in store.db.runs.find(starts, fields).sort("_id", -1):
        here.setdefault(identity(run), []).append(run["_id"])
    return {run["_id"]: here[key].pop() for run in runs if here.get(key := identity(run))}


@operation
def _import(
    store: Store,
    source: Archive,
    numbers: list[int],
    ids: Mapping[int, int],
    sweep_names: Mapping[str, str],
) -> None:
    runs = [next(source.documents(f"runs/{number}.bson")) for number in numbers]
    for run in runs:
        archived_sweeps.rename(run, sweep_names)
        _renumber(run, ids)
    removal.remove_data(store, [run["_id"] for run in runs])  # Whatever an earlier try has left.
    _put_files(store, source, {k: x for run in runs for k, x in _relinked(source, run).items()})
    for number, run in zip(numbers, runs, strict=True):
        links = _put_metrics(store, run, source.documents(f"metrics/{number}.bson"))
        run["info"] = (run.get("info") or {}) | {"metrics": links}
    store.db.runs.bulk_write([ReplaceOne({"_id": run["_id"]}, run) for run in runs])
    packed = filter(archive.is_packed, runs)
    views.refresh(store, {run["_id"]: len(run["rollbook"]["attempts"]) for run in packed})


def _renumber(run: Document, ids: Mapping[int, int]) -> None:
    """Give a run its id and its parents' here, and mark it as imported."""
    old_id, run["_id"] = run["_id"], ids[run["_id"]]
    ours = run["rollbook"] = run.get("rollbook", {}) | {"owner": None, "launch": None}
    parents = parents_of(run)
    ours["parents"] = [ids[each] for each in parents if each in ids]
    left = [each for each in parents if each not in ids]
    ours["imported"] = {"id": old_id, "time": datetime.now(UTC), "parents_left_behind": left}
    warm_start = run.get("config", {}).get("warm_start")
    if archive.is_packed(run) and isinstance(warm_start, dict) and warm_start.get("run") in parents:
        warm_start["run"] = ids.get(warm_start["run"], warm_start["run"])
    run["status"] = "INTERRUPTED" if run["status"] == "RUNNING" else run["status"]


def _put_metrics(store: Store, run: Document, documents: Iterator[Document]) -> list[Document]:
    """Returns the links that Sacred keeps in `info`, for the documents of stock Sacred."""
    packed, links = archive.is_packed(run), []
    renamed = (each | {"_id": ObjectId(), "run_id": run["_id"]} for each in documents)
    while batch := list(islice(renamed, _DOCUMENTS_PER_WRITE)):
        (store.db.metric_chunks if packed else store.db.metrics).insert_many(batch)
        links += (
            [] if packed else [{"name": each["name"], "id": str(each["_id"])} for each in batch]
        )
    return links


def _relinked(source: Archive, run: Document) -> dict[FileId, _Origin]:
    """Give the run's files ids of our own making, so that an archive can replace none."""
    attempts = run.get("rollbook", {}).get("attempts") or [{"id": ""}]
    tags = {"run_id": run["_id"], "attempt": attempts[-1]["id"]}
    origins: dict[FileId, _Origin] = {}

    def has(old: FileId) -> bool:
        return f"files/{old}" in source.checksums

    def new_id(old: FileId, own_name: str | None = None) -> FileId:
        checksum = source.checksums[f"files/{old}"]
        new = derived_id(f"{own_name} {checksum}".encode()) if own_name else ObjectId(checksum[:24])
        origins[new] = _Origin(old, own_name, tags)
        return new

    for code in archive.code_sections(run):
        code["sources"] = [
            [name, new_id(old)] for name, old in code.get("sources") or [] if has(old)
        ]
    run["artifacts"] = [
        each | {"file_id": new_id(each["file_id"], artifact_path(run["_id"], each["name"]))}
        for each in run.get("artifacts") or []
        if has(each["file_id"])
    ]
    for each in run.get("rollbook", {}).get("checkpoints", []):
        name = f"checkpoint://runs/{run['_id']}/{each['env_steps']}.npz"
        each["file"] = (
            new_id(each["file"], name) if has(each["file"]) else derived_id(name.encode())
        )
    return origins


def _put_files(store: Store, source: Archive, origins: Mapping[FileId, _Origin]) -> None:
    with ExitStack() as stack:
        uploads = {}
        for new in absent(store, origins):
            old, own_name, tags = origins[new]
            stored = source.header(old)
            header: Document = {
                k: stored[k] for k in ("filename", "contentType", "metadata") if k in stored
            }
            content = stack.enter_context(source.open(f"files/{old}"))
            uploads[new] = (
                Upload(header | {"filename": own_name}, content, tags)
                if own_name
                else Upload(header, content, {})
            )
        put(store, uploads)
