"""Advantage actor-critic: A3C (Mnih et al. 2016) with environments that step together."""

from typing import Annotated

from jax import Array
from pydantic import Field

from experiment.rl.agents.on_policy import OnPolicy, OnPolicyConfig, Sample
from experiment.rl.envs.base import Spaces
from experiment.rl.learner import Metrics
from experiment.rl.parts.networks import NetConfig, Policy, Value
from experiment.rl.settings import Hyper, Range, Whole


class A2CConfig(OnPolicyConfig):
    """Advantage actor-critic, for any actions."""

    lr: Annotated[Hyper, Range(zero=False)] = 7e-4
    """The learning rate"""
    num_envs: Whole = Field(8, ge=1, le=2**24)
    """Environments that each seed steps together"""
    rollout_steps: Whole = Field(5, ge=1, le=2**24)
    """Steps that each environment takes between updates"""
    gae_lambda: Annotated[Hyper, Range(at_most=1)] = 1.0
    """1 gives the paper's n-step returns; less gives generalised advantages"""

    def build(self, net: NetConfig, spaces: Spaces) -> OnPolicy:
        return OnPolicy(self, Policy(net, spaces.actions), Value(net), objective)


def objective(log_prob: Array, batch: Sample, _: dict[str, Array]) -> tuple[Array, Metrics]:
    """log π(a|s) (R − V(s)), as in algorithm S3."""
    return (log_prob * batch.advantage).mean(), {}
