"""Sweeps in archives. An imported one can be read, but is never continued."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from pydantic import TypeAdapter

from experiment.terminal import numbered
from mongo import sweeps
from mongo.store import Document, Store, operation

_TYPES = TypeAdapter(tuple[sweeps.Sweep, list[sweeps.Trial]])


class Archived(NamedTuple):
    sweep: sweeps.Sweep
    trials: list[sweeps.Trial]


def documents(store: Store, names: Iterable[str]) -> Iterator[list[Document]]:
    """For each of these sweeps that still exists, its document and then its trials'."""
    for stored in store.db.sweeps.find({"_id": {"$in": sorted(names)}}, {"rollbook": 0}):
        yield [stored, *store.db.trials.find({"sweep": stored["id"]}, {"_id": 0})]


def checked(stored: Document, *trials: Document) -> Archived:
    """Raises ValueError or LookupError for what is malformed."""
    as_read = (sweeps.sweep_of(stored), [vars(sweeps.trial_of(each)) for each in trials])
    return Archived(*_TYPES.validate_python(as_read))


@operation
def names_here(store: Store, archived: Iterable[Archived]) -> dict[str, str]:
    """By its name in the archive, the name that each sweep has here, or is to have."""
    by_id = {each["id"]: each["_id"] for each in store.db.sweeps.find({}, ["id"])}
    names: dict[str, str] = {}
    for sweep, _ in archived:
        taken = {*by_id.values(), *names.values()}
        free = itertools.filterfalse(taken.__contains__, numbered(sweep.name))
        names[sweep.name] = by_id.get(sweep.id) or next(free)
    return names


def rename(run: Document, names: Mapping[str, str]) -> None:
    """Point a run, and the group that its trial gave it, to its sweep's name here."""
    old = (run.get("meta") or {}).get("sweep")
    if isinstance(old, str) and (new := names.get(old, old)) != old:
        run["meta"]["sweep"] = new
        if str(group := run["config"].get("group")).startswith(f"{old}/"):
            run["config"]["group"] = new + group.removeprefix(old)


@operation
def add(store: Store, archived: Archived, name: str, run_ids: Mapping[int, int]) -> None:
    """The trials come first, so that a sweep is never there without them."""
    sweep = archived.sweep._replace(name=name)
    if store.db.sweeps.find_one({"id": sweep.id}, ["_id"]):
        return
    for trial in archived.trials:
        here = [run_ids[each] for each in trial.run_ids if each in run_ids]
        sweeps.save(store, sweep, replace(trial, run_ids=here))
    store.db.sweeps.insert_one(sweeps.document_of(sweep, key=f"imported {sweep.id}"))
