"""From what the user has set to a job."""

from collections.abc import Sequence

from experiment.config.ancestry import Ancestry
from experiment.config.layers import Layer, layer, values_of
from experiment.run.messages import Job

_NO_WARM_START = {"warm_start.run": None, "warm_start.parts": None, "warm_start.policy": "last"}


def job_from(layers: Sequence[Layer], url: str | None, *, trains: bool = True) -> Job:
    """Runs that it starts from are pinned to their ids, and their weights are fetched."""
    settings = values_of(layers)
    if not any(named := Ancestry.of(settings)):
        return Job([(*each,) for each in layers], trains=trains)
    from experiment.run import checkpoints, histories, parents, stored_players

    found = [stored_players.started(key, text, url) for key, text in named.players.items()]
    if named.objective:
        found.append(histories.objective_of(named.objective, url))
    if named.sources:
        found.append(histories.restored(named.sources, url))
    if named.has_warm_start:
        found.append(parents.warm_start(settings, url))
    elif settings.get("warm_start.run") is not None:  # It has become one of the sources.
        found.append(parents.Fetched(_NO_WARM_START, {}, {}))
    inherited = [layer("parent run", each.inherited) for each in found]
    layers = [*inherited, *layers, layer("parent run", *(each.pinned for each in found))]
    exports = {f"initial/{path}": x for each in found for path, x in each.arrays.items()}
    policy = checkpoints.export_files(exports, 0)["initial"]
    return Job([(*each,) for each in layers], trains=trains, initial_policy=policy)
