"""The environments that a config can name, and the learner that it describes."""

import dataclasses
import re
from functools import partial
from typing import Any, cast

import gymnasium

from experiment.config import agents, arguments, games, makers, user_code
from experiment.config.schema import Config, EnvConfig, GameConfig, PopulationConfig
from experiment.errors import InputError, suggestion
from experiment.rl.agents.metagenrl import MetaAgent
from experiment.rl.envs import gymnasium_env
from experiment.rl.envs.auto_reset import AutoReset
from experiment.rl.envs.base import Environment, Vector
from experiment.rl.envs.gymnasium_env import Demand
from experiment.rl.envs.gymnax_env import (
    NEEDS_DOWNLOAD,
    Gymnax,
    gymnax_class,
    gymnax_ids,
    is_gymnax,
)
from experiment.rl.envs.pricing import Pricing
from experiment.rl.envs.reaching import Arm, PointMass
from experiment.rl.learner import Learner
from experiment.rl.learners.population import Group, Population
from experiment.rl.learners.single import SingleAgent

OUR_ENVS = {"pricing": Pricing, "point_mass": PointMass, "arm": Arm}


def env_names() -> list[str]:
    """In the order in which a bare id is looked up."""
    hosted = [makers.PREFIX + name for name in gymnasium.registry]
    return [
        *OUR_ENVS,
        *games.GAMES,
        *games.SHOWDOWN_LISTED,
        *(f"gymnax/{name}" for name in gymnax_ids()),
        *hosted,
    ]


def full_env_name(name: object) -> str:
    """The name that the record holds, for a bare id in any letter case."""
    name = str(name)
    if user_code.is_reference(name):
        return name
    if name.lower().startswith(games.SHOWDOWN):
        return games.SHOWDOWN + re.sub("[^a-z0-9]", "", name.lower().removeprefix(games.SHOWDOWN))
    spellings: dict[str, str] = {}
    for full in env_names():
        spellings = {full: full, full.split("/", 1)[-1]: full} | spellings
    by_lower_case = {spelling.lower(): full for spelling, full in spellings.items()}
    if name.lower() in by_lower_case:
        return by_lower_case[name.lower()]
    if name.removeprefix("gymnax/") in NEEDS_DOWNLOAD:
        raise InputError(f"{name} downloads a data set, and so is not offered.")
    versions = [each for each in spellings if each.lower().rpartition("-v")[0] == name.lower()]
    near = f" Did you mean {max(versions)}?" if versions else suggestion(name, spellings)
    raise InputError(f"There is no environment {name}.{near or ' `list envs` shows them all.'}")


def is_built_in(config: Config) -> bool:
    """Whether all that the config runs is our code, gymnax's and pgx's."""
    names, hosted = (*config.env_names(), *config.agent_code()), (makers.PREFIX, games.SHOWDOWN)
    return not any(user_code.is_reference(x) or x.startswith(hosted) for x in names)


def build_learner(config: Config, seeds: int = 1, cores: int = 1) -> Learner[Any]:
    """With several cores, Python simulators may run in other processes."""
    if isinstance(config, GameConfig):
        return games.build_self_play(config, cores)
    demand = Demand(seeds, config.algo.num_envs, cores)
    if isinstance(config, PopulationConfig):
        return _population(config, demand)
    return build_single(config, demand)


def _population(config: PopulationConfig, demand: Demand) -> Population:
    groups: dict[str, Group] = {}
    for name, size in config.algo.agents_by_env.items():
        env = config.env if name == config.env.name else EnvConfig(name=name)
        try:
            single = build_single(config.model_copy(update={"env": env}), demand)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        agent = dataclasses.replace(cast(MetaAgent, single.agent), in_population=True)
        group = Group(dataclasses.replace(single, agent=agent), size)
        if groups.setdefault(group_name(name), group) is not group:
            raise InputError(f"Two of algo.envs are named {group_name(name)}.")
    return Population(config.algo, groups)


def group_name(env_name: str) -> str:
    """As metrics and stored weights name an environment of a population."""
    return re.split("[/:]", env_name)[-1]


def build_single(config: Config, demand: Demand | None = None) -> SingleAgent:
    """Of a game, the main policy against the game's normal opponent."""
    if isinstance(config, GameConfig):
        return games.build_self_play(config).squads[0].single
    env = _environment(config.env, demand or Demand(), joint_actions=config.algo.joint_actions)
    return SingleAgent(
        agents.build(config.algo, config.net, env.spaces), env, config.algo, config.eval
    )


def _environment(config: EnvConfig, demand: Demand, *, joint_actions: bool) -> Vector:
    hosted = partial(gymnasium_env.adapted, demand=demand, joint_actions=joint_actions)
    if config.name.startswith(makers.PREFIX):
        make = partial(makers.registered, config.name.removeprefix(makers.PREFIX), config.kwargs)
        return hosted(make, make())
    maker = _maker(config.name)
    typed, rest = arguments.split(maker, config.kwargs, "env.kwargs")
    arguments.require_all(maker, typed, "env.kwargs")
    env = maker(**typed)
    if is_gymnax(env):
        return AutoReset(
            Gymnax(env, _gymnax_params(env.default_params, rest, arguments.names(maker)))
        )
    arguments.refuse_unknown(rest, arguments.names(maker), "env.kwargs")
    if isinstance(env, gymnasium.Env):
        return hosted(partial(makers.users, config.name, typed), env)
    if not isinstance(env, Environment):
        raise InputError(
            f"{config.name} must be a Gymnasium or gymnax environment, or have action_space, "
            "reset and step."
        )
    return AutoReset(env)


def _maker(name: str) -> Any:
    if not user_code.is_reference(name):
        return OUR_ENVS.get(name) or gymnax_class(name.removeprefix("gymnax/"))
    if not callable(maker := user_code.load(name)):
        raise InputError(f"{name} must be a class, or a function that gives an environment.")
    return maker


def _gymnax_params(defaults: Any, given: dict[str, Any], other_keys: list[str]) -> Any:
    names = [field.name for field in dataclasses.fields(defaults)]
    arguments.refuse_unknown(given, names + other_keys, "env.kwargs")
    typed = {
        key: arguments.like(f"env.kwargs.{key}", x, getattr(defaults, key))
        for key, x in given.items()
    }
    return dataclasses.replace(defaults, **typed)
