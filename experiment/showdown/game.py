"""A singles format of Showdown as a `Game`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import jax

from experiment.errors import InputError
from experiment.rl.games.hosted import HostedGame, HostedState
from experiment.showdown import replays
from experiment.showdown import teams as team_lists
from experiment.showdown.battles import SEATS, Battles
from experiment.showdown.layout import ACTIONS, FEATURES, TEAM
from experiment.showdown.node import Format, Node
from experiment.showdown.view import SCRIPTS


class Showdown(HostedGame):
    seats = SEATS
    default_choice = -1
    games_at_once = 200
    replay_suffixes = replays.SUFFIXES

    def __init__(self, format_id: str, teams: Any = None, shaping: bool = False) -> None:
        with closing(Node()) as node:
            self.format, self.numbers = node.format(format_id), node.numbers
            self.teams = _legal(node, self.format, team_lists.named(teams) if teams else {})
            """Packed, by name."""
        self.choices = tuple(self.teams)
        make = partial(Battles, self.format, list(self.teams.values()), shaping)
        super().__init__(make, ACTIONS, FEATURES, SCRIPTS)

    def write_replay(self, states: Sequence[HostedState], names: Sequence[str], path: Path) -> None:
        (files,) = self.saved(jax.tree.map(lambda x: x[None], states[-1]), names)
        path.write_bytes(files[path.suffix])

    def saved(self, states: HostedState, names: Sequence[str]) -> list[dict[str, bytes]]:
        return [replays.files(each, names) for each in self.records(states)]


def _legal(node: Node, format: Format, teams: Mapping[str, str]) -> dict[str, str]:
    if format.is_random and teams:
        raise InputError(
            f"{format.id} deals random teams. Name a format such as gen{format.gen}ou, or set "
            "env.kwargs.teams=null."
        )
    if not (format.is_random or teams):
        raise InputError(
            f"{format.id} needs teams in Showdown's export format, as env.kwargs.teams=FILE."
        )
    verdicts = node.call("validate", [(format.id, text) for text in teams.values()])
    for name, verdict in zip(teams, verdicts, strict=True):
        if problems := verdict.get("problems"):
            raise InputError(f"The team {name} is illegal in {format.id}:\n" + "\n".join(problems))
        if verdict["size"] > TEAM:
            raise InputError(f"The team {name} has more than {TEAM} Pokémon.")
    return {name: each["packed"] for name, each in zip(teams, verdicts, strict=True)}
