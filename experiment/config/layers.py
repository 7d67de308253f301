"""Layers of settings, each a flat map from dotted keys to values, and how they combine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiment.config import presets
from experiment.config.parsing import FILE_SUFFIXES, parse_value, read_file
from experiment.errors import InputError, suggestion

RECORD = "record"
"""The origin of a layer that is a run's whole stored config."""
MAX_DEPTH = 16
MAX_VALUES = 20_000
_SHORT_KEYS = {
    "algo": "algo.name",
    "env": "env.name",
    "net": "net.kind",
    "warm_start": "warm_start.run",
}
_TEXT_KEYS = ("group",)
_SECTIONS = {
    *_SHORT_KEYS,
    "env.kwargs",
    "net.kwargs",
    "eval",
    "checkpoint",
    "supervisor",
    "notify",
    "play",
}


class Layer(NamedTuple):
    origin: str
    values: dict[str, Any]


def layer(origin: str, *mappings: Mapping[str, Any]) -> Layer:
    """Flatten nested or dotted settings that have equal rank, so that none may contradict."""
    check_size(origin, mappings)
    values: dict[str, Any] = {}
    for mapping in mappings:
        for key, value in _flattened(mapping):
            key = _SHORT_KEYS.get(key, key)
            if key.count(".") >= MAX_DEPTH or "" in key.split("."):
                raise InputError(f"{key[:100]!r} is not a valid key ({origin}).")
            if key in values and values[key] != value:
                raise InputError(f"{key} is set twice, to {values[key]} and to {value} ({origin}).")
            values[key] = value
    for key in values:
        for parent in values.keys() & _parents(key):
            raise InputError(f"{parent} and {key} cannot both be set ({origin}).")
    return Layer(origin, values)


def user_layers(words: Sequence[str]) -> list[Layer]:
    """What follows `with`: presets and files in order, then every `key=value`."""
    layers, overrides = [], []
    for word in words:
        key, equals, text = word.partition("=")
        key, path = key.strip(), Path(word).expanduser() if word.startswith("~/") else Path(word)
        is_file = word.lower().endswith(FILE_SUFFIXES)
        if equals and not (is_file and path.is_file()):
            overrides.append({key: _text(text) if key in _TEXT_KEYS else parse_value(text)})
        elif is_file:
            layers.append(layer(word, read_file(path)))
        elif word.lower() in presets.NAMED:
            layers.append(layer(f"preset {word.lower()}", presets.NAMED[word.lower()].values))
        else:
            raise InputError(
                f"{word} is not key=value, a YAML or JSON file, or a preset "
                f"({', '.join(presets.NAMED)}).{suggestion(word, presets.NAMED)}"
            )
    return [*layers, layer("command line", *overrides)]


def merged(layers: Iterable[Layer]) -> dict[str, tuple[Any, str]]:
    """Each key's value and origin. A later layer replaces a key, its parts and its parents."""
    settings: dict[str, tuple[Any, str]] = {}
    for origin, values in layers:
        parents = {parent for key in values for parent in _parents(key)}
        # A new kind of schedule takes other arguments, so it keeps none of the old ones.
        replaced = {key.removesuffix(".schedule") for key in values}
        settings = {
            key: setting
            for key, setting in settings.items()
            if key not in parents and replaced.isdisjoint(_parents(key))
        }
        settings |= {key: (value, origin) for key, value in values.items()}
    return settings


def values_of(layers: Iterable[Layer]) -> dict[str, Any]:
    """The merged settings, without their origins."""
    return {key: value for key, (value, _) in merged(layers).items()}


def short_key(key: str) -> str:
    """The way that people type it."""
    return next((short for short, long in _SHORT_KEYS.items() if long == key), key)


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """The opposite of flattening."""
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return tree


def _text(text: str) -> str | None:
    """`1e-3` stays as it is typed. Quotes and `None` mean what they mean to Sacred."""
    if text[:1] in ("'", '"') or text.lower() in ("none", "null"):
        value = parse_value(text)
        return value if isinstance(value, str | None) else text
    return text


def _parents(key: str) -> list[str]:
    return [key[:at] for at, character in enumerate(key) if character == "."]


def _flattened(mapping: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in mapping.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{key}.")
        elif not (value in (None, {}) and key in _SECTIONS):
            yield key, value


def check_size(origin: str, mappings: Sequence[Any]) -> None:
    """Count values as they will be expanded: YAML's aliases can hold billions in a few lines."""
    level, count = list(mappings), 0
    for _ in range(MAX_DEPTH):
        holders = [value for value in level if isinstance(value, Mapping | list | tuple)]
        count += sum(map(len, holders))
        if count > MAX_VALUES:
            raise InputError(f"A config may hold {MAX_VALUES:,} values at most ({origin}).")
        level = [
            v for each in holders for v in (each.values() if isinstance(each, Mapping) else each)
        ]
    if level:
        raise InputError(f"A config may be nested {MAX_DEPTH} levels deep at most ({origin}).")
