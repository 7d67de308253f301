"""Whose turn it is to learn. It depends on the iteration alone, so a resume needs no state."""

import itertools

import jax.numpy as jnp
from jax import Array

from experiment.rl.learner import Tick
from experiment.rl.learners.play_config import PlayConfig

_LAST_ITERATION = 2**31 - 1


def is_first_burst(iteration: Array, burst: int, factor: float) -> Array:
    """Round k is two bursts of round(burst × factor^k) iterations each."""
    if factor == 1:
        return iteration // burst % 2 == 0
    lengths = (round(burst * factor**k) for k in itertools.count() for _ in range(2))
    ends = itertools.takewhile(lambda end: end <= _LAST_ITERATION, itertools.accumulate(lengths))
    return jnp.searchsorted(jnp.array(list(ends)), iteration, side="right") % 2 == 0


def turns(config: PlayConfig, tick: Tick) -> dict[str, Array]:
    """For each value of a policy's `learns`, whether it learns in this iteration."""
    attack = first = second = jnp.array(False)
    if "progress" in tick.hyper:
        attack = tick.hyper["progress"] >= 1 - tick.hyper["attack_share"] - 1e-7
    if config.burst:
        first = is_first_burst(tick.iteration, config.burst, config.burst_factor)
        second = ~first
    return {
        "always": ~attack,
        "first": ~attack & ~second,
        "second": ~attack & ~first,
        "attack": attack,
    }
