"""Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018, algorithm 1)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field

from experiment.rl.agents.off_policy import OffPolicy, OffPolicyConfig
from experiment.rl.envs.base import Observation, Spaces
from experiment.rl.learner import Mean, Metrics, PyTree, Tick
from experiment.rl.parts.descent import Trained
from experiment.rl.parts.networks import ActionValue, DeterministicPolicy, NetConfig
from experiment.rl.parts.replay import Transition
from experiment.rl.parts.twin_critics import Twins, lower
from experiment.rl.settings import Hyper, Range, Whole


class TD3Config(OffPolicyConfig):
    """Twin delayed DDPG, for bounded continuous actions."""

    lr: Annotated[Hyper, Range(zero=False)] = 1e-3
    """The learning rate"""
    exploration_noise: Annotated[Hyper, Range()] = 0.1
    """The deviation of the noise on actions, whose range counts as [-1, 1]"""
    target_noise: Annotated[Hyper, Range()] = 0.2
    """The deviation of the noise on the target's next action"""
    target_noise_clip: Annotated[Hyper, Range()] = 0.5
    """The most that this noise may be"""
    policy_delay: Whole = Field(2, ge=1, lt=2**31)
    """Updates of the critics for each one of the actor and the targets"""

    def build(self, net: NetConfig, spaces: Spaces) -> OffPolicy:
        space = self.bounded(spaces.actions)
        return OffPolicy(
            self, space, TD3(self.policy_delay, DeterministicPolicy(net, space), ActionValue(net))
        )


class TD3State(NamedTuple):
    actor: Trained
    target_actor: PyTree
    critics: Twins


@dataclass(frozen=True)
class TD3:
    policy_delay: int
    actor: DeterministicPolicy
    critic: ActionValue

    def init(self, key: Array, obs: Observation) -> TD3State:
        actor_key, *keys = jax.random.split(key, 3)
        actor = self.actor.init(actor_key, obs)["params"]
        first, second = (
            self.critic.init(each, obs, self.action(actor, obs))["params"] for each in keys
        )
        return TD3State(Trained.of(actor), actor, Twins.of({"first": first, "second": second}))

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> Array:
        draws = jax.random.normal(tick.key, (*batch_shape, self.actor.space.size))
        return tick.hyper["exploration_noise"] * draws

    def act(self, state: TD3State, obs: Observation, noise: Array | None) -> Array:
        action = self.action(state.actor.params, obs)
        return action if noise is None else jnp.clip(action + noise, -1, 1)

    def weights(self, state: TD3State) -> dict[str, PyTree]:
        return {"actor": state.actor.params, "critic": state.critics.trained.params}

    def with_weights(self, state: TD3State, weights: dict[str, PyTree]) -> TD3State:
        return TD3State(Trained.of(weights["actor"]), weights["actor"], Twins.of(weights["critic"]))

    def learn(
        self, state: TD3State, batch: Transition, importance: Array, tick: Tick
    ) -> tuple[TD3State, Array, Metrics]:
        state, errors, metrics = self.criticised(state, batch, importance, tick, tick.hyper["lr"])

        def improved(state: TD3State) -> tuple[TD3State, Array]:
            return self.improved(
                state, lambda x: -self.value(state, x, batch.obs).mean(), tick.hyper
            )

        due = (tick.iteration + 1) % self.policy_delay == 0
        state, policy_loss = jax.lax.cond(
            due, improved, lambda state: (state, jnp.zeros(())), state
        )
        return state, errors, metrics | {"loss/policy": Mean(policy_loss, due.astype(int))}

    def criticised(
        self, state: TD3State, batch: Transition, importance: Array, tick: Tick, lr: Array
    ) -> tuple[TD3State, Array, Metrics]:
        """One update of the critics."""
        hyper, limit = tick.hyper, tick.hyper["target_noise_clip"]
        noise = jnp.clip(
            hyper["target_noise"] * jax.random.normal(tick.key, batch.action.shape), -limit, limit
        )
        next_action = jnp.clip(self.action(state.target_actor, batch.next_obs) + noise, -1, 1)
        next_q = lower(
            lambda params: self._q(params, batch.next_obs, next_action), state.critics.target
        )
        critics, errors, metrics = state.critics.regressed(
            lambda params: self._q(params, batch.obs, batch.action),
            batch.reward + batch.discount * next_q,
            importance,
            lr,
        )
        return state._replace(critics=critics), errors, metrics

    def improved(
        self,
        state: TD3State,
        loss: Callable[[PyTree], Array],
        hyper: dict[str, Array],
        max_norm: Array | None = None,
    ) -> tuple[TD3State, Array]:
        """One step of the actor down `loss`, which the targets follow."""
        actor, total, _ = state.actor.descended(lambda x: (loss(x),) * 2, hyper["lr"], max_norm)
        target_actor = optax.incremental_update(actor.params, state.target_actor, hyper["tau"])
        return TD3State(actor, target_actor, state.critics.followed(hyper["tau"])), total

    def value(self, state: TD3State, actor: PyTree, obs: Observation) -> Array:
        """What the first critic makes of this actor's actions."""
        return self._q(state.critics.trained.params["first"], obs, self.action(actor, obs))

    def action(self, params: PyTree, obs: Observation) -> PyTree:
        return self.actor.apply({"params": params}, obs)

    def _q(self, params: PyTree, obs: Observation, action: Array) -> PyTree:
        return self.critic.apply({"params": params}, obs, action)
