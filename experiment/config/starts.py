"""Which stored weights a run begins with."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experiment.config import games
from experiment.config.schema import Config, GameConfig
from experiment.config.sources import PARTS, Source
from experiment.errors import InputError
from experiment.rl.learners import cast
from experiment.rl.names import MAIN_EXPORT, under

Shapes = Mapping[str, tuple[int, ...]]


def starting_weights(
    config: Config, given: Mapping[str, NDArray[Any]], exports: Shapes
) -> dict[str, NDArray[Any]]:
    """By export path. In `given`, a named policy's arrays are under `@NAME/`."""
    chosen = {}
    if config.warm_start.run is not None:
        theirs = {path: x for path, x in given.items() if not path.startswith("@")}
        found = config.warm_start.chosen(theirs, under(exports, MAIN_EXPORT))
        chosen = {f"{MAIN_EXPORT}/{path}": array for path, array in found.items()}
    if getattr(config.algo, "objective", None) == "untrained":
        chosen = {path: x for path, x in chosen.items() if "/objective/" not in path}
    for path in exports:
        if (own := f"@{path.partition('/')[2]}") in given and own.startswith("@objective/"):
            chosen[path] = given[own]
    for number, source in enumerate(config.warm_start.sources):
        entries = [under(given, f"@{number}/{entry}") for entry in range(source.count)]
        for part in source.parts:
            chosen |= _restored(source, part, entries, exports)
    if not isinstance(config, GameConfig):
        return chosen
    for role in cast.roles(config.play, games.build_game(config.env)).values():
        if not role.script and (policy := config.play.policies[role.entry]).source:
            arrays = under(given, f"@{role.entry}")
            if {path: x.shape for path, x in arrays.items()} != under(exports, role.export):
                raise InputError(
                    f"The weights of {policy.start} do not fit {role.name}. Its env.kwargs or "
                    "algo settings give other shapes."
                )
            chosen |= {f"{role.export}/{path}": array for path, array in arrays.items()}
    return chosen


def _restored(
    source: Source, part: str, entries: Sequence[Mapping[str, NDArray[Any]]], exports: Shapes
) -> dict[str, NDArray[Any]]:
    """An environment's nth agent takes the nth entry, and in it the nth agent of that environment.

    Both go round if they are too few. The objective is that of the last entry.
    """
    export, place = PARTS[part]
    pattern = f"{export}/{'' if part == 'objective' else '[^/]+/'}{place}"
    wanted = {path: shape for path, shape in exports.items() if re.match(pattern, path)}
    if not wanted:
        needs = "algo.keep_replay=true" if part == "replay" else "algo=metagenrl, in meta-training"
        raise InputError(f"Restoring {part} needs {needs}.")
    if part == "objective":
        return {path: entries[-1][path] for path in wanted}
    groups = {path.split("/")[1] for path in wanted} & {
        x.split("/")[1] for x in entries[0] if re.match(pattern, x)
    }
    if not groups:
        raise InputError(f"Run {source.run} has none of this run's environments.")
    for path in entries[0].keys() - wanted.keys():
        if re.match(pattern, path) and path.split("/")[1] in groups:
            raise InputError(f"Run {source.run} has {path}, and this run has not. Use its net.*.")
    found = {}
    for path, (agents, *shape) in wanted.items():
        if path.split("/")[1] in groups:
            if path not in entries[0] or list(entries[0][path].shape[1:]) != shape:
                raise InputError(
                    f"The {part} of run {source.run} do not fit, at {path}. "
                    "Use its net.* and algo.buffer_size."
                )
            stacks = (entries[n % len(entries)][path] for n in range(agents))
            found[path] = np.stack([each[n % len(each)] for n, each in enumerate(stacks)])
    return found
