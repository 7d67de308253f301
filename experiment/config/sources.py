"""A run whose history a population is restored from. Needs no JAX."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from experiment.errors import InputError

PARTS = {
    "policies": ("population", "actor"),
    "critics": ("population", "critic"),
    "objective": ("policy", "objective"),
    "replay": ("replay", ""),
}
"""For each part, the export that holds it, and where."""
_OTHER_NAMES = {"actor": "policies", "critic": "critics"}


class Source(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    run: int | str
    parts: tuple[str, ...] = Field(("policies", "critics", "objective"), min_length=1)
    start: int = -1
    """An index into the run's history; -1 is its newest entry."""
    count: int = Field(1, ge=1, le=10_000)
    stop: float = Field(0, ge=0, le=1)
    """0 takes consecutive entries; else they are evenly spaced, below this share of the history."""

    @field_validator("parts", mode="before")
    @classmethod
    def _known(cls, parts: Any) -> Any:
        names = [
            _OTHER_NAMES.get(str(x), str(x))
            for x in (parts if isinstance(parts, list | tuple) else [parts])
        ]
        for name in set(names) - PARTS.keys():
            raise ValueError(f"there is no part {name}, only {', '.join(PARTS)}")
        return names

    def chosen(self, history: Sequence[str]) -> list[str]:
        first = self.start + len(history) if self.start < 0 else self.start
        end = int(self.stop * len(history)) if self.stop else first + self.count
        if not 0 <= first < end <= len(history):
            raise InputError(
                f"Run {self.run} has a history of {len(history)}, and entries {first} to {end - 1} "
                "are not a range in it. checkpoint.policy_every keeps more."
            )
        return [history[first + n * (end - first) // self.count] for n in range(self.count)]
