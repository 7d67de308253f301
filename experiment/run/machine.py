"""The memory that a launch may use."""

import math
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np
import psutil

from experiment.errors import InputError
from experiment.run.programs import Layout, Programs

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_states_fit(layout: Layout, seeds: int, workers: int) -> None:
    """The quick check, before anything is compiled."""
    _check(_held_bytes(layout, seeds, workers))


def check_programs_fit(programs: Programs, seeds: int, workers: int) -> None:
    """Add the working memory of the programs, of which `workers` run at once."""
    _check(_held_bytes(programs.layout, seeds, workers) + workers * programs.working_bytes)


def _held_bytes(layout: Layout, seeds: int, workers: int) -> int:
    state, exports = (
        sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in arrays.values())
        for arrays in layout[:2]
    )
    # Every seed has its state and best policy, and each worker a copy that is being saved.
    return seeds * (state + exports) + workers * state


def _check(needed: int) -> None:
    if needed > (available := _available_bytes()):
        raise InputError(
            f"This run cannot fit in memory: it needs {needed / 2**30:,.1f} GiB, and "
            f"{available / 2**30:,.1f} GiB is free. Lower seeds, algo.num_envs, the steps in a "
            "rollout, net.hidden or eval.episodes."
        )


def _available_bytes() -> int:
    if jax.default_backend() != "cpu":
        limits = [(each.memory_stats() or {}).get("bytes_limit") for each in jax.local_devices()]
        return sum(limit or 2**62 for limit in limits)
    available = psutil.virtual_memory().available
    for limit in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            available = min(available, int(Path(limit).read_text()))
    return available
