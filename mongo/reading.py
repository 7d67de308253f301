"""Reading run documents, ours or stock Sacred's. Nothing here writes, or decodes objects."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import psutil

from experiment.errors import InputError, suggestion
from mongo import selectors
from mongo.files import FileId
from mongo.records import FORMAT
from mongo.selectors import GROUP, Query, Selector
from mongo.store import Document, Store, operation

SILENCE_UNTIL_DEAD = timedelta(seconds=120)
"""The same as Omniboard's."""
_SUMMARY_FIELDS = [
    *("status", "config", "result", "start_time", "stop_time", "heartbeat"),
    *(f"rollbook.{name}" for name in ("format", "env_steps", "parents", "pid", "hostname")),
    *("experiment.name", "host.hostname"),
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
    packed: bool
    """Whether the metrics are in `metric_chunks`."""

    @property
    def seconds(self) -> float | None:
        """How long the run took, or has taken so far."""
        end = self.stop_time or self.heartbeat
        return (end - self.start_time).total_seconds() if end and self.start_time else None


class Details(NamedTuple):
    """The large fields of a run."""

    sources: dict[str, FileId]
    artifacts: dict[str, FileId]
    packages: dict[str, str]
    repositories: list[Document]
    host: Document
    info: Document
    comment: str | None
    output: str
    fail_trace: str


@operation
def find(store: Store, selector: Selector) -> list[Summary]:
    """The selected runs, by rising id. An id or a group that does not exist is an error."""
    runs = store.db.runs
    if selectors.could_be_group(selector) and runs.find_one({GROUP: {"$eq": selector}}, ["_id"]):
        query = Query({GROUP: {"$eq": selector}})
    else:
        query = selectors.parse(selector)
        _check_named(store, query)
    if query.latest:
        documents = runs.find(query.filter, _SUMMARY_FIELDS).sort("_id", -1).limit(1)
    else:
        documents = runs.find(query.filter, _SUMMARY_FIELDS).sort("_id", 1)
    return list(map(_summary, documents))


def _check_named(store: Store, query: Query) -> None:
    if query.named_ids:
        present = store.db.runs.distinct("_id", {"_id": {"$in": list(query.named_ids)}})
        if missing := sorted(set(query.named_ids) - set(present)):
            raise InputError(f"There is no run {', '.join(map(str, missing[:10]))}.")
    if query.named_groups:
        groups = [group for group in store.db.runs.distinct(GROUP) if isinstance(group, str)]
        for group in sorted(set(query.named_groups) - set(groups)):
            raise InputError(f"There is no group named {group}.{suggestion(group, groups)}")


def _summary(run: Document) -> Summary:
    ours = run.get("rollbook") or {}
    if ours.get("format", FORMAT) > FORMAT:
        raise InputError(f"Run {run['_id']} was written by a newer Rollbook. Upgrade to read it.")
    return Summary(
        id=run["_id"],
        name=(run.get("experiment") or {}).get("name"),
        status="DEAD" if run.get("status") == "RUNNING" and _is_dead(run) else run.get("status"),
        config=run.get("config") or {},
        result=run.get("result"),
        env_steps=ours.get("env_steps"),
        start_time=run.get("start_time"),
        stop_time=run.get("stop_time"),
        heartbeat=run.get("heartbeat"),
        host=(run.get("host") or {}).get("hostname"),
        parents=ours.get("parents", []),
        packed="format" in ours,
    )


def _is_dead(run: Document) -> bool:
    last_sign = run.get("heartbeat") or run.get("start_time")
    if last_sign is None or datetime.now(UTC) - last_sign > SILENCE_UNTIL_DEAD:
        return True
    ours = run.get("rollbook") or {}
    if ours.get("hostname") != socket.gethostname():
        return False
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(ours["pid"]).status() == psutil.STATUS_ZOMBIE
    return True


@operation
def details(store: Store, run_ids: Sequence[int], *, output: bool = True) -> dict[int, Details]:
    """The large fields of these runs, in one query."""
    left_out = {"config": 0} if output else {"config": 0, "captured_out": 0}
    documents = store.db.runs.find({"_id": {"$in": list(run_ids)}}, left_out)
    return {run["_id"]: _details(run) for run in documents}


def _details(run: Document) -> Details:
    experiment = run.get("experiment") or {}
    packages = (each.partition("==") for each in experiment.get("dependencies") or [])
    return Details(
        sources=dict(experiment.get("sources") or []),
        artifacts={each["name"]: each["file_id"] for each in run.get("artifacts") or []},
        packages={name: version for name, _, version in packages},
        repositories=experiment.get("repositories") or [],
        host=run.get("host") or {},
        info={key: value for key, value in (run.get("info") or {}).items() if key != "metrics"},
        comment=(run.get("meta") or {}).get("comment"),
        output=run.get("captured_out") or "",
        fail_trace="".join(run.get("fail_trace") or []),
    )
