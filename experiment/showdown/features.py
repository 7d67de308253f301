"""What one player knows of a battle, as numbers in the order that `layout` gives."""

import functools
import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
from poke_env.battle import Battle, Move, MoveCategory, Pokemon
from poke_env.data import GenData

from experiment.rl.envs.workers import Floats
from experiment.showdown.layout import ID_SCALE, MOVE_WIDTH, POKEMON_WIDTH, SLOTS, TEAM


def _places(names: str) -> dict[str, int]:
    return {name: n for n, name in enumerate(names.split())}


# By name, because poke-env's enumerations grow from one version to the next.
_TYPES = _places(
    "BUG DARK DRAGON ELECTRIC FAIRY FIGHTING FIRE FLYING GHOST GRASS GROUND ICE NORMAL POISON "
    "PSYCHIC ROCK STEEL WATER"
)
_STATUSES = _places("BRN FRZ PAR PSN SLP TOX")
_WEATHER = _places(
    "DELTASTREAM DESOLATELAND HAIL PRIMORDIALSEA RAINDANCE SANDSTORM SNOWSCAPE SUNNYDAY"
)
_FIELDS = _places(
    "ELECTRIC_TERRAIN GRASSY_TERRAIN GRAVITY MAGIC_ROOM MISTY_TERRAIN PSYCHIC_TERRAIN TRICK_ROOM "
    "WONDER_ROOM"
)
_SIDE = _places(
    "AURORA_VEIL LIGHT_SCREEN REFLECT SAFEGUARD STEALTH_ROCK STICKY_WEB TAILWIND SPIKES "
    "TOXIC_SPIKES"
)
_EFFECTS = _places(
    "AQUA_RING ATTRACT CONFUSION CURSE DESTINY_BOND DISABLE DYNAMAX ENCORE FLASH_FIRE FOCUS_ENERGY "
    "LEECH_SEED MAGNET_RISE PERISH1 PERISH2 PERISH3 SALT_CURE SUBSTITUTE TAUNT YAWN"
)
_STATS = ("hp", "atk", "def", "spa", "spd", "spe")
_BOOSTS = (*_STATS[1:], "accuracy", "evasion")
# Their power depends on friendship or on the target, and the data give 0.
_TYPICAL_POWER = {"return": 102, "frustration": 102, "seismictoss": 70, "nightshade": 70}
_VARYING_POWER = 60
_ROWS_KEPT = 20_000


@dataclass(frozen=True, eq=False)
class Build:
    """What decides how hard a Pokémon hits and is hit. Equal ones are shared, to hash quickly."""

    types: tuple[str, ...]
    base_stats: tuple[int, ...]
    level: int

    @functools.cached_property
    def stats(self) -> dict[str, float]:
        """With the training that random battles give."""
        pairs = zip(_STATS, self.base_stats, strict=True)
        return {name: (2 * base + 52) * self.level / 100 + 5 for name, base in pairs}


class _MoveFacts(NamedTuple):
    type: str
    power: float
    is_physical: bool
    numbers: tuple[float, ...]


_NOBODY = Build((), (80,) * len(_STATS), 80)
_shared_build = functools.lru_cache(_ROWS_KEPT)(Build)
_BASE_STATS, _NAME, _ID = itemgetter(*_STATS), attrgetter("_name_"), attrgetter("id")


class Encoder:
    """For one generation. `numbers` are those of `Node`."""

    def __init__(self, gen: int, numbers: Mapping[str, Mapping[str, int]]) -> None:
        self.gen, self._numbers, self._chart = gen, numbers, GenData.from_gen(gen).type_chart
        # Most of a battle stays as it was from one turn to the next.
        self._facts = functools.cache(self._move_facts)
        self._row = functools.lru_cache(_ROWS_KEPT)(self._pokemon_row)
        self._effect = functools.lru_cache(_ROWS_KEPT)(self._type_effect)

    def __call__(self, battle: Battle, request: Mapping[str, Any]) -> Floats:
        team, foe = battle.team, battle.opponent_active_pokemon
        ours = [team.get(each["ident"]) for each in request["side"]["pokemon"]]
        theirs = sorted(battle.opponent_team.values(), key=lambda each: not each.active)
        own = battle.active_pokemon
        user, target = _build(own), _build(foe)
        rows = [*self._team(ours, target), *self._team(theirs, user)]
        offered = request["active"][0]["moves"][:SLOTS] if "active" in request and own else []
        rest = [x for entry in offered if own for x in self._offered(entry, own, foe, user, target)]
        rest += [0.0] * MOVE_WIDTH * (SLOTS - len(offered))
        rest += _side(own, battle.side_conditions) + _side(foe, battle.opponent_side_conditions)
        rest += _marked(_WEATHER, map(_NAME, battle.weather))
        rest += _marked(_FIELDS, map(_NAME, battle.fields))
        rest += ["forceSwitch" in request, "teamPreview" in request, min(battle.turn / 50, 2)]
        return np.frombuffer(b"".join([*rows, np.array(rest, np.float32).data]), np.float32)

    def _team(self, team: Sequence[Pokemon | None], foe: Build) -> list[bytes]:
        unknown = bytes(4 * POKEMON_WIDTH)
        rows = [
            self._row(
                (x.species, x.item, x.ability, *map(_ID, x.moves.values())),
                _build(x),
                foe,
                x.status and _NAME(x.status),
            )
            + struct.pack("2f", bool(x.active), x.current_hp_fraction)
            if x
            else unknown
            for x in team[:TEAM]
        ]
        return rows + [unknown] * (TEAM - len(rows))

    def _pokemon_row(self, names: tuple[Any, ...], own: Build, foe: Build, status: str) -> bytes:
        moves = names[3 : 3 + SLOTS]
        kinds = ("species", "items", "abilities", *["moves"] * SLOTS)
        padded = (*names[:3], *moves, *[None] * (SLOTS - len(moves)))
        row = [
            *map(self._id, kinds, padded, strict=True),
            *(1, status == "FNT", own.level / 100),
            *_marked(_STATUSES, [status]),
            *_marked(_TYPES, own.types),
            *(x / 150 for x in own.base_stats),
            _log(max((self._effect(x, foe.types) for x in own.types), default=1)),
            _log(max((self._effect(x, own.types) for x in foe.types), default=1)),
            math.tanh(4 * math.log(own.stats["spe"] / foe.stats["spe"])),
            min(max((self._damage(self._facts(x), own, foe) for x in moves), default=0), 1.5),
        ]
        return np.array(row, np.float32).tobytes()

    def _offered(
        self,
        entry: Mapping[str, Any],
        own: Pokemon,
        foe: Pokemon | None,
        user: Build,
        target: Build,
    ) -> list[float]:
        # A request does not give Hidden Power's type in its id.
        name = known.id if (known := own.moves.get(entry["id"])) else entry["id"]
        facts = self._facts(name)
        attack, defence = ("atk", "def") if facts.is_physical else ("spa", "spd")
        boost = _stage(own.boosts[attack]) / _stage(foe.boosts[defence] if foe else 0)
        damage = self._damage(facts, user, target) * boost
        return [
            self._id("moves", name),
            *facts.numbers,
            entry.get("pp", 1) / max(entry.get("maxpp", 1), 1),
            facts.type in user.types,
            _log(self._effect(facts.type, target.types)),
            min(damage, 1.5),
            damage >= (foe.current_hp_fraction if foe else 1),
        ]

    def _move_facts(self, name: str) -> _MoveFacts:
        if name not in GenData.from_gen(self.gen).moves:  # Such as the turn lost to recharging.
            return _MoveFacts("", 0, False, (0,) * 10)
        move = Move(name, self.gen)
        hurts, is_physical = (
            move.category != MoveCategory.STATUS,
            move.category == MoveCategory.PHYSICAL,
        )
        power = move.base_power * move.expected_hits or _TYPICAL_POWER.get(name, _VARYING_POWER)
        # poke-env's `self_boost` fails on some moves of older generations.
        own = move.entry.get("selfBoost") or move.entry.get("self") or {}
        boosts = sum((move.boosts or {}).values()) + sum((own.get("boosts") or {}).values())
        numbers = (
            *(hurts * power / 100, move.accuracy, move.priority / 2, is_physical, not hurts),
            *(move.heal + move.drain, move.recoil, boosts / 2),
            *(move.status is not None, bool(move.self_switch)),
        )
        return _MoveFacts(move.type.name, hurts * power, is_physical, numbers)

    def _damage(self, move: _MoveFacts, user: Build, target: Build) -> float:
        """A share of the target's full health, by the games' formula without items or abilities."""
        attack, defence = ("atk", "def") if move.is_physical else ("spa", "spd")
        ratio = user.stats[attack] / target.stats[defence]
        bonus = (1.5 if move.type in user.types else 1) * self._effect(move.type, target.types)
        health = target.stats["hp"] + target.level + 5
        return (0.4 * user.level + 2) * move.power * ratio / 50 * bonus * 0.925 / health

    def _type_effect(self, attack: str, target: tuple[str, ...]) -> float:
        return math.prod(self._chart.get(each, {}).get(attack, 1) for each in target)

    def _id(self, kind: str, name: str | None) -> float:
        return self._numbers[kind].get(name or "", 0) / ID_SCALE


def _build(pokemon: Pokemon | None) -> Build:
    if pokemon is None:
        return _NOBODY
    types = tuple(map(_NAME, pokemon.types))
    return _shared_build(types, _BASE_STATS(pokemon.base_stats), pokemon.level)


def _stage(boost: int) -> float:
    return (2 + max(boost, 0)) / (2 - min(boost, 0))


def _log(effect: float) -> float:
    return math.log2(max(effect, 1 / 8)) / 2


def _side(active: Pokemon | None, conditions: Mapping[Any, int]) -> list[float]:
    row = _marked(_SIDE, map(_NAME, conditions))
    for condition, layers in conditions.items():
        if condition.name.endswith("SPIKES"):
            row[_SIDE[condition.name]] = layers / 2
    if active is None:
        return row + [0.0] * (len(_EFFECTS) + len(_BOOSTS) + 3)
    row += _marked(_EFFECTS, map(_NAME, active.effects))
    row += [active.boosts[name] / 3 for name in _BOOSTS]
    return [*row, active.first_turn, active.protect_counter > 0, min(active.status_counter / 4, 2)]


def _marked(places: Mapping[str, int], names: Iterable[str]) -> list[float]:
    row = [0.0] * len(places)
    for name in names:
        if name in places:
            row[places[name]] = 1.0
    return row
