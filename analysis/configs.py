"""Configs as flat maps from dotted keys to values, and how they differ."""

import json
import zlib
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from experiment.errors import InputError, suggestion
from experiment.terminal import shown

type Flat = dict[str, Any]
_SHORT_KEYS = {"algo": "algo.name", "env": "env.name"}
_LONG_KEYS = {long: short for short, long in _SHORT_KEYS.items()}
_NO_NEW_DRAW = ("steps", "eval", "parallel")
_BOOKKEEPING = ("seed", "group", "checkpoint", "supervisor", "notify")
_KWARGS = "env.kwargs."


def flattened(config: Mapping[str, Any], prefix: str = "", into: Flat | None = None) -> Flat:
    flat = {} if into is None else into
    for key, value in config.items():
        if type(value) is not dict:
            flat[prefix + key] = value
        elif "py/tuple" in value:  # How Sacred stores a tuple.
            flat[prefix + key] = value["py/tuple"]
        else:
            flattened(value, f"{prefix}{key}.", flat)
    return flat


def varying_in_substance(flats: Sequence[Flat]) -> list[str]:
    """The differing settings, other than the seed, that can change what a run computes."""
    return [key for key in varying(flats) if key.partition(".")[0] not in _BOOKKEEPING]


def each_trial_once(flats: Mapping[int, Flat], preferred: Container[int] = ()) -> list[int]:
    """Of runs that repeat a seed: a preferred one, then the longest, then the last.

    A longer or differently evaluated run is no new draw.
    """
    differing = varying_in_substance(list(flats.values()))
    decisive = [key for key in differing if key.partition(".")[0] not in _NO_NEW_DRAW]

    def trial(run_id: int) -> Hashable:
        flat = flats[run_id]
        seed = flat.get("seed", ["run", run_id])
        return tuple(map(identity, (seed, *map(flat.get, decisive))))

    def rank(run_id: int) -> tuple[bool, float]:
        steps = flats[run_id].get("steps")
        return run_id in preferred, steps if isinstance(steps, int | float) else 0

    chosen = set({trial(run_id): run_id for run_id in sorted(flats, key=rank)}.values())
    return [run_id for run_id in flats if run_id in chosen]


def environment(flat: Flat) -> str:
    """The environment's name, with any arguments. Empty if the config has no `env`."""
    name = flat.get("env.name", flat.get("env", ""))
    kwargs = {k.removeprefix(_KWARGS): flat[k] for k in flat if k.startswith(_KWARGS)}
    if str(name).startswith("showdown/"):
        kwargs.pop("shaping", None)  # No evaluation is shaped.
    arguments = [f"{key}={_short(shown(value))}" for key, value in sorted(kwargs.items())]
    return shown(name) + (f"({', '.join(arguments)})" if arguments else "")


def _short(text: str) -> str:
    """A long value, such as a list of teams, is named by its hash."""
    return text if len(text) <= 80 else f"#{zlib.crc32(text.encode(errors='replace')):08x}"


def identity(value: Any) -> Any:
    """A hashable stand-in, under which NaN equals itself and 1 equals 1.0, but not True."""
    if (
        isinstance(value, str | int | float | None)
        and not isinstance(value, bool)
        and value == value
    ):
        return value
    return (json.dumps(value, sort_keys=True, default=str),)


def varying(flats: Sequence[Flat]) -> list[str]:
    """The keys that do not have one value in all configs. A missing key counts as None."""
    keys = dict.fromkeys(chain.from_iterable(flats))
    return [key for key in keys if _varies([flat.get(key) for flat in flats])]


def _varies(values: list[Any]) -> bool:
    if values.count(values[0]) == len(values) and len(set(map(type, values))) == 1:
        return False  # As most settings, which this finds many times sooner.
    first = identity(values[0])
    return any(identity(each) != first for each in values)


def distinct(flats: Iterable[Flat], key: str) -> list[Any]:
    return list({identity(flat.get(key)): flat.get(key) for flat in flats}.values())


def full_key(key: str, known: Iterable[str]) -> str:
    """`key`, or what it is short for, if some config has it."""
    known = list(known)
    for spelling in (key, _SHORT_KEYS.get(key), key.removeprefix("config.")):
        if spelling in known:
            return spelling
    raise InputError(f"These runs have no setting {key}.{suggestion(key, known)}")


def grouped(
    flats: Mapping[int, Flat], by: str | Sequence[str] | None = None
) -> dict[str, list[int]]:
    """Run ids under labels such as `algo.lr=0.001`: by these keys, or else by all but the seed."""
    configs = list(flats.values())
    if by is None:
        keys = [key for key in varying(configs) if key != "seed"]
    else:
        known = dict.fromkeys(key for flat in configs for key in flat)
        keys = [full_key(key, known) for key in ([by] if isinstance(by, str) else by)]
    members: dict[tuple[Any, ...], list[int]] = {}
    for run_id, flat in flats.items():
        members.setdefault(tuple(identity(flat.get(key)) for key in keys), []).append(run_id)
    named = keys if by is not None else _telling([flats[ids[0]] for ids in members.values()], keys)
    groups = sorted(members.values(), key=lambda ids: [order(flats[ids[0]].get(k)) for k in named])
    return dict(zip(_labels([flats[ids[0]] for ids in groups], named), groups, strict=True))


def order(value: Any) -> tuple[int, Any]:
    """A sort key for values of any types: numbers, then the rest as text, then missing ones."""
    if value is None or value != value:
        return 2, 0
    return (0, value) if isinstance(value, int | float) else (1, str(value))


def _telling(flats: list[Flat], keys: list[str]) -> list[str]:
    """Few keys that tell the groups apart: a tuned preset changes many along with `env`."""
    chosen: list[str] = []
    kinds = 1
    for key in sorted(keys, key=lambda key: (key != "group", key not in _LONG_KEYS)):
        with_key = len({tuple(identity(flat.get(k)) for k in (*chosen, key)) for flat in flats})
        if with_key > kinds:
            chosen, kinds = [*chosen, key], with_key
    return chosen


def _labels(flats: list[Flat], keys: list[str]) -> list[str]:
    if not keys:
        return [str(flat.get("group") or "all") for flat in flats]
    labels = [
        ", ".join(f"{_LONG_KEYS.get(k, k)}={shown(flat.get(k))}" for k in keys) for flat in flats
    ]
    if len(set(labels)) == len(labels):
        return labels
    return [", ".join(f"{key}={flat.get(key)!r}" for key in keys) for flat in flats]
