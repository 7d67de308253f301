"""A learner, compiled into programs on flat lists of arrays.

Flat lists need no class of the learner's, so a stored program runs without tracing anything.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Compiled

from experiment.rl.learner import Learner, Mean, Metrics, PyTree, Tick

MAX_CHUNK = 256
"""The most iterations in one call of `advance`."""
type Leaves = list[Any]
_KEY_WORDS = {"threefry2x32": 2, "philox2x32": 1}
_KEY = ShapeDtypeStruct((2,), np.uint32)
# XLA leaves AVX-512 unused unless asked.
_HOT = {"xla_cpu_prefer_vector_width": 512}
# For programs that seldom run: they compile 30% sooner and run 13% slower.
_COLD = {"xla_backend_optimization_level": 1}
_FLAG = ShapeDtypeStruct((), bool)
_COUNT = ShapeDtypeStruct((), np.int32)


class Form(NamedTuple):
    """How a learner is compiled."""

    hyper: tuple[str, ...]
    prng: str
    lanes: int
    """Seeds in one vectorised program, or 0 for one seed, unbatched."""
    warm_start: bool


class Layout(NamedTuple):
    """Names for one seed's flat lists. Arrays are given as shape and type, by tree path."""

    state: dict[str, tuple[tuple[int, ...], str]]
    exports: dict[str, tuple[tuple[int, ...], str]]
    train_metrics: list[str]
    eval_metrics: list[str]


class Programs(NamedTuple):
    """With lanes, all but `init` have a leading axis of seeds on states, keys and results."""

    layout: Layout
    working_bytes: int
    """The most memory that one call needs besides its arguments and results."""
    init: Compiled
    """(key, exports or none, which of them to take) → state"""
    advance: Compiled
    """(state, keys, hyper, first iteration, count) → state, metrics [MAX_CHUNK, M, 2]"""
    evaluate: Compiled
    """(state, key, at random) → metrics [M, 2]: each value, and whether there is one"""
    export: Compiled
    """(state) → exports"""


def seed_sharding() -> NamedSharding:
    """Spreads the leading axis over every device."""
    return NamedSharding(Mesh(jax.local_devices(), ("seeds",)), PartitionSpec("seeds"))


class Compiler:
    """Traces a learner. Its `layout` has the arrays at once, and the metrics after `compile`."""

    def __init__(self, learner: Learner[Any], form: Form) -> None:
        self._learner, self._form = learner, form
        # Under jit, a function is traced once however often it is used.
        self._init, self._step = jax.jit(learner.init), jax.jit(learner.step)
        self._typed = jax.eval_shape(lambda key: self._init(self._key(key)), _KEY)
        self._exports = jax.eval_shape(learner.export, self._typed)
        plain_state = jax.eval_shape(lambda state: jax.tree.map(_plain, state), self._typed)
        self.layout = Layout(_described(plain_state), _described(self._exports), [], [])
        placed = getattr(learner, "placement", lambda _: None)(self._typed)
        self._placed = jax.tree.leaves(placed) or [None] * len(self.layout.state)

    def metric_names(self) -> list[str]:
        """Traces, without compiling."""
        state, _, keys, hyper = self._shapes()
        jax.eval_shape(self._advance, state, keys, hyper, _COUNT, _COUNT)
        jax.eval_shape(self._evaluate, state, _KEY, _FLAG)
        return self.layout.train_metrics + self.layout.eval_metrics

    def _shapes(self) -> tuple[Leaves, Leaves, ShapeDtypeStruct, ShapeDtypeStruct]:
        """Of the state, the exports, and a chunk's keys and hyperparameters."""
        state, exports = (
            [ShapeDtypeStruct(*each) for each in arrays.values()] for arrays in self.layout[:2]
        )
        state = [x.update(sharding=place) for x, place in zip(state, self._placed, strict=True)]
        hyper = ShapeDtypeStruct((MAX_CHUNK, len(self._form.hyper)), np.float32)
        return state, exports, ShapeDtypeStruct((MAX_CHUNK, 2), np.uint32), hyper

    def compile(self) -> Programs:
        state, exports, keys, hyper = self._shapes()
        given = exports if self._form.warm_start else []
        taken = ShapeDtypeStruct((len(given),), bool)
        # XLA compiles on other threads while Python traces the next program.
        with ThreadPoolExecutor(3) as pool:
            lowered = self._lower(
                self._advance, (state, keys), (hyper, _COUNT, _COUNT), donate=(0,)
            )
            advance = pool.submit(lowered.compile, _on_cpu(_HOT))
            init = pool.submit(_compile_quickly, jax.jit(self._start).lower(_KEY, given, taken))
            evaluate = pool.submit(
                _compile_quickly, self._lower(self._evaluate, (state, _KEY), (_FLAG,))
            )
            export = _compile_quickly(self._lower(self._export, (state,)))
        compiled = (init.result(), advance.result(), evaluate.result(), export)
        analyses = filter(None, (each.memory_analysis() for each in compiled))
        working_bytes = max((each.temp_size_in_bytes for each in analyses), default=0)
        return Programs(self.layout, working_bytes, *compiled)

    def _lower(
        self,
        function: Callable[..., Any],
        per_seed: tuple[Any, ...],
        shared: tuple[Any, ...] = (),
        donate: tuple[int, ...] = (),
    ) -> jax.stages.Lowered:
        if lanes := self._form.lanes:
            sharding = seed_sharding()
            axes = (0,) * len(per_seed) + (None,) * len(shared)
            specs = tuple(PartitionSpec() if axis is None else sharding.spec for axis in axes)
            function = jax.shard_map(
                jax.vmap(function, axes),
                mesh=sharding.mesh,
                in_specs=specs,
                out_specs=sharding.spec,
                check_vma=False,
            )
            per_seed = jax.tree.map(
                lambda x: ShapeDtypeStruct((lanes, *x.shape), x.dtype, sharding=sharding), per_seed
            )
        return jax.jit(function, donate_argnums=donate, keep_unused=True).lower(*per_seed, *shared)

    def _start(self, key: Array, given: Leaves, taken: Array) -> Leaves:
        state = self._init(self._key(key))
        if given:
            own, structure = jax.tree.flatten(self._learner.export(state))
            chosen = map(jnp.where, taken, given, own, strict=True)
            state = self._learner.adopt(state, jax.tree.unflatten(structure, chosen))
        return self._in_place(_flat(state))

    def _in_place(self, leaves: Leaves) -> Leaves:
        """On the devices where a learner that is sharded wants them."""
        pairs = zip(leaves, self._placed, strict=True)
        return [jax.lax.with_sharding_constraint(x, place) if place else x for x, place in pairs]

    def _advance(
        self, leaves: Leaves, keys: Array, hyper: Array, first: Array, count: Array
    ) -> tuple[Leaves, Array]:
        def step(i: Array, leaves: Leaves) -> tuple[Leaves, Array]:
            values = dict(zip(self._form.hyper, hyper[i], strict=True))
            state, metrics = self._step(
                self._state(leaves), Tick(first + i, self._key(keys[i]), values)
            )
            return _flat(state), _packed(metrics, self.layout.train_metrics)

        def body(i: Array, carry: tuple[Leaves, Array]) -> tuple[Leaves, Array]:
            leaves, row = step(i, carry[0])
            return leaves, carry[1].at[i].set(row)

        row = jax.eval_shape(step, count, leaves)[1]
        rows = jnp.zeros((MAX_CHUNK, *row.shape), row.dtype)
        leaves, rows = jax.lax.fori_loop(jnp.zeros_like(count), count, body, (leaves, rows))
        return self._in_place(leaves), rows

    def _evaluate(self, leaves: Leaves, key: Array, at_random: Array) -> Array:
        metrics = self._learner.evaluate(self._state(leaves), self._key(key), at_random)
        return _packed(metrics, self.layout.eval_metrics)

    def _export(self, leaves: Leaves) -> Leaves:
        return jax.tree.leaves(self._learner.export(self._state(leaves)))

    def _key(self, words: Array) -> Array:
        return jax.random.wrap_key_data(words[: _KEY_WORDS[self._form.prng]], impl=self._form.prng)

    def _state(self, leaves: Leaves) -> PyTree:
        examples, structure = jax.tree.flatten(self._typed)
        typed = (
            jax.random.wrap_key_data(leaf, dtype=like.dtype) if _is_key(like) else leaf
            for leaf, like in zip(leaves, examples, strict=True)
        )
        return jax.tree.unflatten(structure, typed)


def _compile_quickly(lowered: jax.stages.Lowered) -> Compiled:
    return lowered.compile(_on_cpu(_COLD))


def _on_cpu(options: dict[str, Any]) -> dict[str, Any] | None:
    return options if jax.default_backend() == "cpu" else None


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Array) -> Array:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _flat(state: PyTree) -> Leaves:
    return [_plain(leaf) for leaf in jax.tree.leaves(state)]


def _described(tree: PyTree) -> dict[str, tuple[tuple[int, ...], str]]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): (leaf.shape, leaf.dtype.name)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _packed(metrics: Metrics, names: list[str]) -> Array:
    """Rows of value and presence, [M, 2]. Fills in the rows' `names`."""
    names[:] = sorted(metrics)
    means = [Mean.of(metrics[name]) for name in names]
    rows = [(total / jnp.maximum(samples, 1), samples > 0) for total, samples in means]
    return jnp.array(rows, jnp.float32)
