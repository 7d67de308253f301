"""Checking `env.kwargs` and `net.kwargs` against the signature that they are meant for."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from experiment.config.refusals import explained
from experiment.errors import InputError, suggestion

_BY_ANNOTATION = {"int": 0, "float": 0.0, "bool": False, "str": ""}


def split(
    maker: Callable[..., Any], given: Mapping[str, Any], section: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that `maker` takes, each of its parameter's type, and the rest."""
    known = inspect.signature(maker).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
    typed = {
        key: _typed(f"{section}.{key}", given[key], known[key]) for key in given if key in known
    }
    rest = {key: value for key, value in given.items() if key not in known}
    return (typed | rest, {}) if takes_any else (typed, rest)


def checked(maker: Callable[..., Any], given: Mapping[str, Any], section: str) -> dict[str, Any]:
    """The arguments, all of which `maker` must take."""
    typed, rest = split(maker, given, section)
    refuse_unknown(rest, inspect.signature(maker).parameters, section)
    require_all(maker, typed, section)
    return typed


def require_all(maker: Callable[..., Any], typed: Mapping[str, Any], section: str) -> None:
    try:
        inspect.signature(maker).bind(**typed)
        if isinstance(maker, type) and issubclass(maker, BaseModel):
            maker(**typed)
    except TypeError as error:
        raise InputError(f"{section}: {error}.") from None
    except ValidationError as failure:
        raise InputError(explained(failure, section)) from None


def refuse_unknown(given: Iterable[str], known: Iterable[str], section: str) -> None:
    known = list(known)
    for key in sorted(set(given) - set(known)):
        near = suggestion(key, known) or f" There are: {', '.join(known) or 'none'}."
        raise InputError(f"There is no setting {section}.{key}.{near}")


def _typed(key: str, value: Any, parameter: inspect.Parameter) -> Any:
    annotation = getattr(parameter.annotation, "__name__", parameter.annotation)
    if not (isinstance(annotation, str) and annotation in _BY_ANNOTATION):
        return like(key, value, parameter.default)
    if value is None and parameter.default is None:
        return None
    value = like(key, value, _BY_ANNOTATION[annotation])
    if annotation == "int" and not isinstance(value, int):
        raise InputError(f"{key} must be a whole number, not {value!r}.")
    return value


def like(key: str, value: Any, default: Any) -> Any:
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
        kind, fits = "text", isinstance(value, str | None)
    elif isinstance(default, tuple):
        kind, fits = "a list", isinstance(value, list)
        value = tuple(value) if fits else value
    elif hasattr(default, "shape"):
        kind = f"numbers of shape {list(default.shape)}"
        array = np.asarray(value, object)
        fits = array.shape == default.shape and all(isinstance(x, int | float) for x in array.flat)
        value = default.__array_namespace__().asarray(value, dtype=default.dtype) if fits else value
    else:
        return value
    if not fits:
        raise InputError(f"{key} must be {kind}, not {value!r}.")
    return value


def names(maker: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(maker).parameters)
