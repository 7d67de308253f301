"""The algorithms and environments that a config can name, and the learner that it describes."""

import dataclasses
from functools import partial
from typing import Any

import flax.linen as nn
import gymnasium

from experiment.config import arguments, makers, user_code
from experiment.config.schema import Config, EnvConfig
from experiment.errors import InputError, suggestion
from experiment.rl.agents.a2c import A2CConfig
from experiment.rl.agents.base import Agent, AgentConfig
from experiment.rl.agents.dqn import DQNConfig
from experiment.rl.agents.ppo import PPOConfig
from experiment.rl.agents.qtable import QTableConfig
from experiment.rl.agents.reinforce import ReinforceConfig
from experiment.rl.agents.sac import SACConfig
from experiment.rl.agents.td3 import TD3Config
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
from experiment.rl.learners.single import SingleAgent
from experiment.rl.parts.networks import NetConfig

ALGOS: dict[str, type[AgentConfig]] = {
    "ppo": PPOConfig,
    "a2c": A2CConfig,
    "reinforce": ReinforceConfig,
    "dqn": DQNConfig,
    "sac": SACConfig,
    "td3": TD3Config,
    "qtable": QTableConfig,
}
OUR_ENVS = {"pricing": Pricing}


def env_names() -> list[str]:
    """In the order in which a bare id is looked up."""
    hosted = [makers.PREFIX + name for name in gymnasium.registry]
    return [*OUR_ENVS, *(f"gymnax/{name}" for name in gymnax_ids()), *hosted]


def full_algo_name(name: object) -> str:
    if isinstance(name, str) and user_code.is_reference(name):
        return name
    if not isinstance(name, str) or name.lower() not in ALGOS:
        near = suggestion(str(name), ALGOS) or f" Choose from: {', '.join(ALGOS)}."
        raise InputError(f"There is no algorithm {name}.{near}")
    return name.lower()


def algo_config(name: str) -> type[AgentConfig]:
    """A user may name the config class, or a class that has it as `Config`."""
    found = ALGOS.get(name) or user_code.load(name)
    found = getattr(found, "Config", found)
    if not (isinstance(found, type) and issubclass(found, AgentConfig)):
        raise InputError(f"{name} must be a subclass of AgentConfig, or have one as its Config.")
    return found


def full_env_name(name: object) -> str:
    """The name that the record holds, for a bare id in any letter case."""
    name = str(name)
    if user_code.is_reference(name):
        return name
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
    """Whether all that the config runs is our code and gymnax's."""
    return not (config.env.name.startswith(makers.PREFIX) or names_users_code(config))


def names_users_code(config: Config) -> bool:
    return any(map(user_code.is_reference, (config.env.name, config.algo.name, config.net.kind)))


def host_of(learner: SingleAgent) -> gymnasium_env.Host | None:
    """What runs the environment, if that is a Python simulator."""
    return learner.env.host if isinstance(learner.env, gymnasium_env.Gymnasium) else None


def build_learner(config: Config, seeds: int = 1, cores: int = 1) -> SingleAgent:
    """With several cores, Python simulators may run in other processes."""
    demand = Demand(seeds, config.algo.num_envs, cores)
    env = _environment(config.env, demand, joint_actions=config.algo.joint_actions)
    agent = config.algo.build(_network(config.net), env.spaces)
    if not isinstance(agent, Agent):
        missing = [name for name in vars(Agent) if name[0] != "_" and not hasattr(agent, name)]
        raise InputError(f"The agent of {config.algo.name} lacks: {', '.join(missing)}.")
    return SingleAgent(agent, env, config.algo, config.eval)


def _network(config: NetConfig) -> NetConfig:
    if not user_code.is_reference(config.kind):
        arguments.refuse_unknown(config.kwargs, [], "net.kwargs")
        return config
    module = user_code.load(config.kind)
    if not (isinstance(module, type) and issubclass(module, nn.Module)):
        raise InputError(f"{config.kind} must be a subclass of flax.linen.Module.")
    return config.with_torso(
        partial(module, **arguments.checked(module, config.kwargs, "net.kwargs"))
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
