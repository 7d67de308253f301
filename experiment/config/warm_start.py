"""Starting from another run's weights."""

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from experiment.config.sources import Source
from experiment.errors import InputError
from experiment.rl.settings import Settings, Whole

_NORMALISER = "obs_moments"


class WarmStartConfig(Settings):
    """Whose weights a run starts from. Its optimiser and its step count start fresh."""

    run: Whole | None = Field(None, ge=0)
    """The run whose weights this one starts from"""
    policy: str | Whole = "last"
    """last, best, or the step of a policy in that run's history"""
    parts: dict[str, str] | None = None
    """Which weights, as [actor], or as {ours: theirs}; by default all"""
    sources: tuple[Source, ...] = ()
    """For a population: runs to restore from, each with run, parts, start, count and stop"""

    @field_validator("parts", mode="before")
    @classmethod
    def _as_mapping(cls, parts: Any) -> Any:
        if isinstance(parts, str):
            parts = [part.strip(" '\"") for part in parts.strip("[]").split(",")]
        if isinstance(parts, list) and all(isinstance(part, str) for part in parts):
            parts = {part: part for part in parts}
        if parts is not None and not (parts and isinstance(parts, dict)):
            raise ValueError("must name one or more parts, as in [actor]")
        return parts

    @model_validator(mode="after")
    def _check_run(self) -> Self:
        if self.run is None and (self.parts or self.policy != "last"):
            raise ValueError("warm_start.parts and warm_start.policy need warm_start.run.")
        return self

    def chosen(
        self, theirs: Mapping[str, NDArray[Any]], ours: Mapping[str, tuple[int, ...]]
    ) -> dict[str, NDArray[Any]]:
        """The parent's arrays for our paths, given the shape at each of our paths."""
        parts = self.parts or {part: part for part in _parts(ours)}
        # Weights mean nothing on observations that are scaled in another way.
        if _under(theirs, _NORMALISER) and not _under(ours, _NORMALISER):
            raise InputError(
                f"Run {self.run} standardised its observations. "
                "Set algo.normalise_observations=true to start from its weights."
            )
        if _under(theirs, _NORMALISER):
            parts = {_NORMALISER: _NORMALISER} | parts
        shapes = {path: array.shape for path, array in theirs.items()}
        arrays: dict[str, NDArray[Any]] = {}
        for our_part, their_part in parts.items():
            wanted = _part(ours, our_part, "This run")
            offered = _part(shapes, their_part, f"Run {self.run}")
            if wanted != offered:
                raise InputError(
                    f"{their_part} of run {self.run} does not fit {our_part}. "
                    f"It has {_listed(their_part, offered)}. We need {_listed(our_part, wanted)}."
                )
            arrays |= {our_part + rest: theirs[their_part + rest] for rest in wanted}
        return arrays


def _parts(paths: Mapping[str, Any]) -> list[str]:
    return sorted({path.partition("/")[0] for path in paths})


def _under(items: Mapping[str, Any], part: str) -> dict[str, Any]:
    """The items in a part, by the rest of their paths."""
    return {
        path.removeprefix(part): x for path, x in items.items() if f"{path}/".startswith(f"{part}/")
    }


def _part(shapes: Mapping[str, tuple[int, ...]], part: str, whose: str) -> dict[str, Any]:
    if found := _under(shapes, part):
        return found
    layers = sorted({path.rpartition("/")[0] for path in shapes} | set(_parts(shapes)))
    raise InputError(
        f"{whose} has no part {part}. Its parts are: {', '.join(filter(None, layers))}."
    )


def _listed(part: str, shapes: Mapping[str, tuple[int, ...]]) -> str:
    return ", ".join(f"{part}{rest} {list(shape)}" for rest, shape in shapes.items())
