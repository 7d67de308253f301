"""Deciding which stored runs go on together, and from which checkpoints."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from experiment.errors import InputError
from experiment.run import checkpoints, records
from experiment.run.launch import Continuation
from experiment.run.messages import Job, Saved
from experiment.run.processes import Place
from mongo import files
from mongo.control import Stored
from mongo.records import Budget, Past
from mongo.spool import Spool
from mongo.store import Store

_FREE_SECTIONS = ("steps", "checkpoint.every_seconds", "supervisor", "notify")


class Party(NamedTuple):
    """Runs that differ in their seeds alone, and so can share a launch."""

    runs: list[Stored]
    job: Job
    changed_files: list[str]


class Footing(NamedTuple):
    """The code with which a party goes on."""

    place: Place
    notes: list[str]
    is_new: bool


def parties(store: Store, runs: Sequence[Stored], overrides: Mapping[str, Any]) -> list[Party]:
    """The runs that have steps left. Anything that forbids resuming one of them raises."""
    going = []
    for run in runs:
        _check(run, overrides)
        if run.summary.status != "COMPLETED" or _new_steps(run, overrides) is not None:
            going.append(run._replace(past=_rebudgeted(run, overrides)))
    return [party(store, each, overrides) for each in alike(going)]


def alike(runs: Sequence[Stored]) -> list[list[Stored]]:
    """Groups of runs that differ in their seeds alone."""
    grouped: dict[tuple[str, int], list[Stored]] = {}
    repeats: Counter[tuple[str, int]] = Counter()
    for run in runs:
        likeness, seed = _likeness(run), run.summary.config["seed"]
        grouped.setdefault((likeness, repeats[likeness, seed]), []).append(run)
        repeats[likeness, seed] += 1
    return list(grouped.values())


def _check(run: Stored, overrides: Mapping[str, Any]) -> None:
    records.past_of(run)
    summary = run.summary
    if summary.status == "RUNNING":
        raise InputError(f"Run {summary.id} is still running. `stop {summary.id}` ends it.")
    free = (*_FREE_SECTIONS, *records.redacted_keys(run))
    for key in overrides:
        if not any(f"{key}.".startswith(f"{each}.") for each in free):
            raise InputError(
                f"{key} cannot change when a run is resumed; only steps, checkpoint.every_seconds, "
                f"supervisor.* and notify.* can. To go on from its weights: "
                f"with warm_start={summary.id}"
            )


def _new_steps(run: Stored, overrides: Mapping[str, Any]) -> float | None:
    steps = overrides.get("steps", run.summary.config["steps"])
    if isinstance(steps, bool) or not isinstance(steps, int | float):
        raise InputError(f"steps must be a whole number. It is {steps!r}.")
    return None if steps == run.summary.config["steps"] else steps


def _rebudgeted(run: Stored, overrides: Mapping[str, Any]) -> Past:
    """Steps that are taken keep the schedules that they were taken with."""
    past, steps = records.past_of(run), _new_steps(run, overrides)
    taken = max([past.from_step, *(each.until_step for each in past.budgets)])
    if steps is not None and steps <= (recorded := max(taken, run.summary.env_steps or 0)):
        raise InputError(
            f"Run {past.run_id} has taken {recorded:,} steps already, so steps must be more."
        )
    if steps is None or not taken:
        return past
    return replace(past, budgets=[*past.budgets, Budget(taken, run.summary.config["steps"])])


def _likeness(run: Stored) -> str:
    past, details = records.past_of(run), run.details
    lanes = details.attempts[-1].machine.get("lanes") if details.attempts else None
    # A parent can be extended, so one warm start's weights need not be another's.
    launch = past.launch if run.summary.parents else None
    facts = [run.summary.config | {"seed": 0}, past.budgets, past.base_dir, past.imported]
    return json.dumps([facts, details.codes[-1].sources, lanes, launch], default=str)


def party(store: Store, runs: list[Stored], overrides: Mapping[str, Any]) -> Party:
    job = records.job_for(store, runs[0], overrides)
    job = replace(job, seeds=[run.summary.config["seed"] for run in runs])
    return Party(
        runs,
        job,
        records.changed_files(store, runs[0].details.codes[-1], records.folder_of(runs[0])),
    )


def footing(store: Store, party: Party, scratch: Path, *, stored_code: bool) -> Footing:
    """Stored code is written into `scratch`."""
    first, notes = party.runs[0], []
    code = first.details.codes[-1]
    if party.changed_files:
        used = "stored" if stored_code else "current"
        notes.append(f"Using the {used} code. Changed: {', '.join(party.changed_files)}.")
    if packages := records.changed_packages(code):
        notes.append(f"Packages have changed: {', '.join(packages)}.")
    folder = records.write_code(store, code, scratch) if stored_code else None
    is_new = not stored_code and bool(party.changed_files or packages)
    return Footing(Place(folder, records.folder_of(first)), notes, is_new)


def continuation(store: Store, party: Party, spool: Spool, code: Footing) -> Continuation:
    """Fetch the checkpoints."""
    notes, pasts, saved = list(code.notes), {}, {}
    for run in party.runs:
        seed = run.summary.config["seed"]
        pasts[seed], damaged = _with_sound_checkpoint(
            store, records.past_of(run), seed, spool.folder
        )
        notes += damaged
        for last in pasts[seed].checkpoints[-1:]:
            saved[seed] = Saved(
                seed, last.env_steps, checkpoints.file_name(seed, last.env_steps), last.sha256
            )
    return Continuation(spool, pasts, saved, code.place, notes, code.is_new)


def _with_sound_checkpoint(
    store: Store, past: Past, seed: int, folder: Path
) -> tuple[Past, list[str]]:
    """Download the newest checkpoint that is whole, and forget those after it."""
    sound, notes = list(past.checkpoints), []
    while sound:
        path = folder / checkpoints.file_name(seed, sound[-1].env_steps)
        if files.download(store, sound[-1].file, path) == sound[-1].sha256:
            break
        path.unlink()
        damaged = sound.pop()
        instead = f"the one at step {sound[-1].env_steps:,}" if sound else "the start"
        notes.append(
            f"Run {past.run_id}'s checkpoint at step {damaged.env_steps:,} is damaged. "
            f"Going back to {instead}."
        )
    return replace(past, checkpoints=sound), notes
