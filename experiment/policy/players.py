"""The players that `versus` is given, and the game that they share."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from experiment.config import catalogue, games
from experiment.config.layers import RECORD, layer, nested
from experiment.config.schema import EnvConfig
from experiment.errors import InputError
from experiment.policy.loading import fitted
from experiment.rl.games import players
from experiment.rl.games.arena import BOTH
from experiment.rl.games.base import Game
from experiment.rl.games.players import Move
from experiment.rl.learner import PyTree
from experiment.rl.learners.cast import seat_number
from experiment.run import records
from experiment.run.cores import cores
from experiment.run.stored_players import StoredPlayer


class Player(NamedTuple):
    label: str
    move: Move
    """Players that differ in their weights alone share this, and so their compiled programs."""
    weights: PyTree = None
    seat: int = BOTH
    run_id: int | None = None

    def can_take(self, seat: int) -> bool:
        return self.seat in (BOTH, seat)


def game_for(
    stored: Sequence[StoredPlayer], changes: Mapping[str, Any], *, trust: bool
) -> tuple[EnvConfig, Game]:
    """The runs' game, with the first run's `env.kwargs` and then the user's changes."""
    for key in changes:
        if not key.startswith("env."):
            raise InputError(f"{key} cannot be set for a match; only env and env.kwargs can.")
    envs = {each.label: each.run.summary.config["env"] for each in stored}
    names = {label: env["name"] for label, env in envs.items()}
    if "env.name" in changes:
        names["--env"] = catalogue.full_env_name(changes["env.name"])
    if not names:
        raise InputError(
            "Name runs by id. Scripted players need a game, as in: --env pgx/connect_four"
        )
    # A policy can play another format of its game, if that is asked for.
    if len({games.family(x) if "--env" in names else x for x in names.values()}) > 1:
        listed = "; ".join(
            f"{label}: {name}" for name, label in {x: k for k, x in names.items()}.items()
        )
        raise InputError(f"These players are from different games. {listed}.")
    name = list(names.values())[-1]
    first: dict[str, Any] = next(iter(envs.values()), {})
    given = layer(RECORD, {"env": first if first.get("name") == name else {}}).values | dict(
        changes
    )
    for key in (x for x in given if x != "env.name" and not x.startswith("env.kwargs.")):
        raise InputError(f"There is no key {key}.")
    config = EnvConfig(name=name, kwargs=nested(given).get("env", {}).get("kwargs", {}))
    config = games.self_contained(config)
    with _among_files_of(stored[0], trust) if stored else contextlib.nullcontext():
        if not games.is_game(name):
            raise InputError(f"{name} is no two-player game.")
        return config, games.build_game(config, cores())


def loaded(
    game: Game, named: Sequence[StoredPlayer | str], *, sampled: bool, trust: bool = False
) -> list[Player]:
    moves: dict[str, Move] = {}
    found = []
    for each in named:
        if isinstance(each, str):
            found.append(Player(each, moves.setdefault(each, players.scripted(game, each))))
            continue
        with _among_files_of(each, trust):
            design = games.Design.of(each.source)
            single = design.single(game, BOTH)
        hyper = design.algo.hyper_at(-1) if sampled else None
        move = moves.setdefault(
            json.dumps([each.source["algo"], each.source["net"]]),
            players.networked(game, single.actor, hyper),
        )
        seat = seat_number(each.source["seat"], game)
        assert seat is not None
        found.append(
            Player(each.label, move, fitted(single, each.arrays()), seat, each.run.summary.id)
        )
    return found


def parents(involved: Sequence[Player]) -> list[int]:
    return sorted({each.run_id for each in involved if each.run_id is not None})


def _among_files_of(player: StoredPlayer, trust: bool) -> contextlib.AbstractContextManager[None]:
    return records.among_its_files(player.store, player.run, trust=trust)
