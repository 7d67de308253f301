"""The agent around a rule that learns from replay: warm-up, the buffer, and how often to learn."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field, model_validator

from experiment.rl.agents.base import AgentConfig
from experiment.rl.envs.base import ActionSpace, Box, Observation, best_legal
from experiment.rl.learner import Mean, Metrics, PyTree, Tick
from experiment.rl.parts.priorities import Priorities
from experiment.rl.parts.replay import Replay, Transition
from experiment.rl.parts.rollout import Rollout
from experiment.rl.settings import Flag, Hyper, Range, Whole


class OffPolicyConfig(AgentConfig):
    """The settings that every agent with a replay buffer has."""

    joint_actions: ClassVar[bool] = True

    batch_size: Whole = Field(256, ge=1, le=2**24)
    """Transitions in each update"""
    buffer_size: Whole = Field(200_000, ge=1, le=2**30)
    """The latest steps that are kept"""
    warmup_steps: Whole = Field(1_000, ge=0, le=2**30)
    """Steps of random actions before learning begins"""
    updates_per_step: Annotated[Hyper, Range(at_most=10_000, zero=False)] = 1.0
    """Gradient updates per environment step"""
    tau: Annotated[Hyper, Range(at_most=1, zero=False)] = 0.005
    """How far the target networks move towards the trained ones in an update"""
    n_steps: Whole = Field(1, ge=1, le=100)
    """Rewards that a target sums before it bootstraps"""
    prioritised: Flag = False
    """Replay transitions in proportion to a power of their last TD error"""
    priority_exponent: Annotated[Hyper, Range(at_most=1)] = 0.6
    """prioritised: that power"""
    importance_exponent: Annotated[Hyper, Range(at_most=1)] = 0.4
    """prioritised: how fully the loss corrects for it; the paper raises this to 1"""

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.normalise_observations or self.normalise_rewards:
            raise ValueError(
                f"{self.name} cannot normalise observations or rewards: its replay would hold "
                "steps that were scaled in different ways."
            )
        if self.buffer_size < self.num_envs * self.n_steps:
            raise ValueError("algo.buffer_size must be at least algo.num_envs × algo.n_steps.")
        return self


class Rule(Protocol):
    """An `Agent`'s methods, with `learn` in the place of `update`."""

    def init(self, key: Array, obs: Observation) -> PyTree: ...
    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> PyTree: ...
    def act(self, state: PyTree, obs: Observation, noise: PyTree | None) -> Array: ...
    def weights(self, state: PyTree) -> dict[str, PyTree]: ...
    def with_weights(self, state: PyTree, weights: dict[str, PyTree]) -> PyTree: ...

    def learn(
        self, state: PyTree, batch: Transition, importance: Array, tick: Tick
    ) -> tuple[PyTree, Array, Metrics]:
        """One update, the `tick.iteration`th. Also returns the size of each TD error [B]."""


class OffPolicyState(NamedTuple):
    rule: PyTree
    replay: Replay
    priorities: Priorities | None
    updates: Array
    owed: Array
    """The fraction of an update that the steps so far have earned beyond `updates`."""


@dataclass(frozen=True)
class OffPolicy:
    """An `Agent` that learns after every step of its environments."""

    config: OffPolicyConfig
    space: ActionSpace
    rule: Rule
    rollout_steps: int = 1

    def init(self, key: Array, obs: Observation) -> OffPolicyState:
        rule = self.rule.init(key, obs)
        replay = Replay.empty(self.config.buffer_size, obs, self.rule.act(rule, obs, None))
        priorities = Priorities.empty(len(replay.rows)) if self.config.prioritised else None
        return OffPolicyState(rule, replay, priorities, jnp.int32(0), jnp.zeros(()))

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> PyTree:
        # Warm-up and the rule never both decide an action, so they can share the key.
        draws = jax.random.uniform(tick.key, (*batch_shape, self.space.size), minval=-1.0)
        warming_up = jnp.full(batch_shape, tick.iteration < self._warmup_rollouts)
        return warming_up, draws, self.rule.noise(tick, batch_shape)

    def act(self, state: OffPolicyState, obs: Observation, noise: PyTree | None) -> Array:
        if noise is None:
            return self.rule.act(state.rule, obs, None)
        warming_up, draws, own = noise
        random = draws if isinstance(self.space, Box) else best_legal(draws, obs.legal)
        return jax.vmap(jnp.where)(warming_up, random, self.rule.act(state.rule, obs, own))

    def probabilities(self, state: OffPolicyState, obs: Observation) -> Array | None:
        own = getattr(self.rule, "probabilities", None)
        return own and own(state.rule, obs)

    def weights(self, state: OffPolicyState) -> dict[str, PyTree]:
        return self.rule.weights(state.rule)

    def with_weights(self, state: OffPolicyState, weights: dict[str, PyTree]) -> OffPolicyState:
        return state._replace(rule=self.rule.with_weights(state.rule, weights))

    def update(
        self, state: OffPolicyState, rollout: Rollout, tick: Tick
    ) -> tuple[OffPolicyState, Metrics]:
        replay, places = state.replay.added(rollout)
        priorities = state.priorities and state.priorities.set(places, state.priorities.highest)
        earned = jnp.where(
            tick.iteration < self._warmup_rollouts, 0, tick.hyper["updates_per_step"] * len(places)
        )
        count, owed = jnp.divmod(state.owed + earned, 1.0)
        count = count.astype(int)

        def learn(i: Array, carry: PyTree) -> PyTree:
            now = Tick(state.updates + i, jax.random.fold_in(tick.key, i), tick.hyper)
            rule, priorities, metrics = self._learn(carry[0], replay, carry[1], now)
            return rule, priorities, jax.tree.map(jnp.add, carry[2], metrics)

        # A loop of no turns stands for a branch, which would copy the buffer.
        shapes = jax.eval_shape(self._learn, state.rule, replay, priorities, tick)[2]
        start = (
            state.rule,
            priorities,
            jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes),
        )
        rule, priorities, sums = jax.lax.fori_loop(0, count, learn, start)
        metrics: Metrics = {
            name: x if isinstance(x, Mean) else Mean(x, count) for name, x in sums.items()
        }
        updates = state.updates + count
        return OffPolicyState(rule, replay, priorities, updates, owed), metrics | {
            "train/updates": updates
        }

    @property
    def _warmup_rollouts(self) -> int:
        return self.config.warmup_steps // (self.config.num_envs * self.rollout_steps)

    def _learn(
        self, rule: PyTree, replay: Replay, priorities: Priorities | None, tick: Tick
    ) -> tuple[PyTree, Priorities | None, Metrics]:
        config, (sample_key, rule_key) = self.config, jax.random.split(tick.key)
        if priorities is None:
            places = jax.random.randint(sample_key, (config.batch_size,), 0, replay.filled)
            importance = jnp.ones(config.batch_size)
        else:
            places, drawn = priorities.sample(sample_key, config.batch_size)
            importance = (drawn.min() / drawn) ** tick.hyper["importance_exponent"]
        batch = replay.transitions(places, config.num_envs, config.n_steps, tick.hyper["gamma"])
        rule, errors, metrics = self.rule.learn(
            rule, batch, importance, tick._replace(key=rule_key)
        )
        if priorities is not None:
            # A row that was drawn twice must get one priority, whichever write lands last.
            errors = jnp.where(places[:, None] == places[None], errors[None], 0.0).max(1)
            priorities = priorities.set(places, (errors + 1e-6) ** tick.hyper["priority_exponent"])
        return rule, priorities, metrics
