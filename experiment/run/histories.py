"""Fetching the stored weights that a population or a meta-test starts from. Needs no JAX."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from experiment.config.ancestry import RUN_PLAYER
from experiment.config.refusals import explained
from experiment.config.sources import PARTS, Source
from experiment.errors import InputError
from experiment.rl.names import under
from experiment.run import checkpoints, parents
from experiment.run.checkpoints import Arrays
from experiment.run.parents import Fetched
from mongo.opening import open_run, trained


def objective_of(text: str, url: str | None) -> Fetched:
    """The setting that pins `algo.objective`, and its arrays under `@objective/`."""
    named = RUN_PLAYER.fullmatch(text)
    assert named
    store, run = open_run(url, trained(named["run"]))
    which = named["which"] or "last"
    has_any = bool(parents.policies_of(store, run.id))
    policy = checkpoints.load_export(parents.policy_of(store, run.id, which)) if has_any else {}
    if not (arrays := under(policy, "objective")):
        raise InputError(f"Run {run.id} holds no objective. `with algo=metagenrl` learns one.")
    pinned = f"{run.id}{'' if which == 'last' else f'@{which}'}"
    return Fetched(
        {"algo.objective": pinned}, {f"@objective/{p}": x for p, x in arrays.items()}, {}
    )


def restored(given: list[Any], url: str | None) -> Fetched:
    """The setting that pins `warm_start.sources`, and arrays under `@SOURCE/ENTRY/EXPORT/`."""
    pinned = []
    inherited: dict[str, Any] = {}
    arrays: Arrays = {}
    for number, source in enumerate(map(_parsed, given)):
        store, run = open_run(url, trained(str(source.run)))
        if not (history := parents.policies_of(store, run.id, "population")):
            raise InputError(f"Run {run.id} holds no population. `with algo=metagenrl` trains one.")
        steps = parents.snapshots_among(history, run.env_steps)
        exports = {PARTS[part][0] for part in source.parts}
        if "replay" in exports and not parents.policies_of(store, run.id, "replay"):
            raise InputError(f"Run {run.id} has kept no replay. That takes algo.keep_replay=true.")
        for entry, which in enumerate(source.chosen(steps)):
            for export in exports:
                found = checkpoints.load_export(parents.policy_of(store, run.id, which, export))
                arrays |= {f"@{number}/{entry}/{export}/{path}": x for path, x in found.items()}
        inherited = parents.network_habits(run) if "population" in exports else inherited
        pinned.append(source.model_dump(mode="json") | {"run": run.id})
    return Fetched({"warm_start.sources": pinned}, arrays, inherited)


def _parsed(given: Any) -> Source:
    try:
        return Source.model_validate(given if isinstance(given, Mapping) else {"run": given})
    except ValidationError as failure:
        raise InputError(explained(failure, "warm_start.sources")) from None
