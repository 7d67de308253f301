"""Finding the policy that a warm start names."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from experiment.errors import InputError
from experiment.run.checkpoints import Arrays, load_export
from mongo import files, reading
from mongo.files import FileId
from mongo.opening import open_run, trained
from mongo.reading import Summary
from mongo.store import Store


class Fetched(NamedTuple):
    """What a run gets from an earlier one."""

    pinned: dict[str, Any]
    """Settings that name it for good."""
    arrays: Arrays
    inherited: dict[str, Any]
    """Settings that the user may still change."""


def policies_of(store: Store, run_id: int, export: str = "policy") -> dict[str, FileId]:
    """The files of `last`, `best`, and each step in the history of one of a run's policies."""
    artifacts = reading.details(store, [run_id], output=False)[run_id].artifacts
    history = filter(None, (re.fullmatch(rf"{export}_(\d+)\.npz", name) for name in artifacts))
    names = {"last": f"{export}.npz", "best": f"best_{export}.npz"}
    names |= {hit[1]: hit[0] for hit in sorted(history, key=lambda hit: int(hit[1]))}
    return {choice: artifacts[name] for choice, name in names.items() if name in artifacts}


def snapshots_among(policies: Iterable[str], env_steps: int | None) -> list[str]:
    """The history, and then the last policy unless that is a part of it."""
    steps = [each for each in policies if each.isdigit()]
    return steps if str(env_steps) in steps else [*steps, "last"]


def policy_of(store: Store, run_id: int, which: object, export: str = "policy") -> bytes:
    stored = policies_of(store, run_id, export)
    choice = str(int(which)) if isinstance(which, float) else str(which).lower()
    if choice not in stored:
        raise InputError(
            f"Run {run_id} has no policy {which}. It has: {', '.join(stored) or 'none'}."
        )
    if (data := files.content(store, stored[choice])) is not None:
        return data
    raise InputError(f"The file of run {run_id}'s policy {which} has been deleted.")


def warm_start(settings: Mapping[str, Any], url: str | None) -> Fetched:
    """The policy of the run that `warm_start.run` names."""
    store, parent = open_run(url, trained(str(settings["warm_start.run"])))
    data = policy_of(store, parent.id, settings.get("warm_start.policy", "last"))
    return Fetched({"warm_start.run": parent.id}, load_export(data), network_habits(parent))


def network_habits(run: Summary) -> dict[str, Any]:
    """Weights of the same shapes compute something else without these settings."""
    net = run.config["net"]
    return {"net.activation": net["activation"], "net.layer_norm": net.get("layer_norm", False)}
