"""The parameters of a sweep, with the distributions of Weights & Biases' reference."""

import bisect
import itertools
import math
from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StrictInt, model_validator

from experiment.errors import InputError, suggestion

MAX_CELLS = 100_000
Number = StrictInt | Annotated[float, Field(strict=True, allow_inf_nan=False)]
_RANGE, _NORMAL, _BETA = {"min", "max"}, {"mu", "sigma"}, {"a", "b"}
_CONTINUOUS = {
    "uniform": _RANGE,
    "log_uniform": _RANGE,
    "log_uniform_values": _RANGE,
    "normal": _NORMAL,
    "log_normal": _NORMAL,
    "beta": _BETA,
}
_KEYS = {
    "constant": {"value"},
    "categorical": {"values", "probabilities"},
    "categorical_w_probabilities": {"values", "probabilities"},
    "int_uniform": _RANGE,
    "inv_log_uniform": _RANGE,
    "inv_log_uniform_values": _RANGE,
    **_CONTINUOUS,
    **{f"q_{name}": keys | {"q"} for name, keys in _CONTINUOUS.items()},
}
_REQUIRED = {"value", "values", "min", "max"}
_MAX_EXPONENT = 100
_EDGE = 1e-9


class Parameter(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    distribution: str | None = None
    value: JsonValue = None
    values: list[JsonValue] = Field(default_factory=list, min_length=1)
    probabilities: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    min: Number = 0
    max: Number = 0
    mu: Number = 0
    sigma: Number = 1
    q: Number = 1
    a: Number = 1
    b: Number = 1

    @property
    def kind(self) -> str:
        given = self.model_fields_set
        if self.distribution:
            return self.distribution.lower()
        if given & {"value", "values"}:
            return "categorical" if "values" in given else "constant"
        whole = isinstance(self.min, int) and isinstance(self.max, int)
        return "int_uniform" if whole else "uniform"

    @model_validator(mode="after")
    def _check(self) -> Self:
        kind, given = self.kind, self.model_fields_set - {"distribution"}
        if kind not in _KEYS:
            raise ValueError(f"there is no distribution {kind}.{suggestion(kind, _KEYS)}")
        if not self.model_fields_set:
            raise ValueError("it needs a value, values, or min and max")
        for key in sorted(given - _KEYS[kind]):
            raise ValueError(f"{key} has no meaning for a {kind} distribution")
        for key in sorted(_KEYS[kind] & _REQUIRED - given):
            raise ValueError(f"a {kind} distribution needs {key}")
        for key in ("sigma", "q", "a", "b"):
            if getattr(self, key) <= 0:
                raise ValueError(f"{key} must be above 0")
        self._check_range()
        chances = self.probabilities
        if chances and (len(chances) != len(self.values) or abs(sum(chances) - 1) > 1e-6):
            raise ValueError("probabilities must have one entry for each value, and sum to 1")
        return self

    def _check_range(self) -> None:
        kind = self.kind
        if self.min > self.max:
            raise ValueError("min is above max")
        if kind == "int_uniform" and (self.min % 1 or self.max % 1):
            raise ValueError("int_uniform needs whole numbers as min and max")
        if kind.endswith("_values") and self.min <= 0:
            raise ValueError(f"{kind} needs a min above 0")
        exponent = max(-self.min, self.max, abs(self.mu) + 6 * self.sigma * ("normal" in kind))
        if "log_" in kind and not kind.endswith("_values") and exponent > _MAX_EXPONENT:
            advice = "" if "normal" in kind else f" Did you mean {kind}_values?"
            raise ValueError(f"{kind} takes logarithms, and these are too large.{advice}")

    @property
    def choices(self) -> list[Any] | None:
        """Every value, if a grid can list them."""
        if self.kind == "constant":
            return [self.value]
        if self.values:
            return self.values
        if self.kind not in ("int_uniform", "q_uniform"):
            return None
        first, last = round(self.min / self.q), round(self.max / self.q)
        if last - first >= MAX_CELLS:
            return None
        return [self._multiple(n) for n in range(first, last + 1)]

    @property
    def is_plain_choice(self) -> bool:
        """Whether a draw is the index of a value. Otherwise it is a quantile."""
        return bool(self.values) and not self.probabilities

    def at(self, quantile: float) -> Any:
        """The inverse of the distribution function. Real numbers keep six digits."""
        u = min(max(quantile, _EDGE), 1 - _EDGE)
        if self.kind == "constant":
            return self.value
        if self.values:
            bounds = list(itertools.accumulate(self.probabilities or [1] * len(self.values)))
            return self.values[bisect.bisect(bounds, u * bounds[-1])]
        if self.kind == "int_uniform":
            return int(self.min + math.floor(u * (self.max - self.min + 1)))
        x = self._continuous(u)
        if self.kind.startswith("q_"):
            return self._multiple(round(x / self.q))
        short, span = float(f"{x:.6g}"), abs(self._continuous(0.75) - self._continuous(0.25))
        inside = self._continuous(0) <= short <= self._continuous(1) if self.max else True
        return short if inside and abs(short - x) <= span * 1e-4 else x

    def _multiple(self, n: int) -> float:
        return n * self.q if isinstance(self.q, int) else float(f"{n * self.q:.12g}")

    def _continuous(self, u: float) -> float:
        low, high = self.min, self.max
        match self.kind.removeprefix("q_"):
            case "uniform":
                return low + u * (high - low)
            case "log_uniform":
                return math.exp(low + u * (high - low))
            case "inv_log_uniform":
                return math.exp(-high + u * (high - low))
            case "log_uniform_values" | "inv_log_uniform_values":
                return low * (high / low) ** u
            case "normal":
                return NormalDist(self.mu, self.sigma).inv_cdf(u)
            case "log_normal":
                return math.exp(NormalDist(self.mu, self.sigma).inv_cdf(u))
        from scipy import special

        return float(special.betaincinv(self.a, self.b, u))


def flattened(parameters: Any, prefix: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each parameter under its dotted name."""
    place = f"parameters.{prefix}".removesuffix(".")
    if not isinstance(parameters, Mapping) or not parameters:
        raise InputError(f"{place} must name at least one parameter.")
    for name, entry in parameters.items():
        if not isinstance(entry, Mapping):
            form = "values" if isinstance(entry, list) else "value"
            raise InputError(f"{place}.{name} must be a section, as in {{{form}: {entry!s:.80}}}.")
        if "parameters" not in entry:
            yield f"{prefix}{name}", entry
            continue
        for key in entry.keys() - {"parameters"}:
            raise InputError(f"{place}.{name} nests parameters, so it cannot have {key} as well.")
        yield from flattened(entry["parameters"], f"{prefix}{name}.")


def cells(parameters: Mapping[str, Parameter]) -> list[dict[str, Any]]:
    """The grid, in the file's order with the last parameter changing fastest."""
    axes = []
    for name, parameter in parameters.items():
        if (choices := parameter.choices) is None:
            raise InputError(
                f"A grid cannot list the values of {name}, which is {parameter.kind}. "
                "Give it values, or use method: random."
            )
        axes.append(list({repr(each): each for each in choices}.values()))
    if (count := math.prod(map(len, axes))) > MAX_CELLS:
        raise InputError(f"The grid has {count:,} cells, and may have {MAX_CELLS:,} at most.")
    return [dict(zip(parameters, cell, strict=True)) for cell in itertools.product(*axes)]
