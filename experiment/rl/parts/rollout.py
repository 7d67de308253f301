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
    noise: PyTree | None,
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
    noise: PyTree,
    drawn: PyTree,
) -> tuple[Position, Rollout]:
    """Take one step for each row of the policy's `noise` and the environments' [T, N, ...]."""

    def step(now: Position, inputs: tuple[Array, PyTree]) -> tuple[Position, Rollout]:
        action = act(now.obs, inputs[0])
        env_state, outcome, obs = env.step(now.env_state, action, inputs[1])
        return Position(env_state, obs), Rollout(now.obs, action, outcome)

    return jax.lax.scan(step, position, (noise, drawn))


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
        **{f"env/{name}": _mean_of(x, True) for name, x in (outcome.metrics or {}).items()},
    }


def _mean_of(values: Array, counted: Array | bool) -> Mean:
    """Of an environment's own metric, in which NaN stands for no value."""
    counted = counted & ~jnp.isnan(values)
    return Mean(jnp.where(counted, values, 0.0).sum(), counted.sum())


class Episodes(NamedTuple):
    """The first episodes of N environments. Arrays have shape [N]."""

    playing: Array
    returns: Array
    lengths: Array
    own: dict[str, Mean]
    """The environment's metrics, over all their steps."""

    def metrics(self) -> Metrics:
        # XLA divides by a constant inexactly, and a perfect score of 500 would be 500.00003.
        count = (self.lengths > 0).sum()
        return {
            **{f"eval/{name}": mean for name, mean in self.own.items()},
            "eval/return": self.returns.sum() / count,
            "eval/return_std": self.returns.std(),
            "eval/episode_length": self.lengths.sum() / count,
            "eval/unfinished": Mean(self.playing.sum(), self.playing.any()),
        }


def play(
    env: Vector,
    act: Callable[[Observation, Array], Array],
    key: Array,
    episodes: int,
    max_steps: int,
) -> Episodes:
    """Play the first episode of each of `episodes` environments, for at most `max_steps`.

    Taking the first N episodes to finish in fewer environments would favour short ones.
    """
    env, (start_key, steps_key) = env.for_evaluation(max_steps), jax.random.split(key)

    @jax.jit
    def advance(now: Position, steps: Array) -> tuple[Position, Outcome]:
        env_key, action_key = jax.random.split(jax.random.fold_in(steps_key, steps))
        drawn = jax.tree.map(lambda x: x[0], env.draw(env_key, 1, episodes))
        env_state, outcome, obs = env.step(now.env_state, act(now.obs, action_key), drawn)
        return Position(env_state, obs), outcome

    def step(carry: tuple[Position, Array, Episodes]) -> tuple[Position, Array, Episodes]:
        (position, outcome), so_far = advance(*carry[:2]), carry[2]
        own = {name: _mean_of(x, so_far.playing) for name, x in (outcome.metrics or {}).items()}
        return (
            position,
            carry[1] + 1,
            Episodes(
                so_far.playing & ~outcome.ended,
                so_far.returns + jnp.where(so_far.playing, outcome.reward, 0.0),
                so_far.lengths + so_far.playing,
                jax.tree.map(jnp.add, so_far.own, own),
            ),
        )

    position, steps = Position(*env.start(start_key, episodes)), jnp.zeros((), int)
    names = jax.eval_shape(advance, position, steps)[1].metrics or {}
    own = dict.fromkeys(names, Mean(jnp.zeros(()), steps))
    start = Episodes(jnp.ones(episodes, bool), jnp.zeros(episodes), jnp.zeros(episodes, int), own)
    return jax.lax.while_loop(
        lambda carry: carry[2].playing.any() & (carry[1] < max_steps),
        step,
        (position, steps, start),
    )[2]
