"""Many seeded battles at once on Showdown's simulator. Needs no JAX."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from experiment.rl.games.courses import Sight
from experiment.showdown.features import Encoder
from experiment.showdown.node import Format, Node
from experiment.showdown.view import View

SEATS = ("p1", "p2")
SHAPING = {
    "faint": -0.0125,
    "-fail": -0.005,
    "-supereffective": -0.0025,
    "-resisted": 0.0025,
    "-immune": 0.005,
}
"""Metagrok's rewards for events that name one's own Pokémon. The opponent gets the opposite."""
_EVENTS = re.compile(rf"^\|(move|{'|'.join(SHAPING)})\|(p[12])", re.MULTILINE)


@dataclass
class Battle:
    """A `Live` game."""

    id: int
    views: Sequence[View]
    is_shaped: bool = False
    reward: float = 0.0
    shaping: float = 0.0
    ended: bool = False

    def hear(self, news: Sequence[str]) -> None:
        for view, text in zip(self.views, news, strict=True):
            view.read(text)
        winner = self.views[0].winner
        self.ended = winner is not None
        self.reward = (
            0 if not winner else 1 if winner == self.views[0].battle.player_username else -1
        )
        self.shaping = shaping_of(news[0]) if self.is_shaped else 0.0

    def sights(self) -> list[Sight]:
        return [view.sight() for view in self.views]


def shaping_of(text: str) -> float:
    """The first seat's."""
    total, mover = 0.0, ""
    for event, seat in _EVENTS.findall(text):
        mover = seat if event == "move" else mover
        # A failure may name the move's target instead of its user.
        seat = mover or seat if event == "-fail" else seat
        total += SHAPING.get(event, 0) * (1 if seat == SEATS[0] else -1)
    return total


def begun(
    node: Node, encoder: Encoder, deals: Sequence[Mapping[str, Any]], *, shaped: bool = False
) -> list[Battle]:
    """A battle for each set of the simulator's options."""
    battles = [
        Battle(next(node.battle_ids), [View(encoder, x[seat]["name"]) for seat in SEATS], shaped)
        for x in deals
    ]
    started = node.call("start", [(x.id, deal) for x, deal in zip(battles, deals, strict=True)])
    for battle, news in zip(battles, started, strict=True):
        battle.hear(news)
    return battles


class Battles:
    """A `Simulator`. `teams` are packed, and a choice of -1 draws one of them."""

    def __init__(self, format: Format, teams: Sequence[str], shaped: bool) -> None:
        self._format, self._teams, self._shaped = format, teams, shaped
        self._node = Node()
        self._encoder = Encoder(format.gen, self._node.numbers)

    def start(self, deals: Sequence[tuple[bytes, tuple[int, ...]]]) -> list[Battle]:
        options = [self._options(*deal) for deal in deals]
        return begun(self._node, self._encoder, options, shaped=self._shaped)

    def step(self, games: Sequence[Battle], actions: Sequence[bytes]) -> None:
        choices = [
            (game.id, *map(View.choose, game.views, pair, strict=True))
            for game, pair in zip(games, actions, strict=True)
        ]
        for game, news in zip(games, self._node.call("choose", choices), strict=True):
            game.hear(news)

    def records(self, games: Sequence[Battle]) -> list[dict[str, Any]]:
        return self._node.call("record", [game.id for game in games])

    def drop(self, games: Sequence[Battle]) -> None:
        self._node.dropped += [game.id for game in games]

    def close(self) -> None:
        self._node.close()

    def _options(self, seed: bytes, chosen: tuple[int, ...]) -> dict[str, Any]:
        """Seeds of four numbers select the games' own generator, which is Showdown's fastest."""
        words = np.random.SeedSequence(int.from_bytes(seed)).generate_state(12).reshape(3, 4)
        own, *by_seat = (",".join(map(str, row % 2**16)) for row in words)
        options: dict[str, Any] = {"formatid": self._format.id, "seed": own}
        for n, seat in enumerate(SEATS):
            options[seat] = {"name": seat, "seed": by_seat[n]}
            if self._teams:
                drawn = int(words[1 + n, 0]) % len(self._teams)
                options[seat]["team"] = self._teams[drawn if chosen[n] < 0 else chosen[n]]
        return options
