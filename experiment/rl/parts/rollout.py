"""Running a policy in an environment, to learn from it or to measure it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.envs.base import Observation, Outcome, Vector
from experiment.rl.learner import Mean, Metrics, PyTree
from experiment.rl.parts.returns import running_sum

_MAX_ROWWISE_WORK = 300_000


class Rollout(NamedTuple):
    """T steps of N environments. Arrays have shape [T, N, ...]."""

    obs: Observation
    action: Array
    outcome: Outcome


class Position(NamedTuple):
    """Where N environments stand between rollouts."""

    env_state: PyTree
    obs: Observation


def act_on_batch(
    act: Callable[[Observation, Array | None], Array],
    obs: Observation,
    noise: Array | None,
    weights: int,
) -> Array:
    """`act(obs, noise)`, taken row by row on a CPU if the rows and the network are small.

    A matrix product there is a library call that costs more than its arithmetic. Products with one
    row are compiled in line instead, and then the whole rollout can become one kernel.
    """
    if jax.default_backend() != "cpu" or len(obs.features) * weights > _MAX_ROWWISE_WORK:
        return act(obs, noise)
    return jax.lax.map(lambda row: act(*jax.tree.map(lambda x: x[None], row))[0], (obs, noise))


def collect(
    env: Vector,
    position: Position,
    act: Callable[[Observation, Array], Array],
    noise: Array,
    key: Array,
) -> tuple[Position, Rollout]:
    """Take one step for each row of the policy's `noise` [T, N, ...]."""

    def step(now: Position, inputs: tuple[Array, PyTree]) -> tuple[Position, Rollout]:
        action = act(now.obs, inputs[0])
        env_state, outcome, obs = env.step(now.env_state, action, inputs[1])
        return Position(env_state, obs), Rollout(now.obs, action, outcome)

    return jax.lax.scan(step, position, (noise, env.draw(key, *noise.shape[:2])))


def episode_metrics(so_far: Array, outcome: Outcome) -> tuple[Array, Metrics]:
    """Describe the episodes that ended in a rollout.

    `so_far` [N, 2] is the return and length of each episode in progress, and is carried on.
    """
    ended = outcome.ended[..., None]
    increment = jnp.stack([outcome.reward, jnp.ones_like(outcome.reward)], axis=-1)
    so_far, sums = running_sum(so_far, increment, ended)
    total_return, total_length = jnp.where(ended, sums, 0.0).sum((0, 1))
    return so_far, {
        "train/return": Mean(total_return, ended.sum()),
        "train/episode_length": Mean(total_length, ended.sum()),
        "train/reward": outcome.reward.mean(),
    }


class _Evaluation(NamedTuple):
    position: Position
    steps: Array
    playing: Array
    returns: Array
    lengths: Array


def evaluate(
    env: Vector,
    act: Callable[[Observation, Array], Array],
    key: Array,
    episodes: int,
    max_steps: int,
) -> Metrics:
    """Play the first episode of each of `episodes` environments, for at most `max_steps`.

    Taking the first N episodes to finish in fewer environments would favour short ones.
    """
    start_key, steps_key = jax.random.split(key)

    def step(now: _Evaluation) -> _Evaluation:
        env_key, action_key = jax.random.split(jax.random.fold_in(steps_key, now.steps))
        drawn = jax.tree.map(lambda x: x[0], env.draw(env_key, 1, episodes))
        env_state, outcome, obs = env.step(
            now.position.env_state, act(now.position.obs, action_key), drawn
        )
        return _Evaluation(
            Position(env_state, obs),
            now.steps + 1,
            now.playing & ~outcome.ended,
            now.returns + jnp.where(now.playing, outcome.reward, 0.0),
            now.lengths + now.playing,
        )

    start = _Evaluation(
        Position(*env.start(start_key, episodes)),
        jnp.zeros((), int),
        jnp.ones(episodes, bool),
        jnp.zeros(episodes),
        jnp.zeros(episodes, int),
    )
    end = jax.lax.while_loop(lambda now: now.playing.any() & (now.steps < max_steps), step, start)
    return {
        "eval/return": end.returns.mean(),
        "eval/return_std": end.returns.std(),
        "eval/episode_length": end.lengths.mean(),
        "eval/unfinished": Mean(end.playing.sum(), end.playing.any()),
    }
