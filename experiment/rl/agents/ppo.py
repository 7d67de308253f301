"""Proximal policy optimisation with a clipped objective (Schulman et al. 2017)."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from pydantic import Field, model_validator

from experiment.rl.agents.base import AgentConfig
from experiment.rl.envs.base import ActionSpace, Observation
from experiment.rl.learner import Mean, Metrics, PyTree, Tick
from experiment.rl.parts.distributions import sampling_noise
from experiment.rl.parts.minibatches import minibatch_indices
from experiment.rl.parts.networks import NetConfig, Policy, Value
from experiment.rl.parts.returns import generalised_advantage
from experiment.rl.parts.rollout import Rollout
from experiment.rl.parts.values import rollout_values
from experiment.rl.settings import Hyper, Range, Whole

MAX_SAMPLES_PER_ITERATION = 2**31 - 1


class PPOConfig(AgentConfig):
    """Proximal policy optimisation, for discrete and continuous actions."""

    rollout_steps: Whole = Field(128, ge=1, le=2**24)
    """Steps that each environment takes in one iteration"""
    epochs: Whole = Field(4, ge=1, le=10_000)
    """Passes over each rollout"""
    minibatches: Whole = Field(4, ge=1)
    """Gradient updates in each pass"""
    gae_lambda: Annotated[Hyper, Range(at_most=1)] = 0.95
    """How far advantages look ahead: 0 is one step, 1 the whole rollout"""
    clip: Annotated[Hyper, Range(zero=False)] = 0.2
    """How far an action's probability ratio may leave 1 and still be rewarded"""
    entropy_coef: Annotated[Hyper, Range()] = 0.01
    """The weight of the entropy bonus"""
    value_coef: Annotated[Hyper, Range()] = 0.5
    """The weight of the critic's loss"""
    max_grad_norm: Annotated[Hyper, Range(zero=False)] = 0.5
    """Gradients are scaled down to at most this norm"""

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        batch_size = self.num_envs * self.rollout_steps
        batch = f"algo.num_envs × algo.rollout_steps = {batch_size}"
        if batch_size % self.minibatches or batch_size < 2 * self.minibatches:
            raise ValueError(
                f"algo.minibatches={self.minibatches} must divide {batch} "
                "into equal parts of two or more steps."
            )
        if batch_size * self.epochs > MAX_SAMPLES_PER_ITERATION:
            raise ValueError(
                f"{batch} cannot fit in memory: times algo.epochs, it must stay below 2^31."
            )
        return self

    def build(self, net: NetConfig, space: ActionSpace) -> "PPO":
        return PPO(self, Policy(net, space), Value(net))


class PPOState(NamedTuple):
    params: dict[str, PyTree]
    optimiser: optax.OptState


class Sample(NamedTuple):
    """Steps to learn from, each with what the collecting policy and critic made of it. [B, ...]"""

    obs: Observation
    action: Array
    log_prob: Array
    advantage: Array
    value_target: Array


def clipped_surrogate(ratio: Array, advantage: Array, clip: Array | float) -> Array:
    """The objective to maximise (eq. 7). Arrays have shape [B]."""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage).mean()


@dataclass(frozen=True)
class PPO:
    """An `Agent` with separate actor and critic networks."""

    config: PPOConfig
    actor: Policy
    critic: Value
    adam: optax.GradientTransformation = field(default=optax.scale_by_adam(eps=1e-5))

    @property
    def rollout_steps(self) -> int:
        return self.config.rollout_steps

    def init(self, key: Array, obs: Observation) -> PPOState:
        actor_key, critic_key = jax.random.split(key)
        params = {
            "actor": self.actor.init(actor_key, obs)["params"],
            "critic": self.critic.init(critic_key, obs)["params"],
        }
        return PPOState(params, self.adam.init(ravel_pytree(params)[0]))

    def noise(self, key: Array, batch_shape: tuple[int, ...]) -> Array:
        return sampling_noise(key, self.actor.space, batch_shape)

    def act(self, state: PPOState, obs: Observation, noise: Array | None) -> Array:
        policy = self._policy(state.params, obs)
        return policy.mode() if noise is None else policy.sample(noise)

    def weights(self, state: PPOState) -> dict[str, PyTree]:
        return state.params

    def with_weights(self, state: PPOState, weights: dict[str, PyTree]) -> PPOState:
        return state._replace(params=weights)

    def update(self, state: PPOState, rollout: Rollout, tick: Tick) -> tuple[PPOState, Metrics]:
        batch = self._samples(state.params, rollout, tick.hyper)
        indices = minibatch_indices(
            tick.key, len(batch.action), self.config.epochs, self.config.minibatches
        )

        def descend(state: PPOState, rows: Array) -> tuple[PPOState, Metrics]:
            minibatch = jax.tree.map(lambda x: x.at[rows].get(mode="promise_in_bounds"), batch)
            return self._descend(state, minibatch, tick.hyper)

        state, metrics = jax.lax.scan(descend, state, indices)
        updates = {"train/updates": (tick.iteration + 1.0) * len(indices)}
        return state, jax.tree.map(jnp.mean, metrics) | _critic_metrics(batch) | updates

    def _policy(self, params: PyTree, obs: Observation) -> PyTree:
        return self.actor.apply({"params": params["actor"]}, obs)

    def _value(self, params: PyTree, obs: Observation) -> PyTree:
        return self.critic.apply({"params": params["critic"]}, obs)

    def _samples(self, params: PyTree, rollout: Rollout, hyper: dict[str, Array]) -> Sample:
        value, next_value = rollout_values(lambda obs: self._value(params, obs), rollout)
        _, reward, terminated, truncated = rollout.outcome
        advantage = generalised_advantage(
            reward, value, next_value, terminated, truncated, hyper["gamma"], hyper["gae_lambda"]
        )
        obs, action, advantage, value = jax.tree.map(
            lambda x: jax.lax.collapse(x, 0, 2), (rollout.obs, rollout.action, advantage, value)
        )
        log_prob = self._policy(params, obs).log_prob(action)
        return Sample(obs, action, log_prob, advantage, value + advantage)

    def _descend(
        self, state: PPOState, batch: Sample, hyper: dict[str, Array]
    ) -> tuple[PPOState, Metrics]:
        grads, metrics = jax.grad(self._loss, has_aux=True)(state.params, batch, hyper)
        # One long vector takes a few kernels to update, instead of a few for every array.
        flat, unflatten = ravel_pytree(grads)
        norm = jnp.linalg.norm(flat)
        clipped = flat * jnp.minimum(1.0, hyper["max_grad_norm"] / (norm + 1e-6))
        direction, optimiser = self.adam.update(clipped, state.optimiser)
        params = optax.apply_updates(state.params, unflatten(-hyper["lr"] * direction))
        return PPOState(params, optimiser), metrics | {"loss/grad_norm": norm}

    def _loss(
        self, params: PyTree, batch: Sample, hyper: dict[str, Array]
    ) -> tuple[Array, Metrics]:
        """The negative of eq. 9."""
        policy = self._policy(params, batch.obs)
        log_ratio = policy.log_prob(batch.action) - batch.log_prob
        ratio = jnp.exp(log_ratio)
        advantage = (batch.advantage - batch.advantage.mean()) / (batch.advantage.std() + 1e-8)
        policy_loss = -clipped_surrogate(ratio, advantage, hyper["clip"])
        value_loss = optax.l2_loss(self._value(params, batch.obs), batch.value_target).mean()
        entropy = policy.entropy().mean()
        loss = policy_loss + hyper["value_coef"] * value_loss - hyper["entropy_coef"] * entropy
        return loss, {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "loss/entropy": entropy,
            "loss/approx_kl": (ratio - 1 - log_ratio).mean(),
            "loss/clip_fraction": (jnp.abs(ratio - 1) > hyper["clip"]).mean(),
        }


def _critic_metrics(batch: Sample) -> Metrics:
    variance = batch.value_target.var()
    explained = 1 - batch.advantage.var() / variance
    return {
        "train/value": (batch.value_target - batch.advantage).mean(),
        "train/explained_variance": Mean(explained, variance > 1e-12),
    }
