"""Calling Python from compiled code."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.experimental.buffer_callback import buffer_callback

from experiment.rl.envs.workers import Floats


def call_host(function: Callable[..., Floats], shape: tuple[int, ...], *arguments: Array) -> Array:
    """`function` gets buffers, which `np.asarray` reads, and which last only during the call."""
    result = ShapeDtypeStruct(shape, np.float32)
    if jax.default_backend() != "cpu":
        return jax.pure_callback(function, result, *arguments)

    def in_place(_: Any, out: Any, *buffers: Any) -> None:
        np.asarray(out)[...] = function(*buffers)

    # It costs a tenth of what the other callbacks do, and copies no argument.
    return buffer_callback(in_place, result)(*arguments)
