"""From what the user has set to a job."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from experiment.config.layers import Layer, layer, merged
from experiment.errors import InputError
from experiment.run.messages import Job

RUN_PLAYER = re.compile(r"(?P<run>\d+|latest)(?::(?P<name>\w+))?(?:@(?P<which>[\w.]+))?")
"""As in 12, 12:victim, or 12:victim@best."""


def job_from(layers: Sequence[Layer], url: str | None, *, trains: bool = True) -> Job:
    """Runs that it starts from are pinned to their ids, and their weights are fetched."""
    settings = {key: value for key, (value, _) in merged(layers).items()}
    has_parent = settings.get("warm_start.run") is not None
    sources, objective = _sources(settings), _objective(settings)
    starts = {key: x for key, x in settings.items() if _names_run(key, x)}
    if not (has_parent or sources or objective or starts):
        return Job([(*each,) for each in layers], trains=trains)
    from experiment.run import checkpoints, histories, parents, stored_players

    found = [stored_players.started(key, str(text), url) for key, text in starts.items()]
    if objective:
        found.append(histories.objective_of(objective, url))
    if sources:
        plain = {"warm_start.run": None, "warm_start.parts": None, "warm_start.policy": "last"}
        found += [parents.Fetched(plain, {}, {})] if _is_population(settings) else []
        found.append(histories.restored(sources, url))
    if has_parent and not _is_population(settings):
        found.append(parents.warm_start(settings, url))
    inherited = [layer("parent run", each.inherited) for each in found]
    layers = [*inherited, *layers, layer("parent run", *(each.pinned for each in found))]
    exports = {f"initial/{path}": x for each in found for path, x in each.arrays.items()}
    policy = checkpoints.export_files(exports, 0)["initial"]
    return Job([(*each,) for each in layers], trains=trains, initial_policy=policy)


def _objective(settings: Mapping[str, Any]) -> str | None:
    text, algo = (str(settings.get(key)).lower() for key in ("algo.objective", "algo.name"))
    return text if algo == "metagenrl" and RUN_PLAYER.fullmatch(text) and ":" not in text else None


def _is_population(settings: Mapping[str, Any]) -> bool:
    return (
        str(settings.get("algo.name")).lower() == "metagenrl"
        and settings.get("algo.objective") is None
    )


def _sources(settings: Mapping[str, Any]) -> list[Any]:
    """For a population, `warm_start=12` is short for one source."""
    prefix = "warm_start.sources."
    one = {key.removeprefix(prefix): x for key, x in settings.items() if key.startswith(prefix)}
    given = one or settings.get("warm_start.sources") or []
    sources = given if isinstance(given, list) else [given]
    if not _is_population(settings) or settings.get("warm_start.run") is None:
        return sources
    if settings.get("warm_start.policy", "last") != "last":
        raise InputError("A population chooses from a history with warm_start.sources.")
    parts = {"parts": settings["warm_start.parts"]} if settings.get("warm_start.parts") else {}
    return [{"run": settings["warm_start.run"], **parts}, *sources]


def parents_of(config: Mapping[str, Any]) -> list[int]:
    """The runs whose weights a run with this recorded config starts from."""
    policies = config.get("play", {}).get("policies", {}).values()
    named = [each["start"] for each in policies if each["source"]]
    named += [
        config["warm_start"]["run"],
        config["algo"]["name"] == "metagenrl" and config["algo"]["objective"],
    ]
    named += [each["run"] for each in config["warm_start"].get("sources", [])]
    return sorted({int(hit["run"]) for x in named if (hit := RUN_PLAYER.fullmatch(str(x)))})


def _names_run(key: str, value: Any) -> bool:
    is_start = key.startswith("play.policies.") and key.endswith(".start") and key.count(".") == 3
    return is_start and bool(RUN_PLAYER.fullmatch(str(value)))
