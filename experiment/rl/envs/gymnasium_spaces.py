"""Gymnasium's observations and actions as flat arrays, and back. Needs no JAX."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

CHOICES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(space: spaces.Space) -> list[Any]:
    """The simple spaces in a space, in the order in which Gymnasium flattens them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [leaf for part in parts for leaf in leaves(part)]
    return [space]


def choice_sizes(leaf: Any) -> list[int]:
    if isinstance(leaf, spaces.MultiBinary):
        return [2] * math.prod(leaf.shape)
    return np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()


def features(space: spaces.Space, obs: Any) -> NDArray[Any]:
    """A Box keeps its shape, and 8-bit images lie in [0, 1]. The rest is flat, and one-hot."""
    if isinstance(space, spaces.Box):
        return np.asarray(obs) / 255 if is_image(space) else np.asarray(obs)
    return np.asarray(spaces.flatten(space, obs))


def is_image(space: Any) -> bool:
    return space.dtype == np.uint8 and len(space.shape) > 1 and space.high.max() == 255


def action(space: spaces.Space, numbers: NDArray[Any]) -> Any:
    """The action that a flat array of real numbers, or of choices counted from 0, stands for."""
    if isinstance(space, spaces.Box):
        return numbers.astype(space.dtype).reshape(space.shape)
    return _built(space, iter(numbers.tolist()))


def _built(space: Any, numbers: Iterator[float]) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(next(numbers)) + int(space.start)
    if isinstance(space, spaces.Dict):
        return {name: _built(part, numbers) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_built(part, numbers) for part in space)
    array = np.fromiter(numbers, float, math.prod(space.shape)).reshape(space.shape)
    return (array + getattr(space, "start", 0)).astype(space.dtype)
