"""MetaGenRL's agent (Kirsch et al. 2020): TD3, with a policy that descends an objective."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from experiment.rl.agents.td3 import TD3, TD3State
from experiment.rl.envs.base import Observation
from experiment.rl.learner import Mean, Metrics, PyTree, Tick
from experiment.rl.parts import objective as objectives
from experiment.rl.parts.objective import Evidence, Objective, masked_mean
from experiment.rl.parts.replay import Replay, Segments, Transition
from experiment.rl.parts.returns import generalised_advantage
from experiment.rl.parts.rollout import Rollout

if TYPE_CHECKING:
    from experiment.rl.agents.metagenrl_config import MetaGenRLConfig


class MetaState(NamedTuple):
    td3: TD3State
    replay: Replay
    objective: PyTree | None
    """Frozen. A population keeps its own, shared one."""


@dataclass(frozen=True)
class MetaAgent:
    """An `Agent`. In a population it only remembers, and the population makes the updates."""

    config: MetaGenRLConfig
    td3: TD3
    in_population: bool = False

    @property
    def rollout_steps(self) -> int:
        return self.config.rollout_steps

    def init(self, key: Array, obs: Observation) -> MetaState:
        own_key, objective_key = jax.random.split(key)
        td3 = self.td3.init(own_key, obs)
        replay = Replay.empty(self.config.buffer_size, obs, self.td3.act(td3, obs, None))
        has_none = self.in_population or self.config.objective in ("td3", "reinforce")
        return MetaState(td3, replay, None if has_none else objectives.untrained(objective_key))

    def noise(self, tick: Tick, batch_shape: tuple[int, ...]) -> PyTree:
        # Warm-up and the policy never both decide an action, so they can share the key.
        random = jax.random.uniform(
            tick.key, (*batch_shape, self.td3.actor.space.size), minval=-1.0
        )
        return jnp.full(batch_shape, self.warms_up(tick)), random, self.td3.noise(tick, batch_shape)

    def act(self, state: MetaState, obs: Observation, noise: PyTree | None) -> Array:
        action = self.td3.act(state.td3, obs, noise and noise[2])
        return action if noise is None else jnp.where(noise[0][:, None], noise[1], action)

    def weights(self, state: MetaState) -> dict[str, PyTree]:
        return self.td3.weights(state.td3) | {"objective": state.objective}

    def with_weights(self, state: MetaState, weights: dict[str, PyTree]) -> MetaState:
        td3 = self.td3.with_weights(state.td3, weights)
        return MetaState(td3, state.replay, weights.get("objective"))

    def update(self, state: MetaState, rollout: Rollout, tick: Tick) -> tuple[MetaState, Metrics]:
        state = state._replace(replay=state.replay.added(rollout)[0])
        if self.in_population:
            return state, {}

        def learned(td3: TD3State, now: Tick) -> tuple[TD3State, Metrics]:
            due = self.is_due(tick, now, self.config.policy_delay)
            return self.round(td3, state.replay, state.objective, now, due, 1.0)

        td3, metrics = self.rounds(learned, state.td3, tick)
        return state._replace(td3=td3), metrics

    def rounds(
        self, one: Callable[[PyTree, Tick], tuple[PyTree, Metrics]], state: PyTree, tick: Tick
    ) -> tuple[PyTree, Metrics]:
        """All that follow a rollout. `one` gets a tick that counts rounds, and gives `Mean`s."""
        count = self.config.rounds
        ticks = (tick.iteration * count + jnp.arange(count), jax.random.split(tick.key, count))
        state, metrics = jax.lax.scan(lambda x, now: one(x, Tick(*now, tick.hyper)), state, ticks)
        updates = (tick.iteration + 1.0) * count
        return state, jax.tree.map(jnp.sum, metrics) | {"train/updates": updates}

    def warms_up(self, tick: Tick) -> Array:
        config = self.config
        return tick.iteration < config.warmup_steps // (config.num_envs * config.rollout_steps)

    def is_due(self, rollout: Tick, round: Tick, delay: int) -> Array:
        is_free = ~self.warms_up(rollout) | self.config.learns_in_warmup
        return is_free & ((round.iteration + 1) % delay == 0)

    def round(
        self,
        td3: TD3State,
        replay: Replay,
        objective: PyTree,
        tick: Tick,
        due: Array,
        share: Array | float,
    ) -> tuple[TD3State, Metrics]:
        """Update the critics, and if `due` the policy, of whose loss the objective is `share`."""
        hyper, (sample_key, noise_key) = tick.hyper, jax.random.split(tick.key)
        segments = self.sampled(replay, sample_key)
        steps, valid = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), segments)
        discount = jnp.where(steps.terminated, 0.0, hyper["gamma"])
        batch = Transition(steps.obs, steps.action, steps.reward, discount, steps.next_obs)
        td3, _, metrics = self.td3.criticised(
            td3, batch, valid / valid.mean(), tick._replace(key=noise_key), hyper["critic_lr"]
        )

        def improved(td3: TD3State) -> tuple[TD3State, Array]:
            evidence = self.evidence(td3, segments)

            def loss(actor: PyTree) -> Array:
                own = self._loss(actor, td3, objective, segments, evidence, hyper)
                if not (self.in_population and self.config.blend_steps):
                    return own
                return share * own - (1 - share) * self._worth(actor, td3, segments)

            return self.td3.improved(td3, loss, hyper, hyper["max_grad_norm"])

        def waiting(td3: TD3State) -> tuple[TD3State, Array]:
            """In the warm-up the targets follow, though the policy is frozen."""
            is_turn = (tick.iteration + 1) % self.config.policy_delay == 0
            return td3._replace(critics=td3.critics.followed(is_turn * hyper["tau"])), jnp.zeros(())

        td3, loss = jax.lax.cond(due, improved, waiting, td3)
        means: Metrics = {name: Mean(x, jnp.ones(())) for name, x in metrics.items()}  # type: ignore[arg-type]
        return td3, means | {"loss/policy": Mean(loss, due * 1.0)}

    def sampled(self, replay: Replay, key: Array, batches: int = 1) -> Segments:
        places = jax.random.randint(key, (batches * self.config.batch_size,), 0, replay.filled)
        return replay.segments(places, self.config.num_envs, self.config.segment_steps)

    def evidence(self, td3: TD3State, segments: Segments) -> Evidence:
        steps, valid = segments
        features = jnp.concatenate([steps.obs.features[:1], steps.next_obs.features])
        value = jax.lax.stop_gradient(self._values(td3.actor.params, td3, features))
        return Evidence(steps.action, steps.reward, steps.terminated, value, valid)

    def meta_loss(
        self, objective: PyTree, td3: TD3State, segments: Segments, hyper: dict[str, Array]
    ) -> Array:
        """Minus the critic's value of the policy after one step down the objective (eq. 6).

        The step is taken on the first half of the segments, and judged on all.
        """
        half = jax.tree.map(lambda x: x[:, : x.shape[1] // 2], segments)
        evidence = self.evidence(td3, half)

        def summed(actor: PyTree) -> Array:
            action = self._actions(actor, half.steps.obs.features)
            return jnp.sum(jnp.asarray(Objective().apply({"params": objective}, action, evidence)))

        grads, rate = jax.grad(summed)(td3.actor.params), hyper["inner_lr"]
        if self.config.inner_step == "normalised":
            rate = rate * jax.lax.rsqrt(optax.tree.norm(grads, squared=True) + 1e-12)
        return -self._worth(optax.tree.add_scale(td3.actor.params, -rate, grads), td3, segments)

    def _loss(
        self,
        actor: PyTree,
        td3: TD3State,
        objective: PyTree,
        segments: Segments,
        evidence: Evidence,
        hyper: dict[str, Array],
    ) -> Array:
        if self.config.objective == "td3":
            return -self._worth(actor, td3, segments)
        action = self._actions(actor, segments.steps.obs.features)
        if self.config.objective == "reinforce":
            losses = ((action - evidence.taken) ** 2).mean(-1) * _advantages(evidence, hyper)
        else:
            losses = jnp.asarray(Objective().apply({"params": objective}, action, evidence))
        return masked_mean(losses, evidence.valid)

    def _worth(self, actor: PyTree, td3: TD3State, segments: Segments) -> Array:
        return masked_mean(self._values(actor, td3, segments.steps.obs.features), segments.valid)

    def _actions(self, actor: PyTree, features: Array) -> Array:
        """For features [T, B, ...]."""
        action = self.td3.action(actor, Observation(jax.lax.collapse(features, 0, 2)))
        return action.reshape(*features.shape[:2], -1)

    def _values(self, actor: PyTree, td3: TD3State, features: Array) -> Array:
        obs = Observation(jax.lax.collapse(features, 0, 2))
        return self.td3.value(td3, actor, obs).reshape(features.shape[:2])


def _advantages(evidence: Evidence, hyper: dict[str, Array]) -> Array:
    _, reward, terminated, value, valid = evidence
    is_last = ~jnp.concatenate([valid[1:], jnp.zeros_like(valid[:1])])
    return generalised_advantage(
        reward, value[:-1], value[1:], terminated, is_last, hyper["gamma"], hyper["gae_lambda"]
    )
