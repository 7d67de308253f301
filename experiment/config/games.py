"""The games that a config can name, and the self-play that it describes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from experiment.config import agents, arguments, user_code
from experiment.config.schema import EnvConfig, GameConfig
from experiment.errors import InputError, import_extra
from experiment.rl.agents.base import AgentConfig
from experiment.rl.agents.off_policy import OffPolicyConfig
from experiment.rl.games import pgx_game
from experiment.rl.games.arena import BOTH, Arena
from experiment.rl.games.base import Game
from experiment.rl.games.blocker import Blocker
from experiment.rl.learners import cast
from experiment.rl.learners.cast import Role
from experiment.rl.learners.self_play import Frozen, SelfPlay, Squad
from experiment.rl.learners.single import EvalConfig, SingleAgent
from experiment.rl.parts.networks import NetConfig

GAMES: dict[str, Any] = {
    "blocker": Blocker,
    **{f"pgx/{name}": partial(pgx_game.Pgx, name) for name in pgx_game.IDS},
}
SHOWDOWN = "showdown/"
SHOWDOWN_LISTED = [
    f"{SHOWDOWN}gen{n}{kind}" for kind in ("randombattle", "ou") for n in range(1, 10)
]
"""Any other singles format can be named too."""


def is_game(env_name: str) -> bool:
    if not user_code.is_reference(env_name) or env_name.startswith("gymnasium/"):
        return env_name in GAMES or env_name.startswith(SHOWDOWN)
    return isinstance(found := user_code.load(env_name), type) and issubclass(found, Game)


def family(env_name: object) -> object:
    """The same for games whose policies fit each other."""
    return SHOWDOWN if str(env_name).startswith(SHOWDOWN) else env_name


def self_contained(config: EnvConfig) -> EnvConfig:
    """With the teams in the place of their files, so that the record has them."""
    if not (config.name.startswith(SHOWDOWN) and (given := config.kwargs.get("teams"))):
        return config
    from experiment.showdown import teams

    kwargs = config.kwargs | {"teams": teams.exported(teams.named(given))}
    return config.model_copy(update={"kwargs": kwargs})


def build_game(config: EnvConfig, cores: int = 1) -> Game:
    """With several cores, a simulator that is not JAX may run in other processes."""
    if config.name.startswith(SHOWDOWN):
        showdown = import_extra("experiment.showdown.game", "showdown").Showdown
        maker: Any = partial(showdown, config.name.removeprefix(SHOWDOWN))
    else:
        maker = GAMES.get(config.name) or user_code.load(config.name)
    game = maker(**arguments.checked(maker, config.kwargs, "env.kwargs"))
    game.use_cores(cores)
    return game


@dataclass(frozen=True)
class Design:
    """The agent of one policy."""

    algo: AgentConfig
    net: NetConfig

    @classmethod
    def of(cls, source: Mapping[str, Any]) -> Design:
        """From the record of a policy."""
        try:
            algo = agents.algo_config(source["algo"]["name"]).model_validate(source["algo"])
            return cls(algo, NetConfig.model_validate(source["net"]))
        except KeyError, TypeError, ValidationError:
            raise InputError(
                "A policy's source is filled in from its run, and not by hand."
            ) from None

    def single(self, game: Game, seat: int, evaluation: EvalConfig | None = None) -> SingleAgent:
        """Alone against the game's normal opponent."""
        arena = Arena.against(game, "normal", seat)
        agent = agents.build(self.algo, self.net, arena.spaces)
        return SingleAgent(agent, arena, self.algo, evaluation or EvalConfig())


def design_of(config: GameConfig, role: Role, game: Game) -> Design:
    """A policy from another run keeps its network. If it is frozen, it keeps its algorithm too."""
    policy = config.play.policies[role.entry]
    if not (source := policy.source):
        return Design(config.algo, config.net)
    start, design = f"{role.entry} starts from {policy.start}", Design.of(source)
    theirs, net, env, seat = design.algo, design.net, source.get("env"), str(source.get("seat"))
    if family(env) != family(config.env.name):
        raise InputError(f"{start}, which plays {env}, and not {config.env.name}.")
    if role.learns == "never":
        if cast.seat_number(seat, game) not in (BOTH, role.seat):
            raise InputError(f"{start}, which has not played that seat. Its own is: {seat}.")
        return design
    if theirs.name != config.algo.name:
        raise InputError(f"{start}, so it can only go on learning with algo={theirs.name}.")
    scaling = {"normalise_observations": theirs.normalise_observations}
    return Design(config.algo.model_copy(update=scaling), net)


def build_self_play(config: GameConfig, cores: int = 1) -> SelfPlay:
    game = build_game(config.env, cores)
    roles = cast.roles(config.play, game)
    squads: dict[str, Squad] = {}
    frozen: dict[str, Frozen] = {}
    for role in (each for each in roles.values() if not each.script):
        design = design_of(config, role, game)
        single = design.single(game, role.seat, config.eval)
        if role.learns == "never":
            greedy = config.play.policies[role.entry].greedy
            frozen[role.name] = Frozen(single.actor, None if greedy else design.algo.hyper_at(-1))
            continue
        # Taking one state out of a stack copies it, which is too slow for a replay buffer.
        alone = isinstance(design.algo, OffPolicyConfig) and role.name
        key = json.dumps([design.net.model_dump(), design.algo.normalise_observations, alone])
        squad = squads.setdefault(key, Squad(single, []))
        squads[key] = squad._replace(members=[*squad.members, role])
    return SelfPlay(game, config.play, roles, list(squads.values()), frozen)
