"""The stored runs that a config names as its start. Every launch asks, so this imports little."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from experiment.errors import InputError

RUN_PLAYER = re.compile(r"(?P<run>\d+|latest)(?::(?P<name>\w+))?(?:@(?P<which>[\w.]+))?")
"""As in 12, 12:victim, or 12:victim@best."""


class Ancestry(NamedTuple):
    """Each part is empty if the settings name no such run."""

    has_warm_start: bool
    """Whether one agent starts from `warm_start.run`."""
    players: dict[str, str]
    """By the key `play.policies.NAME.start`."""
    objective: str | None
    sources: list[Any]
    """Of a population, as the user has given them."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Ancestry:
        """`settings` are flat, and not yet checked."""
        return cls(
            settings.get("warm_start.run") is not None and not is_population(settings),
            {key: str(x) for key, x in settings.items() if _names_player(key, x)},
            _objective(settings),
            _sources(settings),
        )


def is_population(settings: Mapping[str, Any]) -> bool:
    return _is_metagenrl(settings) and settings.get("algo.objective") is None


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


def _is_metagenrl(settings: Mapping[str, Any]) -> bool:
    return str(settings.get("algo.name")).lower() == "metagenrl"


def _names_player(key: str, value: Any) -> bool:
    is_start = key.startswith("play.policies.") and key.endswith(".start") and key.count(".") == 3
    return is_start and bool(RUN_PLAYER.fullmatch(str(value)))


def _objective(settings: Mapping[str, Any]) -> str | None:
    text = str(settings.get("algo.objective")).lower()
    names_run = RUN_PLAYER.fullmatch(text) and ":" not in text
    return text if names_run and _is_metagenrl(settings) else None


def _sources(settings: Mapping[str, Any]) -> list[Any]:
    """For a population, `warm_start=12` is short for one source."""
    prefix = "warm_start.sources."
    one = {key.removeprefix(prefix): x for key, x in settings.items() if key.startswith(prefix)}
    given = one or settings.get("warm_start.sources") or []
    sources = given if isinstance(given, list) else [given]
    if not is_population(settings) or settings.get("warm_start.run") is None:
        return sources
    if settings.get("warm_start.policy", "last") != "last":
        raise InputError("A population chooses from a history with warm_start.sources.")
    parts = {"parts": settings["warm_start.parts"]} if settings.get("warm_start.parts") else {}
    return [{"run": settings["warm_start.run"], **parts}, *sources]
