"""Saved battles: a page to watch, and JSON from which the simulator can play them again."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

FORMAT = 1
SUFFIXES = (".html", ".json")
_TOLD = {
    "move": "{0} uses {1}.",
    "switch": "{0} comes in.",
    "drag": "{0} is dragged in.",
    "replace": "It was {0} all along.",
    "faint": "{0} faints.",
    "cant": "{0} cannot move ({1}).",
    "-damage": "{0} is down to {1}.",
    "-heal": "{0} is up to {1}.",
    "-status": "{0} gets the status {1}.",
    "-curestatus": "{0} loses the status {1}.",
    "-boost": "{0}'s {1} rises by {2}.",
    "-unboost": "{0}'s {1} falls by {2}.",
    "-crit": "A critical hit.",
    "-supereffective": "It is super effective.",
    "-resisted": "It is not very effective.",
    "-immune": "{0} is immune.",
    "-miss": "{0} misses.",
    "-fail": "It fails.",
    "-mega": "{0} mega evolves.",
    "-burst": "{0} uses Ultra Burst.",
    "-zpower": "{0} uses its Z-Power.",
    "-terastallize": "{0} terastallizes to {1}.",
    "-start": "{0}: {1} begins.",
    "-end": "{0}: {1} ends.",
    "-activate": "{0}: {1}.",
    "-ability": "{0}'s ability is {1}.",
    "-enditem": "{0}'s {1} is gone.",
    "-sidestart": "{1} is on the side of {0}.",
    "-sideend": "{1} leaves the side of {0}.",
    "-fieldstart": "{0} begins.",
    "-fieldend": "{0} ends.",
    "-weather": "The weather: {0}.",
    "-message": "{0}",
    "tie": "It is a tie.",
}
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>%(title)s</title>
<style>
body{font:16px/1.5 system-ui,sans-serif;max-width:50em;margin:1.5em auto;padding:0 1em;color:#222}
h1{font-size:1.3em}h2{font-size:1em;margin:.8em 0 .3em}nav{display:flex;gap:1em}input{flex:1}
.sides{display:grid;grid-template-columns:1fr 1fr;gap:2em;min-height:13.5em}
.mon{display:grid;grid-template-columns:1fr 45%%;padding:.1em .4em;border-radius:4px}
.active{background:#e8eef8;font-weight:600}.out{color:#999;text-decoration:line-through}
meter{width:100%%;height:1.4em}p{margin:.1em 0}.p1{color:#1f5fa8}.p2{color:#b4491f}
</style>
<h1>%(title)s</h1>
<nav><button>Play</button><input type="range" aria-label="Turn" value="0" max="%(last)d"></nav>
%(turns)s
<script>
const turns = document.querySelectorAll('section'), slider = document.querySelector('input');
const button = document.querySelector('button');
const show = () => turns.forEach((turn, n) => turn.hidden = n != slider.value);
let timer;
button.onclick = () => {
  timer = timer ? clearInterval(timer) : setInterval(() => { slider.stepUp(); show(); }, 1500);
  button.textContent = timer ? 'Pause' : 'Play';
};
slider.oninput = show;
show();
slider.focus();
</script></html>
"""


@dataclass
class _Side:
    name: str = ""
    health: dict[str, str] = field(default_factory=dict)
    active: str = ""


def files(record: Mapping[str, Any], names: Sequence[str]) -> dict[str, bytes]:
    """By suffix. The JSON has the fields of the battle logs that Showdown's server writes."""
    saved = {"rollbook_format": FORMAT, "players": list(names), **record}
    return {".html": page(record["log"], names), ".json": json.dumps(saved).encode()}


def page(log: Iterable[str], names: Sequence[str] = ()) -> bytes:
    """One file that fetches nothing. `names` take the place of the players' names in the log."""
    sides = {"p1": _Side(), "p2": _Side()}
    turns = list(_turns(log, sides, dict(zip(sides, names, strict=False))))
    title = escape(" against ".join(side.name for side in sides.values()))
    return (_PAGE % {"title": title, "last": len(turns) - 1, "turns": "\n".join(turns)}).encode()


def _turns(log: Iterable[str], sides: dict[str, _Side], names: dict[str, str]) -> Iterator[str]:
    told: list[str] = []
    title, seats = "The start", {}
    for line in log:
        _, kind, *words = [*line.split("|"), "", "", "", ""]
        side, who = sides.get(words[0][:2]), words[0].partition(": ")[2]
        if kind == "player" and side and words[1]:
            side.name, seats[words[1]] = names.get(words[0], words[1]), words[0]
        elif kind == "turn":
            yield _section(title, sides, told)
            title, told = f"Turn {words[0]}", []
        elif kind == "win" and words[0] in seats:
            told.append(f"<p><b>{escape(sides[seats[words[0]]].name)} wins.</b></p>")
        elif kind in _TOLD and "[upkeep]" not in words and words[1] != "0 fnt":
            if side:
                _note(side, kind, who, words)
            subject = (side.name if kind.startswith("-side") else who) if side else words[0]
            causes = "".join(f" ({x[7:]})" for x in words if x.startswith("[from] "))
            sentence = _TOLD[kind].format(subject, *(x.removeprefix("move: ") for x in words[1:]))
            told.append(
                f'<p class="{words[0][:2] if side else ""}">{escape(sentence + causes)}</p>'
            )
    yield _section(title, sides, told)


def _note(side: _Side, kind: str, who: str, words: list[str]) -> None:
    if kind in ("switch", "drag"):
        side.active, side.health[who] = who, words[2]
    elif kind == "replace":
        side.active, side.health[who] = who, side.health.pop(side.active, "")
    elif kind in ("-damage", "-heal", "faint"):
        side.health[who] = "0 fnt" if kind == "faint" else words[1]
    elif kind in ("-status", "-curestatus") and who in side.health:
        side.health[who] = f"{side.health[who].partition(' ')[0]} {words[1] * (kind == '-status')}"


def _section(title: str, sides: Mapping[str, _Side], told: list[str]) -> str:
    columns = "".join(
        f'<div><h2 class="{seat}">{escape(side.name)}</h2>'
        f"{''.join(_bar(name, x, name == side.active) for name, x in side.health.items())}</div>"
        for seat, side in sides.items()
    )
    events = f"<h2>{escape(title)}</h2>{''.join(told)}"
    return f'<section><div class="sides">{columns}</div>{events}</section>'


def _bar(name: str, health: str, is_active: bool) -> str:
    share, _, status = health.partition(" ")
    now, _, full = escape(share.rstrip("gyr")).partition("/")
    style, label = ("out", name) if status == "fnt" else ("active" * is_active, f"{name} {status}")
    meter = f'<meter value="{now}" max="{full or 1}"></meter>'
    return f'<div class="mon {style}"><span>{escape(label)}</span>{meter}</div>'
