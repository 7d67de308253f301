"""The algorithms and environments that a config can name, and the learner that it describes."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from experiment.config import user_code
from experiment.config.schema import Config, EnvConfig
from experiment.errors import InputError, suggestion
from experiment.rl.agents.base import AgentConfig
from experiment.rl.agents.ppo import PPOConfig
from experiment.rl.envs.auto_reset import AutoReset
from experiment.rl.envs.base import Environment
from experiment.rl.envs.gymnax_env import (
    NEEDS_DOWNLOAD,
    Gymnax,
    gymnax_class,
    gymnax_ids,
    is_gymnax,
)
from experiment.rl.learner import Learner
from experiment.rl.learners.single import SingleAgent

ALGOS: dict[str, type[AgentConfig]] = {"ppo": PPOConfig}


def env_names() -> list[str]:
    return [f"gymnax/{name}" for name in gymnax_ids()]


def full_algo_name(name: object) -> str:
    if not isinstance(name, str) or name.lower() not in ALGOS:
        near = suggestion(str(name), ALGOS) or f" Choose from: {', '.join(ALGOS)}."
        raise InputError(f"There is no algorithm {name}.{near}")
    return name.lower()


def full_env_name(name: object) -> str:
    """The name that the record holds, for a bare id in any letter case."""
    name = str(name)
    if user_code.is_reference(name):
        return name
    spellings = {each: full for full in env_names() for each in (full, full.partition("/")[2])}
    for spelling, full in spellings.items():
        if spelling.lower() == name.lower():
            return full
    if name.removeprefix("gymnax/") in NEEDS_DOWNLOAD:
        raise InputError(f"{name} downloads a data set, and so is not offered.")
    near = suggestion(name, spellings) or " `list envs` shows them all."
    raise InputError(f"There is no environment {name}.{near}")


def is_built_in(config: Config) -> bool:
    """Whether the config runs none of the user's code."""
    return not user_code.is_reference(config.env.name)


def build_learner(config: Config) -> Learner[Any]:
    env = AutoReset(_environment(config.env))
    agent = config.algo.build(config.net, env.action_space)
    return SingleAgent(agent, env, config.algo, config.eval)


def _environment(config: EnvConfig) -> Environment:
    if user_code.is_reference(config.name):
        maker = user_code.load(config.name)
    else:
        maker = gymnax_class(config.name.removeprefix("gymnax/"))
    if not callable(maker):
        raise InputError(f"{config.name} must be a class, or a function that gives an environment.")
    arguments = _arguments(maker)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in arguments.values())
    given = {key: value for key, value in config.kwargs.items() if takes_any or key in arguments}
    rest = {key: value for key, value in config.kwargs.items() if key not in given}
    env = _construct(maker, arguments, given)
    if is_gymnax(env):
        return Gymnax(env, _gymnax_params(env.default_params, rest, list(arguments)))
    _refuse_unknown(rest, list(arguments))
    if not isinstance(env, Environment):
        raise InputError(
            f"{config.name} must be a gymnax environment, or have action_space, reset and step."
        )
    return env


def _arguments(maker: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(maker).parameters


def _construct(
    maker: Callable[..., Any], arguments: Mapping[str, inspect.Parameter], given: dict[str, Any]
) -> Any:
    typed = {
        key: _like(key, value, arguments[key].default) if key in arguments else value
        for key, value in given.items()
    }
    try:
        inspect.signature(maker).bind(**typed)
    except TypeError as error:
        raise InputError(f"env.kwargs: {error}.") from None
    return maker(**typed)


def _gymnax_params(defaults: Any, given: dict[str, Any], other_keys: list[str]) -> Any:
    names = [field.name for field in dataclasses.fields(defaults)]
    _refuse_unknown(given, names + other_keys)
    typed = {key: _like(key, value, getattr(defaults, key)) for key, value in given.items()}
    return dataclasses.replace(defaults, **typed)


def _refuse_unknown(given: dict[str, Any], known: list[str]) -> None:
    for key in sorted(given.keys() - set(known)):
        near = suggestion(key, known) or f" It takes: {', '.join(known) or 'nothing'}."
        raise InputError(f"The environment has no setting env.kwargs.{key}.{near}")


def _like(key: str, value: Any, default: Any) -> Any:
    """`value`, checked against the type of the setting's default."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if isinstance(default, bool):
        kind, fits = "true or false", isinstance(value, bool)
    elif isinstance(default, int):
        # Some of gymnax's rewards have an integer as their default.
        value = int(value) if is_number and float(value).is_integer() else value
        kind, fits = "a number", is_number and abs(value) < 2**31
    elif isinstance(default, float):
        value = float(value) if is_number else value
        kind, fits = "a number", is_number
    elif isinstance(default, str):
        kind, fits = "text", isinstance(value, str)
    elif hasattr(default, "shape"):
        kind = f"numbers of shape {list(default.shape)}"
        array = np.asarray(value, object)
        fits = array.shape == default.shape and all(isinstance(x, int | float) for x in array.flat)
        value = jnp.asarray(value, default.dtype) if fits else value
    else:
        return value
    if not fits:
        raise InputError(f"env.kwargs.{key} must be {kind}, not {value!r}.")
    return value
