"""Sweeps and their trials. Users' keys may hold any character, so settings are stored as JSON."""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pymongo.errors import DuplicateKeyError

from experiment.errors import InputError, suggestion
from experiment.terminal import numbered
from mongo import leases
from mongo.store import Document, Store, operation

FORMAT = 1
_AS_JSON = ("parameters", "settings", "draws")


class Sweep(NamedTuple):
    name: str
    id: str
    """Random, so that no run of an earlier sweep of this name passes for one of its own."""
    metric: str | None
    maximises: bool
    seeds_are_given: bool
    """False for an outside program that gets no flag with its seed."""
    searched: list[str]
    """The parameters that have more than one value."""
    file: str
    """What the sweep file held, as JSON."""
    created: datetime
    prepared: list[str] | None = None
    """The prepare command that has succeeded."""


@dataclass
class Trial:
    """One setting of the parameters, over several seeds."""

    number: int
    parameters: dict[str, Any]
    draws: dict[str, float]
    """The parameters as Optuna knows them."""
    settings: dict[str, Any]
    """The parameters on top of the base config."""
    seeds: list[int]
    command: str = ""
    state: str = "RUNNING"
    """Then COMPLETED, PRUNED, FAILED or STOPPED."""
    scores: list[float] = field(default_factory=list)
    """By seed, once it has completed."""
    rungs: list[float] = field(default_factory=list)
    """Its score at each bracket that it has reached."""
    run_ids: list[int] = field(default_factory=list)
    reason: str | None = None
    tries: int = 1
    confirms: int | None = None
    """The trial that this one repeats on fresh seeds."""
    dropped: bool = False
    """Whether it is a cell that the grid no longer has."""

    @property
    def score(self) -> float | None:
        return sum(self.scores) / len(self.scores) if self.scores else None

    @property
    def last_seen(self) -> float | None:
        """Its score, or if it was pruned, the one that it had then."""
        return self.rungs[-1] if self.state == "PRUNED" else self.score


class Member(NamedTuple):
    """A run of a trial or of a batch's job."""

    id: int
    seed: int
    status: str
    env_steps: int
    result: Any
    fail_trace: str


def winner(sweep: Sweep, trials: Iterable[Trial]) -> Trial | None:
    """The completed trial with the best score; the earlier, of two that tie."""
    scored = (each for each in trials if each.scores and not (each.confirms or each.dropped))
    sign = 1 if sweep.maximises else -1
    return max(scored, key=lambda each: (sign * (each.score or 0), -each.number), default=None)


def confirmation(best: Trial, trials: Iterable[Trial]) -> Trial | None:
    return next((x for x in trials if x.confirms == best.number and not x.dropped), None)


def document_of(sweep: Sweep, key: str) -> Document:
    return {"_id": sweep.name, "key": key, "format": FORMAT, **sweep._asdict()}


@operation
def take(store: Store, key: str, wanted: Sweep, owner: str) -> Sweep:
    """Become the driver of the sweep with this key. A new one gets the first name that is free."""
    sweeps = store.db.sweeps
    sweeps.create_index("key", unique=True)
    store.db.trials.create_index([("sweep", 1), ("number", 1)], unique=True)
    names = numbered(wanted.name)
    while (stored := sweeps.find_one({"key": key})) is None:
        new = wanted._replace(name=next(names), id=secrets.token_hex(8))
        with suppress(DuplicateKeyError):
            sweeps.insert_one(document_of(new, key))
    held = stored.get("rollbook", {})
    latest = {"file": wanted.file, "searched": wanted.searched}
    sweep = sweep_of(stored | latest)
    is_free = held.get("owner") in (None, owner) or leases.has_lapsed(stored)
    unchanged = {"_id": sweep.name, "rollbook.owner": held.get("owner")}
    if is_free and sweeps.find_one_and_update(unchanged, {"$set": leases.held_by(owner) | latest}):
        return sweep
    raise InputError(
        f"The sweep {sweep.name} is running already, on {held.get('hostname', 'some machine')}. "
        f"To add a worker to it: worker sweep={sweep.name}"
    )


@operation
def renew(store: Store, sweep: Sweep, owner: str) -> bool:
    """Returns whether `owner` is still the driver."""
    return _set(store, sweep, owner, {"heartbeat": datetime.now(UTC)})


@operation
def release(store: Store, sweep: Sweep, owner: str) -> None:
    _set(store, sweep, owner, {"rollbook.owner": None})


@operation
def mark_prepared(store: Store, sweep: Sweep, owner: str, command: list[str]) -> None:
    _set(store, sweep, owner, {"prepared": command})


def _set(store: Store, sweep: Sweep, owner: str, values: Document) -> bool:
    held = {"_id": sweep.name, "rollbook.owner": owner}
    return store.db.sweeps.update_one(held, {"$set": values}).matched_count > 0


@operation
def find(store: Store, name: str | None = None) -> Sweep:
    """The sweep of this name, or the newest."""
    wanted = {} if name is None else {"_id": {"$eq": name}}
    if stored := store.db.sweeps.find_one(wanted, sort=[("created", -1)]):
        return sweep_of(stored)
    near = suggestion(name or "", store.db.sweeps.distinct("_id"))
    raise InputError(f"There is no sweep{f' named {name}' if name else ''}.{near}")


def sweep_of(stored: Document) -> Sweep:
    if stored["format"] > FORMAT:
        raise InputError(f"The sweep {stored['_id']} is from a newer Rollbook. Upgrade to read it.")
    return Sweep(*(stored[name] for name in Sweep._fields))


@operation
def trials(store: Store, sweep: Sweep) -> list[Trial]:
    return list(map(trial_of, store.db.trials.find({"sweep": sweep.id}).sort("number", 1)))


def trial_of(stored: Document) -> Trial:
    names = (each.name for each in fields(Trial))
    return Trial(**{n: json.loads(stored[n]) if n in _AS_JSON else stored[n] for n in names})


@operation
def save(store: Store, sweep: Sweep, trial: Trial) -> None:
    """A trial's parameters never change, even if a driver that was replaced wakes up."""
    values = {n: json.dumps(x) if n in _AS_JSON else x for n, x in asdict(trial).items()}
    same = {"sweep": sweep.id, "number": trial.number, "parameters": values["parameters"]}
    try:
        store.db.trials.update_one(same, {"$set": values}, upsert=True)
    except DuplicateKeyError:
        raise InputError(f"Another process has taken the sweep {sweep.name} over.") from None


@operation
def forget_if_emptied(store: Store, key: str) -> None:
    """A sweep whose runs have all been removed is gone too."""
    for stored in store.db.sweeps.find({"key": key}):
        had_runs = store.db.trials.find_one({"sweep": stored["id"], "run_ids": {"$ne": []}})
        its_own = {"rollbook.launch": {"$regex": f"^{re.escape(stored['id'])}-"}}
        if had_runs and not store.db.runs.find_one(its_own, ["_id"]):
            store.db.sweeps.delete_one({"_id": stored["_id"]})
            store.db.trials.delete_many({"sweep": stored["id"]})


@operation
def members(store: Store, launches: Iterable[str]) -> dict[str, list[Member]]:
    """The runs that each of these launches has created in full."""
    wanted = {"rollbook.launch": {"$in": list(launches)}, "rollbook.incomplete": {"$exists": False}}
    kept = [
        "status",
        "result",
        "fail_trace",
        "config.seed",
        "rollbook.launch",
        "rollbook.env_steps",
    ]
    found = defaultdict(list)
    for run in sorted(store.db.runs.find(wanted, kept), key=lambda run: run["_id"]):
        ours, trace = run["rollbook"], "".join(run.get("fail_trace", []))
        facts = (run["config"]["seed"], run["status"], ours["env_steps"], run.get("result"), trace)
        found[ours["launch"]].append(Member(run["_id"], *facts))
    return found
