"""Testing an environment, an agent and a network against what training assumes of them."""

import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from experiment.config import catalogue
from experiment.config.schema import Config
from experiment.errors import InputError, SimulatorError
from experiment.rl.envs.base import Box, Discrete, Observation, Vector
from experiment.rl.learner import Mean, PyTree, Tick
from experiment.rl.learners.single import SingleAgent
from experiment.rl.parts.rollout import Position, Rollout, collect
from observers.sources import is_installed, our_path

_ENVS, _STEPS = 4, 600


class Finding(NamedTuple):
    check: str
    result: str
    """ok, warning, failed or skipped."""
    explanation: str = ""


class _Problem(Exception):
    """A broken rule, and what it would lead to."""


def findings(config: Config) -> Iterator[Finding]:
    """Each check needs those before it, so the rest are skipped after a failure."""
    trial = _Trial(config)
    checks: dict[str, Callable[[], str | None]] = {
        "everything can be built": trial.build,
        "the environment steps": trial.steps,
        "observations and rewards are sound": trial.values,
        "the seed alone decides an episode": trial.determinism,
        "episodes end": trial.endings,
        "the agent acts": trial.acting,
        "the agent updates": trial.updating,
        "its weights hold the whole policy": trial.weights,
    }
    failed = False
    for name, check in checks.items():
        try:
            warning = None if failed else check()
            yield Finding(
                name, "skipped" if failed else "warning" if warning else "ok", warning or ""
            )
        except Exception as error:
            failed = True
            yield Finding(name, "failed", _explained(error))


def _explained(error: Exception) -> str:
    if isinstance(error, _Problem | InputError):
        return str(error)
    if own := SimulatorError.traceback_in(error):
        return own
    frames = traceback.extract_tb(error.__traceback__)
    ours = (f"{our_path('experiment')}/", "<")
    theirs = [x for x in frames if not is_installed(x.filename) and not x.filename.startswith(ours)]
    is_traced = isinstance(error, jax.errors.JAXTypeError)
    advice = "\nCompiled code cannot use if, int() or NumPy on arrays: use jnp.where and jax.numpy."
    cause = f"{type(error).__name__}: {str(error)[:600]}{advice if is_traced else ''}"
    return "".join(traceback.format_list(theirs[-3:])) + cause


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise _Problem(otherwise)


def _equal(first: PyTree, second: PyTree) -> bool:
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(jnp.array_equal(*pair, equal_nan=pair[0].dtype.kind == "f") for pair in pairs)


def _at_random(env: Vector, position: Position, key: Array) -> tuple[Position, Rollout]:
    action_key, env_key = jax.random.split(key)
    keys = jax.random.split(action_key, _STEPS)
    return collect(
        env,
        position,
        lambda obs, key: env.spaces.actions.random(key, obs),
        keys,
        env.draw(env_key, _STEPS, _ENVS),
    )


class _Trial:
    def __init__(self, config: Config) -> None:
        self._config, self._key = config, jax.random.key(config.seed)

    def build(self) -> None:
        self._learner: SingleAgent = catalogue.build_single(self._config)

    def steps(self) -> None:
        env = self._learner.env
        self._start = jax.jit(lambda key: Position(*env.start(key, _ENVS)))
        self._run = jax.jit(partial(_at_random, env))
        self._position, self._rollout = jax.block_until_ready(
            self._run(self._start(self._key), self._key)
        )

    def values(self) -> str | None:
        obs, _, outcome = self._rollout
        for name, values in (
            ("An observation", obs.features),
            ("An observation", outcome.obs.features),
            ("A reward", outcome.reward),
        ):
            _require(jnp.isfinite(values).all(), f"{name} is NaN or infinite under random actions.")
        if obs.legal is not None:
            space = self._learner.env.spaces.actions
            fits = isinstance(space, Discrete) and obs.legal.shape[2:] == (space.size,)
            _require(fits, "A mask needs discrete actions, and one entry for each of them.")
            _require(obs.legal.any(-1).all(), "An observation has no legal action.")
        if jnp.abs(obs.features).max() > 100 and not self._config.algo.normalise_observations:
            return (
                f"Observations reach {jnp.abs(obs.features).max():.3g}. Networks learn best near 1."
            )
        return (
            None
            if outcome.reward.any()
            else f"Random actions earned no reward in {_ENVS * _STEPS} steps."
        )

    def determinism(self) -> None:
        def going_on(run: Callable[..., Any]) -> Rollout:
            return run(self._position, jax.random.fold_in(self._key, 1))[1]

        # Another instance that goes on from the same state is what a resume is.
        other = catalogue.build_single(self._config).env
        _require(
            _equal(going_on(self._run), going_on(jax.jit(partial(_at_random, other)))),
            "The same seeds and actions gave other steps in a second instance, so no resume "
            "would be exact. Draw only from the given key, or in Gymnasium from self.np_random "
            "after super().reset(seed=seed), and carry nothing from one episode to the next.",
        )

    def endings(self) -> str | None:
        if self._rollout.outcome.ended.any():
            return None
        return f"No episode ended in {_STEPS} random steps. Evaluations may take eval.max_steps."

    def acting(self) -> None:
        learner, space = self._learner, self._learner.env.spaces.actions
        self._state = jax.jit(learner.init)(self._key)
        self._obs: Observation = jax.tree.map(
            lambda x: jax.lax.collapse(x[:25], 0, 2), self._rollout.obs
        )
        expected = space.random(self._key, self._obs)
        for noise in (None, learner.agent.noise(self._tick(0), (len(expected),))):
            action = jax.jit(learner.act)(self._state, self._obs, noise)
            _require(
                (action.shape, action.dtype.kind) == (expected.shape, expected.dtype.kind),
                f"act gave {action.dtype}{list(action.shape)} for {len(expected)} observations, "
                f"and must give {expected.dtype}{list(expected.shape)}.",
            )
            if not isinstance(space, Box):
                limit = np.array([getattr(space, "sizes", space.size)])
                _require(
                    ((action >= 0) & (action < limit)).all(),
                    "act gave an action outside the space.",
                )
            if self._obs.legal is not None:
                _require(
                    self._obs.legal[jnp.arange(len(action)), action].all(), "act ignored obs.legal."
                )

    def updating(self) -> str | None:
        step, first = jax.jit(self._learner.step), self._state
        # A late iteration, so that any warm-up is over.
        self._state, metrics = step(first, self._tick(10**6))
        means = {name: x.total if isinstance(x, Mean) else x for name, x in metrics.items()}
        broken = [name for name, value in means.items() if not jnp.isfinite(value).all()]
        _require(
            not broken, f"After one iteration, these are NaN or infinite: {', '.join(broken)}."
        )
        unchanged = _equal(
            self._learner.agent.weights(first.agent), self._learner.agent.weights(self._state.agent)
        )
        return "One iteration changed no weight." if unchanged else None

    def weights(self) -> None:
        learner = self._learner
        fresh = jax.jit(learner.init)(jax.random.fold_in(self._key, 2))
        adopted = learner.adopt(fresh, learner.export(self._state))
        _require(
            _equal(
                *(jax.jit(learner.act)(state, self._obs, None) for state in (self._state, adopted))
            ),
            "A fresh agent that is given weights() through with_weights() acts differently, so "
            "saved policies and warm starts would be wrong.",
        )

    def _tick(self, iteration: int) -> Tick:
        first = {name: jnp.float32(x) for name, x in self._config.algo.hyper_at(0).items()}
        return Tick(jnp.int32(iteration), self._key, first)
