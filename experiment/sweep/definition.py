"""A sweep file: Weights & Biases' format, and a few keys of ours for outside programs."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from experiment.config import refusals
from experiment.config.layers import check_size
from experiment.config.parsing import read_file
from experiment.errors import InputError, suggestion
from experiment.sweep import space
from experiment.sweep.space import Parameter

MAX_TRIALS = 100_000
_OUTSIDE_KEYS = ("prepare", "flags", "metrics_prefix", "timeout_seconds")
_OUR_PROGRAMS = ("experiment", "rollbook")


def _word(value: Any) -> Any:
    return value.lower().replace("imise", "imize") if isinstance(value, str) else value


def _text(value: Any) -> Any:
    """YAML reads `- 100` in a command as a number."""
    return str(value) if isinstance(value, int | float) else value


def _not_a_string(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("it must be a list of arguments, since no shell is used")
    return value


Text = Annotated[str, BeforeValidator(_text), Field(pattern=r"^[^\x00]*$")]
Words = Annotated[list[Text], BeforeValidator(_not_a_string), Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Metric(_Section):
    name: str = Field(min_length=1)
    goal: Annotated[Literal["minimize", "maximize"], BeforeValidator(_word)] = "minimize"
    target: float | None = Field(None, allow_inf_nan=False)


class Hyperband(_Section):
    type: Annotated[Literal["hyperband"], BeforeValidator(_word)]
    min_iter: int | None = Field(None, ge=1)
    max_iter: int | None = Field(None, ge=1)
    s: int | None = Field(None, ge=1, le=100)
    eta: int = Field(3, ge=2)
    strict: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.min_iter) == bool(self.max_iter) or bool(self.max_iter) != bool(self.s):
            raise ValueError("it needs either min_iter, or max_iter and s")
        if self.max_iter and self.max_iter < self.eta:
            raise ValueError("max_iter must be at least eta")
        return self

    def brackets(self) -> Iterator[int]:
        """After how many values of the metric a trial is judged."""
        if self.max_iter and self.s:
            return filter(None, (self.max_iter // self.eta**n for n in range(self.s, 0, -1)))
        return ((self.min_iter or 1) * self.eta**n for n in itertools.count())


class Flag(_Section):
    """How a parameter is given to an outside program."""

    flag: Text | None = None
    boolean: Annotated[Literal["bare", "valued"], BeforeValidator(_word)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"flag": value} if isinstance(value, str) else value


class Definition(_Section):
    method: Annotated[Literal["grid", "random", "bayes"], BeforeValidator(_word)]
    parameters: dict[str, Parameter]
    metric: Metric | None = None
    early_terminate: Hyperband | None = None
    run_cap: int | None = Field(None, ge=1, le=MAX_TRIALS)
    program: Text | None = None
    command: Words | None = None
    name: Text | None = None
    description: Text | None = None
    project: Text | None = None
    entity: Text | None = None
    prepare: Words | None = None
    flags: dict[str, Flag] = Field(default_factory=dict)
    metrics_prefix: Text = Field("ROLLBOOK_METRICS:", min_length=1)
    timeout_seconds: float | None = Field(None, gt=0, le=10**9)
    max_failures: int = Field(5, ge=1)

    @field_validator("parameters", mode="before")
    @classmethod
    def _flatten(cls, parameters: Any) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, entry in space.flattened(parameters):
            if flat.setdefault(name, entry) is not entry:
                raise InputError(f"the parameter {name} is given twice")
        return flat

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in self.model_fields_set.intersection(() if self.is_outside else _OUTSIDE_KEYS):
            raise ValueError(f"{key} is for an outside program, so it needs program or command")
        if not self.objective and (self.method == "bayes" or self.early_terminate):
            raise ValueError(
                f"{'early_terminate' if self.early_terminate else 'bayes'} needs a metric"
            )
        seed = self.parameters.get("seed", Parameter(value=0))
        whole = all(type(each) is int and 0 <= each < 2**32 for each in seed.values)
        if not (seed.kind == "constant" or (seed.is_plain_choice and whole)):
            raise ValueError("seed is not searched. List whole numbers as its values, or use seeds")
        for name, parameter in self.parameters.items():
            if name.partition(".")[0] == "group":
                raise ValueError(
                    f"{name} cannot be a parameter: the sweep names each trial's group"
                )
            if parameter.probabilities and self.method != "random":
                raise ValueError(f"parameters.{name}.probabilities needs method: random")
        return self

    @property
    def is_outside(self) -> bool:
        return bool(self.command) or self.program not in (None, *_OUR_PROGRAMS)

    @property
    def objective(self) -> Metric | None:
        ours = None if self.is_outside else Metric(name="eval/return", goal="maximize")
        return self.metric or ours

    @property
    def searched(self) -> dict[str, Parameter]:
        return {name: x for name, x in self.of_trial.items() if x.kind != "constant"}

    @property
    def seeds(self) -> list[int]:
        """Several values of `seed` are every trial's seeds, since the luckiest is of no use."""
        seed = self.parameters.get("seed")
        return list(dict.fromkeys(cast(list[int], seed.values))) if seed else []

    @property
    def of_trial(self) -> dict[str, Parameter]:
        """The parameters of which a trial has one value."""
        return {name: x for name, x in self.parameters.items() if not (name == "seed" and x.values)}

    def essence(self) -> dict[str, Any]:
        """What must stay the same for earlier trials to count. A grid's values may change."""
        kept = {"method", "parameters", "early_terminate", "program", "command", "flags"}
        essence = self.model_dump(mode="json", include=kept, exclude_defaults=True)
        essence["parameters"] |= dict.fromkeys(self.searched if self.method == "grid" else ())
        return essence | {"metric": self.objective and [self.objective.name, self.objective.goal]}


def read(path: Path) -> Definition:
    content = read_file(path)
    check_size(str(path), [content])
    return parsed(content, str(path))


def parsed(content: dict[str, Any], origin: str) -> Definition:
    try:
        return Definition.model_validate(content)
    except ValidationError as failure:
        raise InputError(f"{origin}: {_explained(refusals.first_error(failure))}") from None


def _explained(error: ErrorDetails) -> str:
    place = [str(part) for part in error["loc"]]
    numeric = place[-1:] in (["int"], ["constrained-float"], ["float"])
    key = ".".join(place[:-1] if numeric else place)
    if refusals.is_unknown_key(error):
        sections = {"metric": Metric, "early_terminate": Hyperband, "flags": Flag}
        section: Any = sections.get(place[0], Parameter) if place[1:] else Definition
        return f"Rollbook cannot honour the key {key}.{suggestion(place[-1], section.model_fields)}"
    if numeric:  # Each type of the union has failed, in words of its own.
        error["msg"] = "must be a finite number"
    return refusals.worded(error, key)
