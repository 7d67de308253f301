"""From saved battles that hold both players' choices to a training row for each decision."""

import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experiment.errors import InputError
from experiment.showdown import battles, replays
from experiment.showdown.battles import SEATS, Battle
from experiment.showdown.features import Encoder
from experiment.showdown.node import VERSION, Node

FORMAT = 1
MAX_BYTES = 16 * 2**20
_TYPES = {
    "features": np.float32,
    "legal": bool,
    "action": np.int32,
    "seat": np.int32,
    "turn": np.int32,
}
_HARMLESS = ("version", "version-origin", "chat", "chat-inputlogonly")


class Converter:
    def __init__(self) -> None:
        self._node = Node()
        self._encoders: dict[str, Encoder] = {}

    def converted(self, saved: Sequence[bytes]) -> NDArray[Any]:
        """For each battle's JSON, the bytes of an .npz file, or the reason why there are none."""
        results = np.empty(len(saved), object)
        for n, data in enumerate(saved):
            try:
                results[n] = self._npz(*_parsed(data))
            except InputError as error:
                results[n] = str(error)
            except Exception as error:  # One odd battle must not hold up all the others.
                results[n] = f"It could not be played again: {error!r:.200}"
                self._node.close()
                self._node = Node()
        return results

    def forget(self) -> None:
        self._node.close()

    def _npz(self, options: dict[str, Any], inputs: list[tuple[str, str]], log: Any) -> bytes:
        if (format_id := options["formatid"]) not in self._encoders:
            self._encoders[format_id] = Encoder(
                self._node.format(format_id).gen, self._node.numbers
            )
        (battle,) = battles.begun(self._node, self._encoders[format_id], [options])
        try:
            rows = [self._decided(battle, SEATS.index(x), text) for x, text in inputs if x in SEATS]
            if not rows:
                raise InputError("It holds no choice.")
            if log and _events(log) != _events(self._node.call("record", [battle.id])[0]["log"]):
                raise _different()
        finally:
            self._node.dropped.append(battle.id)
        columns = zip(_TYPES.items(), zip(*rows, strict=True), strict=True)
        arrays = {name: np.array(column, kind) for (name, kind), column in columns}
        outcome = np.float32(_outcome(battle, inputs) * (1 - 2 * arrays["seat"]))
        np.savez_compressed(file := io.BytesIO(), outcome=outcome, format=FORMAT, **arrays)  # type: ignore[arg-type]
        return file.getvalue()

    def _decided(self, battle: Battle, seat: int, command: str) -> tuple[Any, ...]:
        view = battle.views[seat]
        if (action := view.action_of(command)) is None:
            raise _different()
        sight, turn = view.sight(), view.battle.turn
        view.choose(action)
        choices = (command, None) if seat == 0 else (None, command)
        battle.hear(self._node.call("choose", [(battle.id, *choices)])[0])
        return sight.features, sight.legal, action, seat, turn


def _parsed(data: bytes) -> tuple[dict[str, Any], list[tuple[str, str]], Any]:
    """Only seeds, teams and choices reach the simulator. An input log can also hold code."""
    if len(data) > MAX_BYTES:
        raise InputError("It is larger than a battle may be, 16 MiB.")
    try:
        saved = json.loads(data)
        if saved.get("rollbook_format", 0) > replays.FORMAT:
            raise InputError("It is from a newer Rollbook.")
        lines = saved["inputLog"]
        lines = lines.splitlines() if isinstance(lines, str) else lines
        inputs = [line.strip().removeprefix(">").partition(" ")[::2] for line in lines if line]
        start = json.loads(dict(inputs)["start"])
        options: dict[str, Any] = {"formatid": str(start["formatid"]), "seed": _seed(start["seed"])}
        for seat, _, text in (x.partition(" ") for kind, x in inputs if kind == "player"):
            player = json.loads(text)
            if seat in SEATS and seat not in options:
                team = {"team": str(player["team"])} if player.get("team") else {}
                options[seat] = {"name": str(player["name"])} | (
                    team or {"seed": _seed(player["seed"])}
                )
        log = list(map(str, saved.get("log") or ()))
        if not options.keys() >= set(SEATS):
            raise ValueError("A player is missing.")
    except InputError:
        raise
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        raise InputError(
            "It is no JSON with an inputLog, which holds the seeds, the teams and both players' "
            "choices. A public replay's log is not enough."
        ) from None
    known = ("start", "player", "forcewin", "forcelose", "forcetie", *SEATS, *_HARMLESS)
    for kind in (kind for kind, _ in inputs if kind not in known):
        raise InputError(f"Its battle was changed by the command >{kind:.40}.")
    return options, inputs, log


def _seed(given: Any) -> str:
    return ",".join(map(str, given)) if isinstance(given, list) else str(given)


def _outcome(battle: Battle, inputs: list[tuple[str, str]]) -> float:
    """For the first seat. It is NaN if the battle was left unfinished."""
    if battle.ended:
        return battle.reward
    kind, seat = next((x for x in inputs if x[0].startswith("force")), ("", ""))
    sign = {"forcewin": 1, "forcelose": -1, "forcetie": 0}.get(kind, np.nan)
    return sign if seat != SEATS[1] else -sign


def _events(log: Sequence[str]) -> list[list[str]]:
    return [x.split("|")[1:4] for x in log if x.startswith(("|move|", "|switch|", "|faint|"))]


def _different() -> InputError:
    return InputError(f"It plays out differently on Showdown {VERSION}, or breaks its rules.")
