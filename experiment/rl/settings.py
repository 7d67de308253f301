"""The strict field types that every config class is built from."""

import math
import operator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from experiment.rl.parts.schedules import Schedule, looks_like_schedule, parse_schedule

FLOAT32_MAX = 3.4e38

type Hyper = float | Schedule
"""A hyperparameter that is an input of the compiled program, so it can follow a schedule."""


class Settings(BaseModel):
    """A frozen config class that refuses unknown keys. A field's docstring is its meaning."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_default=True, use_attribute_docstrings=True
    )

    def hyperparameters(self) -> dict[str, Hyper]:
        """The fields that the compiled program takes as inputs."""
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if any(isinstance(note, Range) for note in field.metadata)
        }

    def hyper_at(self, position: int) -> dict[str, float]:
        """Their values at the start (0) or the end (-1) of any schedules."""
        hyper = self.hyperparameters().items()
        return {name: x.values[position] if isinstance(x, Schedule) else x for name, x in hyper}


class Range:
    """Marks a `Hyper` field, and holds a number, or every value of a schedule, within bounds."""

    def __init__(self, at_least: float = 0.0, at_most: float = FLOAT32_MAX, *, zero: bool = True):
        self.limits = [(operator.ge, at_least, "at least"), (operator.le, at_most, "at most")]
        self.zero = zero

    def __get_pydantic_core_schema__(self, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        as_plain_value = core_schema.plain_serializer_function_ser_schema(
            lambda value: str(value) if isinstance(value, Schedule) else value
        )
        return core_schema.no_info_plain_validator_function(
            self._validate, serialization=as_plain_value
        )

    def _validate(self, value: object) -> Hyper:
        value = str(value) if isinstance(value, Schedule) else value
        hyper = parse_schedule(value) if looks_like_schedule(value) else _number(value)
        values = hyper.values if isinstance(hyper, Schedule) else (hyper,)
        for holds, limit, words in self.limits:
            if not all(holds(each, limit) for each in values):
                raise ValueError(f"must be {words} {limit:g}")
        if not self.zero and not any(values):
            raise ValueError("must be greater than 0")
        return hyper


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError("must be a number, or a schedule such as linear(1e-3, 0)")
    if not abs(value) < math.inf or abs(value) > FLOAT32_MAX:
        raise ValueError("must be a finite number that fits in 32 bits")
    return float(value)


def _whole(value: object) -> int:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if looks_like_schedule(value):
        raise ValueError("must be a whole number; a count cannot follow a schedule")
    raise ValueError("must be a whole number")


def _flag(value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("must be true or false")
    return word in ("true", "yes", "on", "1")


Whole = Annotated[int, BeforeValidator(_whole)]
Flag = Annotated[bool, BeforeValidator(_flag)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
