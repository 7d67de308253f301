"""Hyperparameters that change with the number of environment steps."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experiment.errors import suggestion

KINDS = ("linear", "exponential", "cosine", "piecewise")
_CALL = re.compile(r"\s*([A-Za-z]+)\s*\((.*)\)\s*", re.DOTALL)


@dataclass(frozen=True)
class Schedule:
    """A path through `values`, which stays at the last one once it is reached.

    `env_steps` says when each value is reached. If it is empty, the path spans the run.
    """

    kind: str
    values: tuple[float, ...]
    env_steps: tuple[int, ...] = ()

    def at(self, env_steps: NDArray[np.int64], run_env_steps: int) -> NDArray[np.float64]:
        """The value after each number of environment steps."""
        knots = self.env_steps or (0, run_env_steps)
        if self.kind in ("linear", "piecewise"):
            return np.interp(env_steps, knots, self.values)
        start, end = self.values
        progress = np.minimum(env_steps / knots[-1], 1.0)
        if self.kind == "exponential":
            return start * (end / start) ** progress
        return end + (start - end) * (1 + np.cos(np.pi * progress)) / 2

    def __str__(self) -> str:
        if self.kind == "piecewise":
            arguments = [list(point) for point in zip(self.env_steps, self.values, strict=True)]
            return f"piecewise({', '.join(map(str, arguments))})"
        return f"{self.kind}({', '.join(map(str, self.values + self.env_steps[1:]))})"


def looks_like_schedule(value: object) -> bool:
    """Whether `value` is meant as a schedule, valid or not."""
    return isinstance(value, Mapping) or (isinstance(value, str) and bool(_CALL.fullmatch(value)))


def parse_schedule(value: Any) -> Schedule:
    """Read `linear(1e-3, 0)` or `{schedule: linear, start: 1e-3, end: 0}`."""
    kind, arguments = _from_mapping(value) if isinstance(value, Mapping) else _from_text(value)
    if kind == "piecewise":
        return _piecewise(arguments)
    if len(arguments) not in (2, 3):
        raise ValueError(f"must be {kind}(start, end) or {kind}(start, end, steps)")
    values = tuple(map(_value, arguments[:2]))
    if kind == "exponential" and min(values) <= 0:
        raise ValueError("must start and end above 0 to be exponential")
    return Schedule(kind, values, _rising([0, arguments[2]]) if arguments[2:] else ())


def _kind(name: object) -> str:
    if str(name).lower() not in KINDS:
        near = suggestion(str(name), KINDS)
        raise ValueError(f"must name a schedule: {', '.join(KINDS)}.{near}")
    return str(name).lower()


def _from_text(text: str) -> tuple[str, list[Any]]:
    name, _, arguments = text.strip().removesuffix(")").partition("(")
    kind = _kind(name.strip())
    try:
        return kind, ast.literal_eval(f"[{arguments}]")
    except SyntaxError, ValueError, TypeError, MemoryError, RecursionError:
        raise ValueError("must have plain numbers between its brackets") from None


def _from_mapping(fields: Mapping[str, Any]) -> tuple[str, list[Any]]:
    kind = _kind(fields.get("schedule", ""))
    names = ("points",) if kind == "piecewise" else ("start", "end", "steps")
    for name in fields.keys() - {"schedule", *names}:
        raise ValueError(f"must not have the key {name} in a schedule.{suggestion(name, names)}")
    for name in set(names[:2]) - fields.keys():
        raise ValueError(f"must give the {kind} schedule's {name}")
    arguments = [fields[name] for name in names if name in fields]
    return kind, arguments[0] if kind == "piecewise" else arguments


def _piecewise(points: Any) -> Schedule:
    if not isinstance(points, list) or len(points) < 2 or not all(map(_is_pair, points)):
        raise ValueError("must have two or more [step, value] points")
    env_steps, values = zip(*points, strict=True)
    return Schedule("piecewise", tuple(map(_value, values)), _rising(list(env_steps)))


def _is_pair(point: object) -> bool:
    return isinstance(point, list | tuple) and len(point) == 2


def _value(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise ValueError("must have only finite numbers in its schedule")
    return float(value)


def _rising(env_steps: list[Any]) -> tuple[int, ...]:
    steps = [_value(step) for step in env_steps]
    whole = all(step.is_integer() and 0 <= step < 2**63 for step in steps)
    if not whole or any(earlier >= later for earlier, later in pairwise(steps)):
        raise ValueError("must have whole, rising numbers of steps in its schedule")
    return tuple(map(int, steps))
