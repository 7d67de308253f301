"""Which stored weights a run begins with."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from experiment.config import games
from experiment.config.schema import Config, GameConfig
from experiment.errors import InputError
from experiment.rl.learners import cast

Shapes = Mapping[str, tuple[int, ...]]


def starting_weights(
    config: Config, given: Mapping[str, NDArray[Any]], exports: Shapes
) -> dict[str, NDArray[Any]]:
    """By export path. In `given`, a named policy's arrays are under `@NAME/`."""
    chosen = {}
    if config.warm_start.run is not None:
        theirs = {path: x for path, x in given.items() if not path.startswith("@")}
        found = config.warm_start.chosen(theirs, _under(exports, cast.MAIN_EXPORT))
        chosen = {f"{cast.MAIN_EXPORT}/{path}": array for path, array in found.items()}
    if not isinstance(config, GameConfig):
        return chosen
    for role in cast.roles(config.play, games.build_game(config.env)).values():
        if not role.script and (policy := config.play.policies[role.entry]).source:
            arrays = _under(given, f"@{role.entry}")
            if {path: x.shape for path, x in arrays.items()} != _under(exports, role.export):
                raise InputError(
                    f"The weights of {policy.start} do not fit {role.name}. Its env.kwargs or "
                    "algo settings give other shapes."
                )
            chosen |= {f"{role.export}/{path}": array for path, array in arrays.items()}
    return chosen


def _under(items: Mapping[str, Any], folder: str) -> dict[str, Any]:
    return {p.removeprefix(f"{folder}/"): x for p, x in items.items() if p.startswith(f"{folder}/")}
