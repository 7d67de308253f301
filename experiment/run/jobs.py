"""From what the user has set to a job."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from experiment.config.layers import Layer, layer, merged
from experiment.run.messages import Job

RUN_PLAYER = re.compile(r"(?P<run>\d+|latest)(?::(?P<name>\w+))?(?:@(?P<which>[\w.]+))?")
"""As in 12, 12:victim, or 12:victim@best."""


def job_from(layers: Sequence[Layer], url: str | None, *, trains: bool = True) -> Job:
    """For a warm start, this pins the parent to its id and fetches its policy."""
    settings, policy = {key: value for key, (value, _) in merged(layers).items()}, None
    if settings.get("warm_start.run") is not None:
        from experiment.run.parents import policy_of
        from mongo.opening import open_run

        store, parent = open_run(url, str(settings["warm_start.run"]))
        policy = policy_of(store, parent.id, settings.get("warm_start.policy", "last"))
        # Weights of the same shapes compute something else under another activation.
        inherited = Layer("parent run", {"net.activation": parent.config["net"]["activation"]})
        layers = [inherited, *layers, Layer("command line", {"warm_start.run": parent.id})]
    if starts := {key: x for key, x in settings.items() if _names_run(key, x)}:
        from experiment.run.stored_players import with_starts

        pinned, policy = with_starts(starts, policy, url)
        layers = [*layers, layer("parent run", pinned)]
    return Job([(*each,) for each in layers], trains=trains, initial_policy=policy)


def parents_of(config: Mapping[str, Any]) -> list[int]:
    """The runs whose weights a run with this recorded config starts from."""
    policies = config.get("play", {}).get("policies", {}).values()
    named = [int(re.split("[:@]", each["start"])[0]) for each in policies if each["source"]]
    return sorted({*named, config["warm_start"]["run"]} - {None})


def _names_run(key: str, value: Any) -> bool:
    is_start = key.startswith("play.policies.") and key.endswith(".start") and key.count(".") == 3
    return is_start and bool(RUN_PLAYER.fullmatch(str(value)))
