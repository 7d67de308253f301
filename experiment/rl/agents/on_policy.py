"""The agent around a policy gradient: an actor, a critic, and advantages for each rollout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field

from experiment.rl.agents.base import AgentConfig
from experiment.rl.envs.base import Observation
from experiment.rl.learner import Mean, Metrics, PyTree, Tick
from experiment.rl.parts.descent import Trained
from experiment.rl.parts.distributions import sampling_noise
from experiment.rl.parts.networks import Policy, Value
from experiment.rl.parts.returns import generalised_advantage
from experiment.rl.parts.rollout import Rollout
from experiment.rl.parts.values import rollout_values
from experiment.rl.settings import Hyper, Range, Whole


class OnPolicyConfig(AgentConfig):
    """The settings that every policy gradient has."""

    rollout_steps: Whole = Field(128, ge=1, le=2**24)
    """Steps that each environment takes between updates"""
    entropy_coef: Annotated[Hyper, Range()] = 0.01
    """The weight of the entropy bonus"""
    value_coef: Annotated[Hyper, Range()] = 0.5
    """The weight of the critic's loss"""
    max_grad_norm: Annotated[Hyper, Range(zero=False)] = 0.5
    """Gradients are scaled down to at most this norm"""


class Sample(NamedTuple):
    """Steps to learn from, each with what the collecting policy and critic made of it. [B, ...]"""

    obs: Observation
    action: Array
    log_prob: Array
    advantage: Array
    value_target: Array
    weight: Array | None = None
    """π/μ, if another policy μ took the step."""


type Objective = Callable[[Array, Sample, dict[str, Array]], tuple[Array, Metrics]]
"""From the present log-probabilities [B] to what the actor maximises, with any metrics."""


_MAX_WEIGHT = 5.0


def standardised(advantage: Array) -> Array:
    return (advantage - advantage.mean()) / (advantage.std() + 1e-8)


def critic_loss(value: Array, batch: Sample, clip: float | None) -> Array:
    """With `clip`, nothing is gained by moving further than that from the collecting critic."""
    loss = optax.l2_loss(value, batch.value_target)
    if clip is None:
        return loss.mean()
    trace = 1.0 if batch.weight is None else jnp.minimum(batch.weight, 1.0)
    before = batch.value_target - trace * batch.advantage
    near = jnp.clip(value, before - clip, before + clip)
    return jnp.maximum(loss, optax.l2_loss(near, batch.value_target)).mean()


@dataclass(frozen=True)
class OnPolicy:
    """An `Agent` that ascends `objective`, on each set of rows that `batches` gives, or on all."""

    config: OnPolicyConfig
    actor: Policy
    critic: Value
    objective: Objective
    batches: Callable[[Array, int], Array] | None = None
    value_clip: float | None = None
    weight_decay: float = 0.0

    @property
    def rollout_steps(self) -> int:
        return self.config.rollout_steps

    def init(self, key: Array, obs: Observation) -> Trained:
        actor_key, critic_key = jax.random.split(key)
        actor, critic = self.actor.init(actor_key, obs), self.critic.init(critic_key, obs)
        return Trained.of({"actor": actor["params"], "critic": critic["params"]})

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> Array:
        return sampling_noise(tick.key, self.actor.space, batch_shape)

    def act(self, state: Trained, obs: Observation, noise: Array | None) -> Array:
        policy = self.policy(state.params, obs)
        return policy.mode() if noise is None else policy.sample(noise)

    def probabilities(self, state: Trained, obs: Observation) -> Array:
        return jax.nn.softmax(self.policy(state.params, obs).logits)

    def weights(self, state: Trained) -> dict[str, PyTree]:
        return state.params

    def with_weights(self, state: Trained, weights: dict[str, PyTree]) -> Trained:
        return state._replace(params=weights)

    def update(self, state: Trained, rollout: Rollout, tick: Tick) -> tuple[Trained, Metrics]:
        return self.learn(state, self.samples(state.params, rollout, tick.hyper), tick)

    def learn(self, state: Trained, batch: Sample, tick: Tick) -> tuple[Trained, Metrics]:
        def descend(state: Trained, rows: Array) -> tuple[Trained, Metrics]:
            minibatch = jax.tree.map(lambda x: x.at[rows].get(mode="promise_in_bounds"), batch)
            return self._descend(state, minibatch, tick.hyper)

        if self.batches is None:
            updates, (state, metrics) = 1, self._descend(state, batch, tick.hyper)
        else:
            indices = self.batches(tick.key, len(batch.action))
            updates, (state, metrics) = len(indices), jax.lax.scan(descend, state, indices)
        metrics = jax.tree.map(jnp.mean, metrics)
        return state, metrics | _critic_metrics(batch) | {
            "train/updates": (tick.iteration + 1.0) * updates
        }

    def policy(self, params: PyTree, obs: Observation) -> PyTree:
        return self.actor.apply({"params": params["actor"]}, obs)

    def _value(self, params: PyTree, obs: Observation) -> PyTree:
        return self.critic.apply({"params": params["critic"]}, obs)

    def samples(
        self,
        params: PyTree,
        rollout: Rollout,
        hyper: dict[str, Array],
        log_behaviour: Array | None = None,
    ) -> Sample:
        """Without a `gae_lambda`, an advantage is the whole return less the value.

        `log_behaviour` [T, N] is for actions that another policy has drawn.
        """
        value, next_value = rollout_values(lambda obs: self._value(params, obs), rollout)
        obs, action = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), rollout[:2])
        log_prob = self.policy(params, obs).log_prob(action)
        decay, weight = hyper.get("gae_lambda", 1.0), None
        trace: Array | float = 1.0
        if log_behaviour is not None:
            weight = jnp.minimum(jnp.exp(log_prob - log_behaviour.ravel()), _MAX_WEIGHT)
            trace = jnp.minimum(weight, 1.0)
            decay = decay * jnp.roll(jnp.reshape(trace, value.shape), -1, axis=0)
        _, reward, terminated, truncated, _ = rollout.outcome
        advantage = generalised_advantage(
            reward, value, next_value, terminated, truncated, hyper["gamma"], decay
        ).ravel()
        return Sample(obs, action, log_prob, advantage, value.ravel() + trace * advantage, weight)

    def _descend(
        self, state: Trained, batch: Sample, hyper: dict[str, Array]
    ) -> tuple[Trained, Metrics]:
        def loss(params: PyTree) -> tuple[Array, Metrics]:
            policy = self.policy(params, batch.obs)
            objective, metrics = self.objective(policy.log_prob(batch.action), batch, hyper)
            value_loss = critic_loss(self._value(params, batch.obs), batch, self.value_clip)
            entropy = policy.entropy().mean()
            total = -objective + hyper["value_coef"] * value_loss - hyper["entropy_coef"] * entropy
            if self.weight_decay:
                total += self.weight_decay / 2 * optax.tree.norm(params, squared=True)
            return total, metrics | {
                "loss/policy": -objective,
                "loss/value": value_loss,
                "loss/entropy": entropy,
            }

        state, metrics, norm = state.descended(loss, hyper["lr"], hyper["max_grad_norm"])
        return state, metrics | {"loss/grad_norm": norm}


def _critic_metrics(batch: Sample) -> Metrics:
    variance = batch.value_target.var()
    varies = variance > 1e-12
    return {
        "train/value": (batch.value_target - batch.advantage).mean(),
        "train/explained_variance": Mean(
            jnp.where(varies, 1 - batch.advantage.var() / variance, 0.0), varies
        ),
    }
