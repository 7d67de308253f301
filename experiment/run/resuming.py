"""Deciding which stored runs go on together, and from which checkpoints."""

import json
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


def parties(store: Store, runs: Sequence[Stored], overrides: Mapping[str, Any]) -> list[Party]:
    """The runs that have steps left. Anything that forbids resuming one of them raises."""
    grouped: dict[str, list[list[Stored]]] = {}
    for run in runs:
        _check(run, overrides)
        if run.summary.status != "COMPLETED" or _new_steps(run, overrides) is not None:
            run = run._replace(past=_rebudgeted(run, overrides))
            alike, seed = grouped.setdefault(_likeness(run), []), run.summary.config["seed"]
            fitting = (
                each for each in alike if all(r.summary.config["seed"] != seed for r in each)
            )
            if (party := next(fitting, None)) is None:
                alike.append(party := [])
            party.append(run)
    return [_party(store, party, overrides) for alike in grouped.values() for party in alike]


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
    launch = details.attempts[0].id if run.summary.parents and details.attempts else None
    facts = [run.summary.config | {"seed": 0}, past.budgets, past.base_dir, past.imported]
    queued_with_parent = run.summary.id if run.summary.parents and not details.attempts else None
    return json.dumps(
        [facts, details.codes[-1].sources, lanes, launch, queued_with_parent], default=str
    )


def _party(store: Store, runs: list[Stored], overrides: Mapping[str, Any]) -> Party:
    job = records.job_for(store, runs[0], overrides)
    job = replace(job, seeds=[run.summary.config["seed"] for run in runs])
    return Party(
        runs,
        job,
        records.changed_files(store, runs[0].details.codes[-1], records.folder_of(runs[0])),
    )


def continuation(store: Store, party: Party, spool: Spool, *, stored_code: bool) -> Continuation:
    """Fetch the checkpoints, and the stored code if that is to run."""
    first, notes, pasts, saved = party.runs[0], [], {}, {}
    code = first.details.codes[-1]
    if party.changed_files:
        used = "stored" if stored_code else "current"
        notes.append(f"Using the {used} code. Changed: {', '.join(party.changed_files)}.")
    if packages := records.changed_packages(code):
        notes.append(f"Packages have changed: {', '.join(packages)}.")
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
    folder = records.write_code(store, code, spool.folder) if stored_code else None
    is_new = not stored_code and bool(party.changed_files or packages)
    return Continuation(spool, pasts, saved, Place(folder, records.folder_of(first)), notes, is_new)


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
