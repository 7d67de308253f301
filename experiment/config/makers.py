"""Making Gymnasium environments by name. A simulator's process imports this, and needs no JAX."""

import functools
import warnings
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from experiment.config import arguments, user_code
from experiment.errors import InputError, import_extra

PREFIX = "gymnasium/"
_EXTRAS = {"box2d": "Box2D", "mujoco": "mujoco"}


def registered(env_id: str, kwargs: dict[str, Any]) -> gymnasium.Env:
    """`module:Id` first imports the module that registers the id."""
    module, _, env_id = env_id.rpartition(":")
    if module:
        user_code.load(f"{module}:__name__")
    try:
        entry = gymnasium.spec(env_id).entry_point
    except gymnasium.error.Error as error:
        raise InputError(f"There is no environment {env_id}. {error}") from None
    for extra, needed in _EXTRAS.items():
        if str(entry).startswith(f"gymnasium.envs.{extra}"):
            with warnings.catch_warnings(action="ignore"):
                simulator = import_extra(needed, extra)
            if extra == "mujoco":
                simulator.set_mju_user_warning(_mujoco_warning)
    kwargs = dict(kwargs)
    limit = arguments.like("env.kwargs.max_episode_steps", kwargs.pop("max_episode_steps", 0), 0)
    creator = entry if callable(entry) else load_env_creator(str(entry))
    typed, rest = arguments.split(creator, kwargs, "env.kwargs")
    arguments.refuse_unknown(rest, [*arguments.names(creator), "max_episode_steps"], "env.kwargs")
    try:
        return gymnasium.make(env_id, limit or None, disable_env_checker=True, **typed)
    except (TypeError, ImportError, gymnasium.error.Error) as error:
        raise InputError(f"{env_id} cannot be made: {error}") from error


@functools.cache
def _mujoco_warning(text: str) -> None:
    """Said once, and not into a file in the working directory as MuJoCo would."""
    # What is deprecated is in Gymnasium's own model files.
    if "is deprecated" not in text:
        print(f"MuJoCo warns: {text}")


def users(reference: str, kwargs: dict[str, Any]) -> Any:
    return user_code.load(reference)(**kwargs)
