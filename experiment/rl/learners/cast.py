"""From the policies that a config names to who meets whom, in which seat."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from experiment.errors import InputError, suggestion
from experiment.rl.games.arena import BOTH
from experiment.rl.games.base import Game
from experiment.rl.games.players import script_names
from experiment.rl.learners.play_config import PlayConfig, PolicyConfig
from experiment.rl.names import MAIN_EXPORT, copies_of

POOL = ":pool"


@dataclass(frozen=True)
class Role:
    """One policy. Each copy in a population is a role of its own."""

    name: str
    entry: str
    """Its key in the config."""
    seat: int = BOTH
    learns: str = "never"
    script: str | None = None
    against: Mapping[str, float] = field(default_factory=dict)
    """Chances, by a role's name, or by that and `POOL`."""
    rival: str = ""
    """The role that it is evaluated against."""
    export: str = ""


def roles(config: PlayConfig, game: Game) -> dict[str, Role]:
    """The policies in order, and then any scripted player that only an `against` names."""
    cast: dict[str, Role] = {}
    for entry, policy in config.in_order():
        for name in copies_of(entry, policy.copies):
            if name in cast:
                raise InputError(f"Two policies are named {name}.")
            cast[name] = _role(name, entry, policy, game)
    learning = [role for role in cast.values() if role.learns != "never"]
    if not learning:
        raise InputError("No policy learns. To play policies against each other, use `versus`.")
    _check_turns(config, {role.learns for role in learning})
    named = dict(cast)
    cast |= {x: Role(x, x, script=x) for x in script_names(game) if x not in cast}
    for role in learning:
        against = _opponents(role, config, named, cast)
        rival = _rival(role, against, cast, is_main=role is learning[0])
        cast[role.name] = replace(role, against=against, rival=rival)
    cast[learning[0].name] = replace(cast[learning[0].name], export=MAIN_EXPORT)
    return cast


def _check_turns(config: PlayConfig, turns: set[str]) -> None:
    if config.burst and not turns & {"first", "second"}:
        raise InputError("play.burst needs policies with learns=first and learns=second.")
    busy = turns >= {"first", "second"} if config.burst else turns - {"attack"}
    if not (busy or "always" in turns):
        raise InputError("No policy would learn in a part of this run. Give one learns=always.")


def seat_number(name: str, game: Game) -> int | None:
    by_role = {"victim": 0, "adversary": 1}
    seats = dict.fromkeys(by_role, BOTH) if game.symmetric else by_role
    seats |= {"both": BOTH, "0": 0, "1": 1, game.seats[0].lower(): 0, game.seats[1].lower(): 1}
    return seats.get(name.lower())


def _role(name: str, entry: str, policy: PolicyConfig, game: Game) -> Role:
    key = f"play.policies.{entry}"
    if (seat := seat_number(policy.seat, game)) is None:
        raise InputError(f"{key}.seat must be both, {' or '.join(game.seats)}, not {policy.seat}.")
    script = None if policy.start == "fresh" or policy.source else policy.start
    if script and script not in script_names(game):
        choices = f"fresh, a run, or one of: {', '.join(script_names(game))}"
        raise InputError(f"{key}.start must be {choices}. It is {script}.")
    if script and policy.learns != "never":
        raise InputError(f"{entry} is scripted, and cannot learn. Set {key}.learns=never.")
    return Role(name, entry, seat, policy.learns, script, export=name)


def _opponents(
    role: Role, config: PlayConfig, named: Mapping[str, Role], cast: Mapping[str, Role]
) -> dict[str, float]:
    key = f"play.policies.{role.entry}.against"
    weights = config.policies[role.entry].against
    if weights is None:
        others = [x for x in named.values() if x.entry != role.entry and x.learns != "attack"]
        weights = {x.entry: 1.0 for x in others if _can_meet(role, x)}
        alone = {"self": 1 - config.pool_share, "pool": config.pool_share}
        weights = weights or (alone if role.seat == BOTH else {"normal": 1.0})
    chances: dict[str, float] = {}
    for given, weight in sorted(weights.items()):
        word = {"self": role.name, "pool": role.name + POOL}.get(given, given)
        name, suffix = word.removesuffix(POOL), POOL * word.endswith(POOL)
        if not (found := [x for x in cast.values() if name in (x.name, x.entry)]):
            known = [*cast, "self", "pool"]
            near = suggestion(name, known) or f" There are: {', '.join(known)}."
            raise InputError(f"{key}: there is no policy {name}.{near}")
        for other in found if weight else ():
            if not _can_meet(role, other):
                raise InputError(f"{key}: {other.name} cannot take the seat opposite {role.name}.")
            if suffix and other.learns == "never":
                raise InputError(f"{key}: {other.name} never learns, so it has no pool.")
            chances[other.name + suffix] = chances.get(other.name + suffix, 0) + weight / len(found)
    if not chances:
        raise InputError(f"{key} must give some opponent a weight above 0.")
    return {name: weight / sum(chances.values()) for name, weight in chances.items()}


def _can_meet(role: Role, other: Role) -> bool:
    return other.seat == BOTH or {role.seat, other.seat} == {0, 1}


def _rival(
    role: Role, against: Mapping[str, float], cast: Mapping[str, Role], *, is_main: bool
) -> str:
    """A frozen opponent if it has one. The main policy's never learns, so its scores compare."""
    others = [cast[name] for name in against if name in cast and name != role.name]
    fixed = [each for each in others if each.learns == "never"] or ([] if is_main else others)
    return fixed[0].name if fixed else "normal"
