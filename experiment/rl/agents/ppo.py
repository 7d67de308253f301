"""Proximal policy optimisation with a clipped objective (Schulman et al. 2017)."""

from functools import partial
from typing import Annotated, ClassVar, Self

import jax.numpy as jnp
from jax import Array
from pydantic import Field, model_validator

from experiment.errors import InputError
from experiment.rl.agents.on_policy import OnPolicy, OnPolicyConfig, Sample, standardised
from experiment.rl.agents.reuse import Reusing
from experiment.rl.envs.base import MultiDiscrete, Spaces
from experiment.rl.learner import Metrics
from experiment.rl.parts.minibatches import minibatch_indices
from experiment.rl.parts.networks import NetConfig, Policy, Value
from experiment.rl.settings import Hyper, Range, Whole

MAX_SAMPLES_PER_ITERATION = 2**31 - 1


class PPOConfig(OnPolicyConfig):
    """Proximal policy optimisation, for any actions."""

    least_iteration_steps: ClassVar[int] = 1

    epochs: Whole = Field(4, ge=1, le=10_000)
    """Passes over each rollout"""
    minibatches: Whole = Field(4, ge=1)
    """Gradient updates in each pass"""
    gae_lambda: Annotated[Hyper, Range(at_most=1)] = 0.95
    """How far advantages look ahead: 0 is one step, 1 the whole rollout"""
    clip: Annotated[Hyper, Range(zero=False)] = 0.2
    """How far an action's probability ratio may leave 1 and still be rewarded"""
    value_clip: float | None = Field(None, gt=0)
    """How far a value may move in an iteration and still be rewarded; by default any distance"""
    weight_decay: float = Field(0.0, ge=0)
    """This much of each weight is added to its gradient"""
    reuse: Whole = Field(1, ge=1, le=1_000)
    """How many of the latest rollouts each iteration learns from"""
    epsilon: float = Field(0.0, ge=0, lt=1)
    """The chance of a uniformly random action while learning"""

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        batch_size = self.num_envs * self.rollout_steps
        batch = f"algo.num_envs × algo.rollout_steps = {batch_size}"
        if batch_size % self.minibatches or batch_size < 2 * self.minibatches:
            raise ValueError(
                f"algo.minibatches={self.minibatches} must divide {batch} "
                "into equal parts of two or more steps."
            )
        if batch_size * self.epochs * self.reuse > MAX_SAMPLES_PER_ITERATION:
            raise ValueError(
                f"{batch} cannot fit in memory: times algo.epochs, it must stay below 2^31."
            )
        return self

    def build(self, net: NetConfig, spaces: Spaces) -> OnPolicy | Reusing:
        batches = partial(minibatch_indices, epochs=self.epochs, minibatches=self.minibatches)
        networks = (Policy(net, spaces.actions), Value(net))
        agent = OnPolicy(self, *networks, objective, batches, self.value_clip, self.weight_decay)
        if self.epsilon and isinstance(spaces.actions, MultiDiscrete):
            raise InputError("algo.epsilon needs actions that are one choice, or continuous.")
        return Reusing(agent, self.reuse, self.epsilon) if self.reuse > 1 or self.epsilon else agent


def clipped_surrogate(ratio: Array, advantage: Array, clip: Array | float) -> Array:
    """The objective to maximise (eq. 7). Arrays have shape [B]."""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage).mean()


def objective(log_prob: Array, batch: Sample, hyper: dict[str, Array]) -> tuple[Array, Metrics]:
    log_ratio = log_prob - batch.log_prob
    ratio = jnp.exp(log_ratio)
    advantage = standardised(batch.advantage) * (1.0 if batch.weight is None else batch.weight)
    return clipped_surrogate(ratio, advantage, hyper["clip"]), {
        "loss/approx_kl": (ratio - 1 - log_ratio).mean(),
        "loss/clip_fraction": (jnp.abs(ratio - 1) > hyper["clip"]).mean(),
    }
