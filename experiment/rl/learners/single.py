"""One agent learning alone in one kind of environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from experiment.rl.agents.base import Agent, AgentConfig
from experiment.rl.envs.base import Observation, Vector
from experiment.rl.learner import Host, Mean, Metrics, PyTree, Tick
from experiment.rl.parts.actor import Actor
from experiment.rl.parts.normalise import Moments, standardised_obs
from experiment.rl.parts.returns import running_sum
from experiment.rl.parts.rollout import (
    Position,
    Rollout,
    act_on_batch,
    collect,
    episode_metrics,
    play,
)
from experiment.rl.settings import Settings, Whole


class EvalConfig(Settings):
    """How the greedy policy is measured."""

    episodes: Whole = Field(20, ge=1, le=2**24)
    """Episodes in each evaluation"""
    every: Whole = Field(50_000, ge=0, le=10**15)
    """Environment steps between evaluations; 0 evaluates only after the last step"""
    max_steps: Whole = Field(100_000, ge=1, le=10**9)
    """An evaluation episode that has not ended by then is cut off, and counts as it stands"""


class RewardScale(NamedTuple):
    discounted_return: Array
    moments: Moments


class SingleState(NamedTuple):
    agent: PyTree
    position: Position
    episodes: Array
    """The return and length of each environment's episode so far, [N, 2]."""
    obs_moments: Moments | None
    reward_scale: RewardScale | None


@dataclass(frozen=True)
class SingleAgent:
    """The `Learner` that alternates a rollout and an update."""

    agent: Agent
    env: Vector
    config: AgentConfig
    evaluation: EvalConfig

    @property
    def env_steps_per_iteration(self) -> int:
        return self._rollouts * self.config.num_envs * self.agent.rollout_steps

    @property
    def hosts(self) -> Sequence[Host]:
        return self.env.hosts

    @property
    def actor(self) -> Actor:
        """Plays what `export` gives."""
        return Actor(self.agent, self.config.normalise_observations)

    @property
    def _rollouts(self) -> int:
        """In one iteration."""
        return max(
            1,
            self.config.least_iteration_steps // (self.config.num_envs * self.agent.rollout_steps),
        )

    def init(self, key: Array) -> SingleState:
        agent_key, env_key = jax.random.split(key)
        num_envs = self.config.num_envs
        env_state, obs = self.env.start(env_key, num_envs)
        reward_scale = RewardScale(jnp.zeros(num_envs), Moments.empty(()))
        return SingleState(
            self.agent.init(agent_key, obs),
            Position(env_state, obs),
            jnp.zeros((num_envs, 2)),
            Moments.empty(obs.features.shape[1:]) if self.config.normalise_observations else None,
            reward_scale if self.config.normalise_rewards else None,
        )

    def step(self, state: SingleState, tick: Tick) -> tuple[SingleState, Metrics]:
        rollouts, shape = self._rollouts, (self.agent.rollout_steps, self.config.num_envs)
        numbers = tick.iteration * rollouts + jnp.arange(rollouts)

        def draw(number: Array, keys: Array) -> PyTree:
            noise = self.agent.noise(Tick(number, keys[0], tick.hyper), shape)
            return noise, self.env.draw(keys[1], *shape), number, keys[2]

        def cycle(state: SingleState, drawn: PyTree) -> tuple[SingleState, PyTree]:
            noise, env_draws, number, key = drawn
            position, rollout = collect(
                self.env, state.position, partial(self.act, state), noise, env_draws
            )
            state, losses = self._learn(
                state._replace(position=position), rollout, Tick(number, key, tick.hyper)
            )
            return state, (rollout.outcome._replace(obs=None), losses)  # type: ignore[arg-type]

        # Randomness is several times cheaper when it is drawn for all rollouts at once.
        drawn = jax.vmap(draw)(numbers, jax.random.split(tick.key, (rollouts, 3)))
        state, (outcomes, losses) = jax.lax.scan(cycle, state, drawn)
        episodes, metrics = episode_metrics(
            state.episodes, jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), outcomes)
        )
        return state._replace(episodes=episodes), metrics | _joined(losses)

    def _learn(
        self, state: SingleState, rollout: Rollout, tick: Tick
    ) -> tuple[SingleState, Metrics]:
        obs_moments, rollout = _normalise_observations(state.obs_moments, rollout)
        reward_scale, rollout = _normalise_rewards(state.reward_scale, rollout, tick.hyper["gamma"])
        agent, losses = self.agent.update(state.agent, rollout, tick)
        if reward_scale and isinstance(value := losses.get("train/value"), Array):
            losses = losses | {"train/value": value * jnp.sqrt(reward_scale.moments.variance)}
        return state._replace(
            agent=agent, obs_moments=obs_moments, reward_scale=reward_scale
        ), losses

    def evaluate(self, state: SingleState, key: Array, at_random: Array) -> Metrics:
        def act(obs: Observation, key: Array) -> Array:
            random = self.env.spaces.actions.random(key, obs)
            return jnp.where(at_random, random, self.act(state, obs, None))

        return play(
            self.env, act, key, self.evaluation.episodes, self.evaluation.max_steps
        ).metrics()

    def export(self, state: SingleState) -> dict[str, PyTree]:
        return {"policy": self.agent.weights(state.agent) | {"obs_moments": state.obs_moments}}

    def adopt(self, state: SingleState, exports: dict[str, PyTree]) -> SingleState:
        weights = dict(exports["policy"])
        obs_moments = weights.pop("obs_moments")
        agent = self.agent.with_weights(state.agent, weights)
        return state._replace(agent=agent, obs_moments=obs_moments)

    def act(self, state: SingleState, obs: Observation, noise: PyTree | None) -> Array:
        weights = sum(leaf.size for leaf in jax.tree.leaves(self.agent.weights(state.agent)))
        act = partial(self.agent.act, state.agent)
        return act_on_batch(act, standardised_obs(state.obs_moments, obs), noise, weights)


def _joined(per_rollout: Metrics) -> Metrics:
    """Means over an iteration's rollouts; of the running count of updates, the last value."""
    return {
        name: Mean(x.total.sum(), x.samples.sum())
        if isinstance(x, Mean)
        else x[-1]
        if name == "train/updates"
        else x.mean()
        for name, x in per_rollout.items()
    }


def _normalise_observations(
    moments: Moments | None, rollout: Rollout
) -> tuple[Moments | None, Rollout]:
    """The update sees exactly what the policy saw. New moments apply from the next rollout."""
    if moments is None:
        return None, rollout
    outcome = rollout.outcome._replace(obs=standardised_obs(moments, rollout.outcome.obs))
    seen = Rollout(standardised_obs(moments, rollout.obs), rollout.action, outcome)
    return moments.including(jax.lax.collapse(rollout.obs.features, 0, 2)), seen


def _normalise_rewards(
    scale: RewardScale | None, rollout: Rollout, gamma: Array
) -> tuple[RewardScale | None, Rollout]:
    if scale is None:
        return None, rollout
    outcome = rollout.outcome
    carried, returns = running_sum(scale.discounted_return, outcome.reward, outcome.ended, gamma)
    moments = scale.moments.including(returns.ravel())
    outcome = outcome._replace(reward=moments.scale(outcome.reward))
    return RewardScale(carried, moments), rollout._replace(outcome=outcome)
