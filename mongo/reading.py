"""Reading run documents, ours or stock Sacred's. Nothing here writes, or decodes objects."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from experiment.errors import InputError, suggestion
from mongo import selectors
from mongo.files import FileId
from mongo.leases import has_lapsed
from mongo.records import FORMAT, Attempt
from mongo.selectors import GROUP, Query, Selector
from mongo.store import Document, Store, operation

SUMMARY_FIELDS = [
    *("status", "config", "result", "start_time", "stop_time", "heartbeat"),
    *("experiment.name", "host.hostname", "info.random_return"),
    *(
        f"rollbook.{name}"
        for name in ("format", "env_steps", "parents", "pid", "hostname", "idle_ms")
    ),
]


class Summary(NamedTuple):
    """The small fields of a run."""

    id: int
    name: str | None
    status: str | None
    """Sacred's status, or DEAD for a run that is stored as RUNNING but whose process is gone."""
    config: Document
    result: Any
    env_steps: int | None
    start_time: datetime | None
    stop_time: datetime | None
    heartbeat: datetime | None
    host: str | None
    parents: list[int]
    random_return: float | None
    idle_seconds: float
    """Between the end of each launch and the resume after it."""

    @property
    def is_match(self) -> bool:
        """Whether `versus` or `ladder` has recorded it. Such a run trains nothing."""
        return "players" in self.config and "algo" not in self.config

    @property
    def seconds(self) -> float | None:
        """How long the run was going, up to its end or its last sign of life."""
        end = self.stop_time or self.heartbeat
        return (
            (end - self.start_time).total_seconds() - self.idle_seconds
            if end and self.start_time
            else None
        )


class StoredCode(NamedTuple):
    """The code that a run executed from some step on."""

    from_step: int
    sources: dict[str, FileId]
    import_paths: dict[str, str]
    packages: dict[str, str]


class Details(NamedTuple):
    """The large fields of a run."""

    codes: list[StoredCode]
    """More than one if the run was resumed with other code."""
    artifacts: dict[str, FileId]
    attempts: list[Attempt]
    repositories: list[Document]
    host: Document
    info: Document
    comment: str | None
    id_in_archive: int | None
    """Only an imported run has one."""
    meta: Document
    """Beside Sacred's entries: `sweep`, `watched_metric`, and `program` for an outside one."""
    output: str
    fail_trace: str


@operation
def find(store: Store, selector: Selector, *, newest: int = 0) -> list[Summary]:
    """The selected runs, or the newest few of them, by rising id."""
    return list(map(summary, _found(store, selector, SUMMARY_FIELDS, newest)))


@operation
def find_ids(store: Store, selector: Selector) -> list[int]:
    return [run["_id"] for run in _found(store, selector, ["_id"], 0)]


@operation
def summaries(store: Store, run_ids: Sequence[int]) -> list[Summary]:
    """Those of these runs that still exist, in the order given."""
    runs = store.db.runs.find({"_id": {"$in": list(run_ids)}}, SUMMARY_FIELDS)
    by_id = {run["_id"]: summary(run) for run in runs}
    return [by_id[run_id] for run_id in run_ids if run_id in by_id]


def _found(store: Store, selector: Selector, fields: list[str], newest: int) -> list[Document]:
    """An id or a group that does not exist is an error."""
    runs = store.db.runs
    if selectors.could_be_group(selector) and runs.find_one({GROUP: {"$eq": selector}}, ["_id"]):
        query = Query({GROUP: {"$eq": selector}})
    else:
        query = selectors.parse(selector, lambda: _dead_ids(store))
        _check_named(store, query)
    return list(runs.find(query.filter, fields).sort("_id", -1).limit(query.latest or newest))[::-1]


def _dead_ids(store: Store) -> list[int]:
    running = store.db.runs.find({"status": "RUNNING"}, SUMMARY_FIELDS)
    return [run["_id"] for run in running if has_lapsed(run)]


def _check_named(store: Store, query: Query) -> None:
    if query.named_ids:
        present = store.db.runs.distinct("_id", {"_id": {"$in": list(query.named_ids)}})
        if missing := sorted(set(query.named_ids) - set(present)):
            raise InputError(f"There is no run {', '.join(map(str, missing[:10]))}.")
    for key in query.named_settings:
        newest = store.db.runs.find_one({}, ["config"], sort=[("_id", -1)])
        if newest and not store.db.runs.find_one({f"config.{key}": {"$exists": True}}, ["_id"]):
            known = _dotted_keys(newest.get("config") or {})
            raise InputError(f"No run has a setting {key}.{suggestion(key, known)}")
    if query.named_groups:
        groups = [group for group in store.db.runs.distinct(GROUP) if isinstance(group, str)]
        for group in sorted(set(query.named_groups) - set(groups)):
            is_sweep = store.db.runs.find_one({"meta.sweep": {"$eq": group}}, ["_id"])
            near = f" Did you mean sweep={group}?" if is_sweep else suggestion(group, groups)
            raise InputError(f"There is no group named {group}.{near}")


def _dotted_keys(config: Document) -> list[str]:
    nested = {key: _dotted_keys(value) for key, value in config.items() if isinstance(value, dict)}
    return [*config, *(f"{key}.{each}" for key, keys in nested.items() for each in keys)]


def summary(run: Document) -> Summary:
    ours = run.get("rollbook") or {}
    if ours.get("format", FORMAT) > FORMAT:
        raise InputError(f"Run {run['_id']} was written by a newer Rollbook. Upgrade to read it.")
    return Summary(
        id=run["_id"],
        name=(run.get("experiment") or {}).get("name"),
        status="DEAD" if run.get("status") == "RUNNING" and has_lapsed(run) else run.get("status"),
        config=run.get("config") or {},
        result=_number(run.get("result")),
        env_steps=ours.get("env_steps"),
        start_time=run.get("start_time"),
        stop_time=run.get("stop_time"),
        heartbeat=run.get("heartbeat"),
        host=(run.get("host") or {}).get("hostname"),
        parents=ours.get("parents", []),
        random_return=(run.get("info") or {}).get("random_return"),
        idle_seconds=ours.get("idle_ms", 0) / 1000,
    )


def _number(result: Any) -> Any:
    """Sacred stores a NumPy scalar as a description of the object, with the number in it."""
    is_scalar = isinstance(result, dict) and str(result.get("py/object")).startswith("numpy.")
    return result["value"] if is_scalar and "value" in result else result


@operation
def details(store: Store, run_ids: Sequence[int], *, output: bool = True) -> dict[int, Details]:
    """The large fields of these runs, in one query."""
    left_out = {"config": 0} if output else {"config": 0, "captured_out": 0}
    documents = store.db.runs.find({"_id": {"$in": list(run_ids)}}, left_out)
    return {run["_id"]: details_of(run) for run in documents}


@operation
def by_code(store: Store, run_ids: Sequence[int]) -> list[tuple[list[int], Details]]:
    """The runs that share their code, each time with the details of one of them.

    A run lists some 200 files and packages, and the server groups those sooner than we read them.
    """
    same = {
        "sources": "$experiment.sources",
        "packages": "$experiment.dependencies",
        "later": "$rollbook.later_code",
        "ours": {"$gt": [{"$size": {"$ifNull": ["$rollbook.attempts", []]}}, 0]},
    }
    stages: list[Document] = [
        {"$match": {"_id": {"$in": list(run_ids)}}},
        {"$group": {"_id": same, "ids": {"$push": "$_id"}}},
        {"$project": {"_id": 0}},
    ]
    groups = [each["ids"] for each in store.db.runs.aggregate(stages, allowDiskUse=True)]
    found = details(store, [ids[0] for ids in groups], output=False)
    return [(ids, found[ids[0]]) for ids in groups if ids[0] in found]


def details_of(run: Document) -> Details:
    experiment, ours = run.get("experiment") or {}, run.get("rollbook") or {}
    return Details(
        codes=[_code(each) for each in (experiment, *ours.get("later_code", []))],
        artifacts={each["name"]: each["file_id"] for each in run.get("artifacts") or []},
        attempts=[Attempt(**each) for each in ours.get("attempts", [])],
        repositories=experiment.get("repositories") or [],
        host=run.get("host") or {},
        info={key: value for key, value in (run.get("info") or {}).items() if key != "metrics"},
        comment=(run.get("meta") or {}).get("comment"),
        id_in_archive=ours.get("imported", {}).get("id"),
        meta=run.get("meta") or {},
        output=run.get("captured_out") or "",
        fail_trace="".join(run.get("fail_trace") or []),
    )


def _code(fields: Document) -> StoredCode:
    packages = (each.partition("==") for each in fields.get("dependencies") or [])
    return StoredCode(
        from_step=fields.get("from_step", 0),
        sources=dict(fields.get("sources") or []),
        import_paths=dict(fields.get("import_paths") or []),
        packages={name: version for name, _, version in packages},
    )
