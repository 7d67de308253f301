"""The state of seeds that advance together, whether it is one unbatched seed or many vectorised."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from experiment.run.checkpoints import Arrays
from experiment.run.programs import MAX_CHUNK, Form, Leaves, Programs, seed_sharding
from experiment.run.timetable import Stream, keys


class Lanes:
    """Results have a leading axis of seeds. Spare lanes repeat the last seed."""

    def __init__(
        self, programs: Programs, form: Form, seeds: Sequence[int], states: Sequence[Leaves]
    ) -> None:
        self._programs, self._form, self._seeds = programs, form, seeds
        self._state = [self._joined(leaves) for leaves in zip(*states, strict=True)]

    def advance(self, done: int, count: int, hyper: Arrays) -> NDArray[np.float32]:
        """Run `count` iterations, and return their metrics [seeds, count, M, 2]."""
        table = np.zeros((MAX_CHUNK, len(self._form.hyper)), np.float32)
        table[:count] = np.transpose([hyper[name] for name in self._form.hyper])
        drawn = self._joined([keys(seed, Stream.TRAIN, done, MAX_CHUNK) for seed in self._seeds])
        self._state, metrics = self._programs.advance(
            self._state, drawn, table, np.int32(done), np.int32(count)
        )
        return self._by_seed(metrics)[:, :count]

    def evaluate(self, done: int, *, at_random: bool = False) -> NDArray[np.float32]:
        """Metrics [seeds, M, 2]."""
        drawn = self._joined([keys(seed, Stream.EVALUATE, done, 1)[0] for seed in self._seeds])
        return self._by_seed(self._programs.evaluate(self._state, drawn, np.bool(at_random)))

    def exports(self) -> list[Arrays]:
        return self._split(list(self._programs.layout.exports), self._programs.export(self._state))

    def states(self) -> list[Arrays]:
        return self._split(list(self._programs.layout.state), self._state)

    def _split(self, paths: list[str], leaves: Leaves) -> list[Arrays]:
        arrays = dict(zip(paths, map(self._by_seed, leaves), strict=True))
        return [{path: x[lane] for path, x in arrays.items()} for lane in range(len(self._seeds))]

    def _joined(self, per_seed: Sequence[Any]) -> Any:
        if not self._form.lanes:
            return per_seed[0]
        spare = [per_seed[-1]] * (self._form.lanes - len(per_seed))
        return jax.device_put(np.stack([*per_seed, *spare]), seed_sharding())

    def _by_seed(self, array: jax.Array) -> NDArray[Any]:
        """A copy, because the next call of `advance` overwrites the state in place."""
        return np.array(array)[: len(self._seeds)] if self._form.lanes else np.array(array)[None]
