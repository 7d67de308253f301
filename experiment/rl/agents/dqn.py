"""Deep Q-learning (Mnih et al. 2015), with double targets and dueling heads as options."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field

from experiment.rl.agents.off_policy import OffPolicy, OffPolicyConfig
from experiment.rl.envs.base import Observation, Spaces, best_legal
from experiment.rl.learner import Metrics, PyTree, Tick
from experiment.rl.parts.descent import Trained
from experiment.rl.parts.exploration import Exploration, chosen, epsilon_greedy
from experiment.rl.parts.networks import ActionValues, NetConfig
from experiment.rl.parts.replay import Transition
from experiment.rl.parts.schedules import Schedule
from experiment.rl.settings import Flag, Hyper, Range, Whole


class DQNConfig(OffPolicyConfig):
    """Deep Q-learning, for discrete actions."""

    lr: Annotated[Hyper, Range(zero=False)] = 1e-3
    """The learning rate"""
    batch_size: Whole = Field(64, ge=1, le=2**24)
    """Transitions in each update"""
    updates_per_step: Annotated[Hyper, Range(at_most=10_000, zero=False)] = 0.25
    """Gradient updates per environment step"""
    tau: Annotated[Hyper, Range(at_most=1, zero=False)] = 0.01
    """How far the target network moves towards the trained one; 1 copies it"""
    target_every: Whole = Field(1, ge=1, lt=2**31)
    """Updates between moves of the target network"""
    epsilon: Annotated[Hyper, Range(at_most=1)] = Schedule("linear", (1.0, 0.05), (0, 20_000))
    """The chance of a random action"""
    double: Flag = True
    """The trained network chooses the next action, and the target network values it"""
    dueling: Flag = False
    """Learn a state's value and each action's advantage"""
    max_grad_norm: Annotated[Hyper, Range(zero=False)] = 10.0
    """Gradients are scaled down to at most this norm"""

    def build(self, net: NetConfig, spaces: Spaces) -> OffPolicy:
        space = self.discrete(spaces.actions)
        return OffPolicy(self, space, DQN(self, ActionValues(net, space.size, self.dueling)))


class DQNState(NamedTuple):
    q: Trained
    target: PyTree


def td_target(batch: Transition, choosing: Array, valuing: Array) -> Array:
    """The next action is the best by `choosing` [B, A], and is worth what `valuing` says."""
    next_action = best_legal(choosing, batch.next_obs.legal)
    return batch.reward + batch.discount * chosen(valuing, next_action)


@dataclass(frozen=True)
class DQN:
    config: DQNConfig
    network: ActionValues

    def init(self, key: Array, obs: Observation) -> DQNState:
        params = self.network.init(key, obs)["params"]
        return DQNState(Trained.of(params), params)

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> Exploration:
        return Exploration.drawn(tick.key, tick.hyper["epsilon"], batch_shape, self.network.actions)

    def act(self, state: DQNState, obs: Observation, noise: Exploration | None) -> Array:
        return epsilon_greedy(self._q(state.q.params, obs), obs.legal, noise)

    def weights(self, state: DQNState) -> dict[str, PyTree]:
        return {"q": state.q.params}

    def with_weights(self, state: DQNState, weights: dict[str, PyTree]) -> DQNState:
        return DQNState(state.q._replace(params=weights["q"]), weights["q"])

    def learn(
        self, state: DQNState, batch: Transition, importance: Array, tick: Tick
    ) -> tuple[DQNState, Array, Metrics]:
        valuing = self._q(state.target, batch.next_obs)
        choosing = self._q(state.q.params, batch.next_obs) if self.config.double else valuing
        target = td_target(batch, choosing, valuing)

        def loss(params: PyTree) -> tuple[Array, tuple[Array, Array]]:
            value = chosen(self._q(params, batch.obs), batch.action)
            total = (importance * optax.l2_loss(value, target)).mean()
            return total, (total, value)

        q, (total, value), norm = state.q.descended(
            loss, tick.hyper["lr"], tick.hyper["max_grad_norm"]
        )
        tau = jnp.where(
            (tick.iteration + 1) % self.config.target_every == 0, tick.hyper["tau"], 0.0
        )
        metrics: Metrics = {
            "loss/value": total,
            "loss/grad_norm": norm,
            "train/value": value.mean(),
        }
        return (
            DQNState(q, optax.incremental_update(q.params, state.target, tau)),
            jnp.abs(value - target),
            metrics,
        )

    def _q(self, params: PyTree, obs: Observation) -> PyTree:
        return self.network.apply({"params": params}, obs)
