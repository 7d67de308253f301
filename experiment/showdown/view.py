"""One player's side of a battle, built from the lines of Showdown's protocol that it is sent."""

import functools
import logging
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from poke_env.battle import Battle
from poke_env.data import to_id_str
from poke_env.player import MaxBasePowerPlayer

from experiment.rl.games.courses import Sight
from experiment.showdown.features import Encoder
from experiment.showdown.layout import (
    ACTIONS,
    FEATURES,
    FIRST_SPECIAL,
    FIRST_SWITCH,
    SLOTS,
    SPECIALS,
    TEAM,
)

SCRIPTS = ("highest_power", "type_aware")
_WAITING = Sight(False, [-1] * len(SCRIPTS), [True] * ACTIONS, np.zeros(FEATURES, np.float32))
_LAST_RESORT = "default"
_TYPED = "hiddenpower"
"""poke-env adds the type to this id, and requests do not."""
_log = logging.getLogger("poke-env")
_log.setLevel(logging.ERROR)  # It warns of every effect that it has no name for.


class View:
    """What may be chosen comes from the simulator's requests. poke-env keeps the rest."""

    def __init__(self, encoder: Encoder, name: str) -> None:
        self.battle, self._encoder = Battle("battle", name, _log, encoder.gen), encoder
        self.request: dict[str, Any] = {}
        self.options: dict[int, str] = {}
        """The command for each legal action. It is empty unless the player has to choose."""
        self.winner: str | None = None
        """Once the battle is over, a name, or nothing for a tie."""
        self._others: dict[int, str] = {}

    def read(self, text: str) -> None:
        for line in text.split("\n"):
            if not line.startswith("|"):
                continue
            kind, _, rest = line[1:].partition("|")
            if kind in ("win", "tie"):
                self.winner, self.options = rest, {}
            elif kind == "error":
                self._note_error(rest)
            elif kind == "request" and rest.startswith("{"):
                self.request = orjson.loads(rest)
                self.options = options_of(self.request)
                self._follow(self.battle.parse_request, self.request)
            elif kind not in ("t:", "bigerror", "request"):
                self._follow(self.battle.parse_message, line.split("|"))

    def choose(self, action: int) -> str | None:
        """The command to send, if one is due. An illegal action leaves it to the simulator."""
        if not self.options:
            return None
        self._others, self.options = self.options, {}
        command = self._others.pop(action, _LAST_RESORT)
        self._others = {} if command == _LAST_RESORT else self._others or {0: _LAST_RESORT}
        return command

    def action_of(self, command: str) -> int | None:
        """The action that a line of a battle's input log stands for."""
        verb, what, *rest = [*command.replace(",", " ").split(), "", ""]
        if verb == "move" and "active" in self.request:
            ids = [to_id_str(each["id"]) for each in self.request["active"][0]["moves"]]
            # A move that is forced may be logged under another name.
            what = str(ids.index(what) + 1) if what in ids else "1" if len(ids) == 1 else what
            if not self.request["active"][0].get("canDynamax"):  # It is logged for all its turns.
                rest = [each for each in rest if each != "dynamax"]
        wanted = " ".join([verb, what, *(rest if verb == "move" else ())]).strip()
        return next((action for action, text in self.options.items() if text == wanted), None)

    def sight(self) -> Sight:
        if not self.options:
            return _WAITING
        legal = [action in self.options for action in range(ACTIONS)]
        return Sight(True, self._scripted(), legal, self._encoder(self.battle, self.request))

    def _scripted(self) -> list[int]:
        battle, foe = self.battle, self.battle.opponent_active_pokemon
        if not (battle.available_moves and foe and "active" in self.request):
            return [-1] * len(SCRIPTS)
        strongest = MaxBasePowerPlayer.choose_singles_move(battle).order
        aware = max(battle.available_moves, key=lambda x: x.base_power * foe.damage_multiplier(x))
        slots = {x["id"]: n for n, x in enumerate(self.request["active"][0]["moves"])}
        chosen = (slots.get(x.id, slots.get(x.id[: len(_TYPED)])) for x in (strongest, aware))
        return [each if each in self.options else -1 for each in chosen]

    def _note_error(self, text: str) -> None:
        """An unavailable choice, such as a switch while secretly trapped, brings a new request."""
        if text.startswith("[Invalid choice]") and not self.options and self.winner is None:
            self.options, self._others = self._others, {}
            _tell_once("The simulator has called a legal choice invalid, so another is made.")

    def _follow(self, parse: Any, message: Any) -> None:
        # poke-env loses track now and then, as with Illusion. That blurs the features, but the
        # same battle would come again after every restart, so it must not end a run.
        try:
            parse(message)
        except Exception:
            _tell_once("poke-env could not follow a part of a battle, which blurs its features.")


@functools.cache
def _tell_once(text: str) -> None:
    print(text, file=sys.stderr)


def options_of(request: Mapping[str, Any]) -> dict[int, str]:
    if request.get("wait"):
        return {}
    team = list(enumerate(request["side"]["pokemon"][:TEAM]))
    if request.get("teamPreview"):
        return {FIRST_SWITCH + n: f"team {n + 1}" for n, _ in team}
    active, revives = request.get("active", [{}])[0], any(x.get("reviving") for _, x in team)
    options = {
        FIRST_SWITCH + n: f"switch {n + 1}"
        for n, x in team
        if not (active.get("trapped") or x["active"]) and x["condition"].endswith("fnt") == revives
    }
    max_moves = active.get("maxMoves", {}).get("maxMoves", [])
    is_dynamaxed = max_moves and not active.get("canDynamax")
    specials = [
        (FIRST_SPECIAL + SLOTS * kind, word, active[offer])
        for kind, words in enumerate(SPECIALS)
        for offer, word in words.items()
        if active.get(offer)
    ]
    for n, move in enumerate(active.get("moves", [])[:SLOTS]):
        usable = not (max_moves[n] if is_dynamaxed and n < len(max_moves) else move).get("disabled")
        if usable:
            options[n] = f"move {n + 1}"
        for first, word, offered in specials:
            if offered[n] if word == "zmove" else usable:
                options[first + n] = f"move {n + 1} {word}"
    return options or {0: _LAST_RESORT}
