"""Turning a stored run back into a job and the code that ran it."""

import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

from experiment.config.ancestry import parents_of
from experiment.config.layers import RECORD, layer
from experiment.errors import InputError
from experiment.run import provenance, stored_code
from experiment.run.checkpoints import INITIAL_POLICY
from experiment.run.messages import Job
from experiment.terminal import shown
from mongo import files
from mongo.control import Stored
from mongo.reading import StoredCode
from mongo.records import Past
from mongo.store import Store
from observers.secrets import MARK, Redactor
from observers.sources import is_ours, our_path

_CODE_KEYS = ("algo.name", "env.name", "net.kind", "algo.envs")
_RISK = "it was imported, and its config names code to run"


def past_of(run: Stored) -> Past:
    if run.summary.is_match and run.past is None:
        raise InputError(f"Run {run.summary.id} is a match, and has no policy. Play a new one.")
    if run.past is None or "program" in run.details.meta:
        raise InputError(f"Run {run.summary.id} was not trained by Rollbook.")
    return run.past


def redacted_keys(run: Stored) -> list[str]:
    """Settings that held a secret, which the user has to give again."""
    settings = layer(RECORD, run.summary.config).values
    return [key for key, value in settings.items() if MARK in shown(value) and key != "group"]


def check_changes_to_policy(keys: Iterable[str]) -> None:
    for key in keys:
        if not key.startswith(("env.", "eval.max_steps")):
            raise InputError(
                f"{key} cannot change for a trained policy; only env and eval.max_steps can."
            )


def job_for(store: Store, run: Stored, overrides: Mapping[str, Any]) -> Job:
    """The job that computes the run from its start."""
    for key in set(redacted_keys(run)) - overrides.keys():
        raise InputError(
            f"Run {run.summary.id} did not record the secret in {key}. Add: with {key}=..."
        )
    initial_policy = None
    if parents_of(run.summary.config):
        initial_policy = files.content(store, run.details.artifacts.get(INITIAL_POLICY))
        if initial_policy is None:
            raise InputError(f"Run {run.summary.id} has lost its {INITIAL_POLICY}.")
    attempts = run.details.attempts
    return Job(
        [(RECORD, layer(RECORD, run.summary.config).values), ("command line", dict(overrides))],
        seeds=[run.summary.config["seed"]],
        budgets=[(*each,) for each in past_of(run).budgets],
        initial_policy=initial_policy,
        lanes=attempts[-1].machine.get("lanes", 0) if attempts else 0,
    )


def folder_of(run: Stored) -> Path:
    """The folder that the run was started in, or the present one on another machine."""
    folder = run.past and not run.past.imported and Path(run.past.base_dir)
    return folder if folder and folder.is_dir() else Path.cwd()


@contextmanager
def among_its_files(store: Store, run: Stored, *, trust: bool) -> Iterator[None]:
    """A block that can import the run's user code: as it is now, or if it is gone, as recorded."""
    folder, code = folder_of(run), run.details.codes[-1]
    own = {name: each for name, each in code.sources.items() if not is_ours(name)}
    named = layer(RECORD, run.summary.config).values.items()
    uses_any = any(":" in str(x) for key, x in named if key.endswith(_CODE_KEYS))
    missing = [name for name in own if uses_any and not (folder / name).is_file()]
    if uses_any and not trust and (missing or past_of(run).imported):
        risk = f"{missing[0]} is not here, so its recorded copy would run" if missing else _RISK
        raise InputError(f"Run {run.summary.id}: {risk}. If you trust it, add --yes or trust=True.")
    with ExitStack() as stack:
        stack.enter_context(chdir(folder))
        if missing:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            sys.path.append(path := str(write_code(store, code._replace(sources=own), scratch)))
            stack.callback(sys.path.remove, path)
        yield


def changed_files(store: Store, code: StoredCode, folder: Path) -> list[str]:
    """The recorded sources that differ on this machine, or are missing."""
    redact, changed = Redactor([store.url]), []
    for name, file_id in code.sources.items():
        data = stored_code.content(our_path(name) if is_ours(name) else folder / name)
        if data is None:
            changed.append(f"{name} (missing)")
        elif files.derived_id(redact.source(name, data)) != file_id:
            changed.append(name)
    return changed


def changed_packages(code: StoredCode) -> list[str]:
    now = {name: provenance.version(name) for name in code.packages}
    return [
        f"{name} {then} → {now[name] or 'not installed'}"
        for name, then in code.packages.items()
        if now[name] != then
    ]


def write_code(store: Store, code: StoredCode, parent: Path) -> Path:
    """Lay the recorded sources out for importing, after checking each against its hash."""
    stored = files.get(store, code.sources.values())
    for name, file_id in code.sources.items():
        if file_id not in stored or files.derived_id(stored[file_id].data) != file_id:
            raise InputError(f"The stored source file {name} is missing or damaged.")
    by_path = {
        code.import_paths.get(name, name): stored[i].data for name, i in code.sources.items()
    }
    return stored_code.write(by_path, parent)
