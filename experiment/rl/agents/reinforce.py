"""REINFORCE (Williams 1992) with a learned baseline (Sutton and Barto 2018, section 13.4)."""

from typing import Annotated

from jax import Array
from pydantic import Field

from experiment.rl.agents.on_policy import OnPolicy, OnPolicyConfig, Sample, standardised
from experiment.rl.envs.base import Spaces
from experiment.rl.learner import Metrics
from experiment.rl.parts.networks import NetConfig, Policy, Value
from experiment.rl.settings import Hyper, Range, Whole


class ReinforceConfig(OnPolicyConfig):
    """The Monte Carlo policy gradient, for any actions."""

    lr: Annotated[Hyper, Range(zero=False)] = 3e-3
    """The learning rate"""
    rollout_steps: Whole = Field(500, ge=1, le=2**24)
    """Steps that each environment takes between updates; best an episode's length or more"""

    def build(self, net: NetConfig, spaces: Spaces) -> OnPolicy:
        return OnPolicy(self, Policy(net, spaces.actions), Value(net), objective)


def objective(log_prob: Array, batch: Sample, _: dict[str, Array]) -> tuple[Array, Metrics]:
    """log π(a|s) (G − b(s)), where G is the return from that step on."""
    return (log_prob * standardised(batch.advantage)).mean(), {}
