"""Names that both training and the readers of its records use. Needs no JAX."""

from collections.abc import Mapping
from typing import Any

MAIN_EXPORT = "policy"


def copies_of(entry: str, copies: int) -> list[str]:
    """The policies that one entry of `play.policies` stands for."""
    return [f"{entry}{n + 1}" for n in range(copies)] if copies > 1 else [entry]


def under(arrays: Mapping[str, Any], folder: str) -> dict[str, Any]:
    """The arrays whose paths begin with `folder`, by the rest of their paths."""
    prefix = f"{folder}/"
    return {path.removeprefix(prefix): x for path, x in arrays.items() if path.startswith(prefix)}
