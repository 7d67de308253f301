"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905).

With discrete actions, expectations over the policy are exact sums (Christodoulou 2019).
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from experiment.rl.agents.off_policy import OffPolicy, OffPolicyConfig
from experiment.rl.envs.base import Discrete, Observation, Spaces
from experiment.rl.learner import Metrics, PyTree, Tick
from experiment.rl.parts.descent import Trained
from experiment.rl.parts.distributions import sampling_noise
from experiment.rl.parts.exploration import chosen
from experiment.rl.parts.networks import (
    ActionValue,
    ActionValues,
    NetConfig,
    Policy,
    SquashedPolicy,
)
from experiment.rl.parts.replay import Transition
from experiment.rl.parts.twin_critics import Twins, lower
from experiment.rl.settings import Hyper, Range


class SACConfig(OffPolicyConfig):
    """Soft actor-critic, for discrete or bounded continuous actions."""

    lr: Annotated[Hyper, Range(zero=False)] = 1e-3
    """The learning rate"""
    initial_temperature: float = Field(1.0, gt=0, le=1e6, strict=True)
    """The first weight of the entropy"""
    target_entropy_scale: Annotated[Hyper, Range()] = 1.0
    """Continuous: the temperature aims at an entropy of minus this per action dimension"""
    target_entropy_share: Annotated[Hyper, Range(at_most=1)] = 0.3
    """Discrete: it aims at this share of the highest possible entropy"""

    def build(self, net: NetConfig, spaces: Spaces) -> OffPolicy:
        space = spaces.actions
        if isinstance(space, Discrete):
            return OffPolicy(
                self, space, SAC(self, Policy(net, space), ActionValues(net, space.size))
            )
        space = self.bounded(space)
        return OffPolicy(self, space, SAC(self, SquashedPolicy(net, space), ActionValue(net)))


class SACState(NamedTuple):
    actor: Trained
    critics: Twins
    log_temperature: Trained


@dataclass(frozen=True)
class SAC:
    config: SACConfig
    actor: Policy | SquashedPolicy
    critic: ActionValues | ActionValue

    def init(self, key: Array, obs: Observation) -> SACState:
        actor_key, *keys = jax.random.split(key, 3)
        actor = self.actor.init(actor_key, obs)["params"]
        inputs = (obs,) if self._discrete else (obs, self._policy(actor, obs).mode())
        first, second = (self.critic.init(each, *inputs)["params"] for each in keys)
        temperature = Trained.of(jnp.log(jnp.float32(self.config.initial_temperature)))
        return SACState(
            Trained.of(actor), Twins.of({"first": first, "second": second}), temperature
        )

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> Array:
        return sampling_noise(tick.key, self.actor.space, batch_shape)

    def act(self, state: SACState, obs: Observation, noise: Array | None) -> Array:
        policy = self._policy(state.actor.params, obs)
        return policy.mode() if noise is None else policy.sample(noise)

    def probabilities(self, state: SACState, obs: Observation) -> Array:
        return jax.nn.softmax(self._policy(state.actor.params, obs).logits)

    def weights(self, state: SACState) -> dict[str, PyTree]:
        temperature = state.log_temperature.params
        return {
            "actor": state.actor.params,
            "critic": state.critics.trained.params,
            "log_temperature": temperature,
        }

    def with_weights(self, state: SACState, weights: dict[str, PyTree]) -> SACState:
        return SACState(
            Trained.of(weights["actor"]),
            Twins.of(weights["critic"]),
            Trained.of(weights["log_temperature"]),
        )

    def learn(
        self, state: SACState, batch: Transition, importance: Array, tick: Tick
    ) -> tuple[SACState, Array, Metrics]:
        lr, temperature = tick.hyper["lr"], jnp.exp(state.log_temperature.params)
        now_noise, next_noise = self.noise(tick, (2, len(importance)))
        next_q, next_entropy = self._expected(
            state.actor.params, state.critics.target, batch.next_obs, next_noise
        )
        target = batch.reward + batch.discount * (
            next_q + temperature * next_entropy
        )  # Eq. 3 and 5.
        critics, errors, metrics = state.critics.regressed(
            lambda params: self._q(params, batch.obs, batch.action), target, importance, lr
        )

        def actor_loss(params: PyTree) -> tuple[Array, tuple[Array, Array]]:  # Eq. 9.
            q, entropy = self._expected(params, critics.trained.params, batch.obs, now_noise)
            total = -(q + temperature * entropy).mean()
            return total, (total, entropy.mean())

        actor, (policy_loss, entropy), _ = state.actor.descended(actor_loss, lr)
        surplus = entropy - self._target_entropy(batch.obs, tick.hyper)  # Eq. 18.
        log_temperature, _, _ = state.log_temperature.descended(lambda x: (x * surplus, None), lr)
        metrics |= {
            "loss/policy": policy_loss,
            "loss/entropy": entropy,
            "train/temperature": temperature,
        }
        return (
            SACState(actor, critics.followed(tick.hyper["tau"]), log_temperature),
            errors,
            metrics,
        )

    @property
    def _discrete(self) -> bool:
        return isinstance(self.actor.space, Discrete)

    def _policy(self, params: PyTree, obs: Observation) -> PyTree:
        return self.actor.apply({"params": params}, obs)

    def _critic(self, params: PyTree, *inputs: PyTree) -> PyTree:
        return self.critic.apply({"params": params}, *inputs)

    def _q(self, params: PyTree, obs: Observation, action: Array) -> Array:
        return (
            chosen(self._critic(params, obs), action)
            if self._discrete
            else self._critic(params, obs, action)
        )

    def _expected(
        self, actor: PyTree, critics: PyTree, obs: Observation, noise: Array
    ) -> tuple[Array, Array]:
        """The lower critic's value and the entropy [B]: exact, or from one sampled action."""
        policy = self._policy(actor, obs)
        if self._discrete:
            values = lower(lambda params: self._critic(params, obs), critics)
            return (jax.nn.softmax(policy.logits) * values).sum(-1), policy.entropy()
        action = policy.sample(noise)
        return lower(
            lambda params: self._q(params, obs, action), critics
        ), -policy.log_prob_of_noise(noise)

    def _target_entropy(self, obs: Observation, hyper: dict[str, Array]) -> Array:
        if not self._discrete:
            return -hyper["target_entropy_scale"] * self.actor.space.size
        choices = self.actor.space.size if obs.legal is None else obs.legal.sum(-1)
        return hyper["target_entropy_share"] * jnp.log(choices).mean()
