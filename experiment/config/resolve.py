"""Turning layers of settings into one checked config."""

import difflib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from experiment.config import agents, catalogue, games, presets, refusals
from experiment.config.ancestry import is_population
from experiment.config.layers import RECORD, Layer, layer, merged, nested
from experiment.config.schema import Config, GameConfig, PopulationConfig
from experiment.errors import InputError
from experiment.rl.agents.metagenrl_config import MetaGenRLConfig
from experiment.rl.learners.play_config import PolicyConfig

_DEFAULTS = Layer("default", {"algo.name": "ppo", "env.name": "gymnax/CartPole-v1"})


class Setting(NamedTuple):
    key: str
    value: Any
    meaning: str
    origin: str


class Resolved(NamedTuple):
    config: Config
    origins: dict[str, str]

    def settings(self) -> list[Setting]:
        """Every key with its plain value, its meaning and the layer that set it."""
        values = self.config.model_dump(mode="json")
        settings = []
        for key, field in fields_of(type(self.config)):
            value = values
            for name in key.split("."):
                value = value[name]
            set_by = (origin for each, origin in self.origins.items() if _within(each, key))
            settings.append(
                Setting(
                    key,
                    value,
                    field.description or "",
                    ", ".join(dict.fromkeys(set_by)) or "default",
                )
            )
        return settings


def resolve(layers: Sequence[Layer]) -> Resolved:
    """Defaults, then the tuned preset for the chosen algorithm and environment, then `layers`."""
    chosen = merged([_DEFAULTS, *layers])
    for key in chosen:
        if key.startswith(("algo.name.", "env.name.")):
            raise InputError(f"There is no key {key}.")
    algo = agents.full_algo_name(chosen["algo.name"][0])
    env = catalogue.full_env_name(chosen["env.name"][0])
    derived: dict[str, Any] = {}
    if algo == "metagenrl":
        env, derived = _meta_environments(chosen, env)
    # A record is complete. A setting that is newer than it takes its default, not a tuned value.
    tuned = {} if layers and layers[0].origin == RECORD else presets.tuned(algo, env)
    settings = merged([_DEFAULTS, layer("tuned preset", tuned), *layers])
    values = {key: value for key, (value, _) in settings.items()}
    origins = {key: origin for key, (_, origin) in settings.items()}
    schema = _schema(agents.algo_config(algo), _kind(values, env))
    if "play" not in schema.model_fields and any(_within(key, "play") for key in values):
        raise InputError(f"play.* and its presets need a two-player game, and {env} is none.")
    try:
        config = schema.model_validate(
            nested(values | {"algo.name": algo, "env.name": env, **derived})
        )
    except ValidationError as failure:
        raise InputError(_explained(refusals.first_error(failure), schema, origins)) from None
    return Resolved(config.model_copy(update={"env": games.self_contained(config.env)}), origins)


def _meta_environments(chosen: dict[str, tuple[Any, str]], env: str) -> tuple[str, dict[str, Any]]:
    """In meta-training `env` is the first of `algo.envs`, and either gives the other."""
    is_named, listed = chosen["env.name"][1] != _DEFAULTS.origin, chosen.get("algo.envs", [None])[0]
    trains = chosen.get("algo.objective", [None])[0] is None
    if listed is None:
        listed = [env] if is_named and trains else MetaGenRLConfig.model_fields["envs"].default
    if isinstance(listed, str):  # As in [Pendulum-v1,arm], which is no literal.
        listed = [each.strip(" '\"") for each in listed.strip("[]").split(",")]
    if not (isinstance(listed, list | tuple) and listed):
        raise InputError(
            "algo.envs must be a list of environments, such as [Pendulum-v1,point_mass]."
        )
    envs = list(map(catalogue.full_env_name, listed))
    for game in filter(games.is_game, envs if trains else ()):
        raise InputError(f"Meta-training cannot run on {game}, which is a two-player game.")
    if is_named and trains and env != envs[0]:
        raise InputError(
            f"Meta-training runs on algo.envs, so env={env} has no place. To train one agent "
            "there, set algo.objective."
        )
    return env if is_named else envs[0], {"algo.envs": envs}


def _kind(values: dict[str, Any], env: str) -> type[Config]:
    if is_population(values):
        return PopulationConfig
    return GameConfig if games.is_game(env) else Config


@functools.cache
def _schema(algo: type[BaseModel], base: type[Config]) -> type[Config]:
    return create_model("Config", __base__=base, algo=(algo, ...))


def fields_of(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """By dotted key."""
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from fields_of(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def _within(key: str, section: str) -> bool:
    return key == section or key.startswith(f"{section}.")


def _explained(error: ErrorDetails, schema: type[BaseModel], origins: dict[str, str]) -> str:
    section = ".".join(name for name in error["loc"] if isinstance(name, str))
    key = next((key for key in reversed(origins) if _within(key, section)), section)
    place = f" ({origins[key]})" if origins.get(key, "command line") != "command line" else ""
    keys = [key for key, _ in fields_of(schema)]
    if refusals.is_unknown_key(error):
        if key.startswith("play.policies."):
            keys = [f"{key.rpartition('.')[0]}.{name}" for name in PolicyConfig.model_fields]
        return refusals.worded(error, key, place) + _nearest(key, keys)
    names_its_keys = error["type"] == "value_error" and section not in keys
    return refusals.worded(error, "" if names_its_keys else section, place)


def _nearest(key: str, keys: list[str]) -> str:
    """Suggest a key that is spelled alike, or that has the same name in another section."""
    names = {each.rpartition(".")[2]: each for each in reversed(keys)}
    name = key.rpartition(".")[2].lower()
    name = {"learning_rate": "lr", "discount": "gamma", "total_timesteps": "steps"}.get(name, name)
    for word, choices, cutoff in (
        (key.lower(), dict(zip(keys, keys, strict=True)), 0.85),
        (name, names, 0.65),
    ):
        if near := difflib.get_close_matches(word, choices, n=1, cutoff=cutoff):
            return f" Did you mean {choices[near[0]]}?"
    return " `print_config` shows every key."
