"""MetaGenRL's settings. The defaults are a small recipe; the preset `paper` has the paper's."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from experiment.rl.agents.base import AgentConfig
from experiment.rl.agents.metagenrl import MetaAgent
from experiment.rl.agents.td3 import TD3
from experiment.rl.envs.base import Spaces
from experiment.rl.parts.networks import ActionValue, DeterministicPolicy, NetConfig
from experiment.rl.settings import AnyCase, Flag, Hyper, Range, Whole

BUILT_IN_OBJECTIVES = ("untrained", "td3", "reinforce")


class MetaGenRLConfig(AgentConfig):
    """A population learns a loss for policies, with which a new agent can then train."""

    least_iteration_steps: ClassVar[int] = 1

    objective: str | None = None
    """Train one agent with this: a run as 12 or 12@STEP, untrained, td3 or reinforce"""
    envs: tuple[str, ...] = Field(("gymnax/Pendulum-v1", "point_mass"), min_length=1, max_length=64)
    """Meta-training: the environments that the agents are spread over"""
    agents: Whole = Field(6, ge=1, le=10_000)
    """Meta-training: the size of the population"""
    devices: Whole = Field(1, ge=1)
    """Meta-training: the devices that each environment's agents are sharded over"""
    keep_replay: Flag = False
    """Meta-training: store the replay buffers with the policies, for a later run to restore"""
    num_envs: Whole = Field(1, ge=1, le=2**24)
    """Environments that each agent steps together"""
    rollout_steps: Whole = Field(200, ge=1, le=2**24)
    """Steps that each environment takes between updates"""
    updates_per_step: float = Field(1.0, gt=0, le=10_000)
    """Rounds of updates per environment step"""
    batch_size: Whole = Field(16, ge=1, le=2**24)
    """Segments in each update"""
    segment_steps: Whole = Field(10, ge=1, le=10_000)
    """Consecutive steps in a segment"""
    buffer_size: Whole = Field(50_000, ge=1, le=2**30)
    """The latest steps that each agent keeps"""
    warmup_steps: Whole = Field(1_000, ge=0, le=2**30)
    """Steps of random actions"""
    learns_in_warmup: Flag = False
    """Whether the policies and the objective learn in those steps too, as the critics do"""
    lr: Annotated[Hyper, Range(zero=False)] = 1e-4
    """The policies' learning rate"""
    critic_lr: Annotated[Hyper, Range(zero=False)] = 1e-3
    """The critics' learning rate"""
    objective_lr: Annotated[Hyper, Range()] = 1e-3
    """The objective's learning rate"""
    gamma: Annotated[Hyper, Range(at_most=1)] = 0.95
    """The discount per step"""
    tau: Annotated[Hyper, Range(at_most=1, zero=False)] = 0.02
    """How far the target networks move towards the trained ones in an update"""
    exploration_noise: Annotated[Hyper, Range()] = 0.5
    """The deviation of the noise on actions, whose range counts as [-1, 1]"""
    target_noise: Annotated[Hyper, Range()] = 0.2
    """The deviation of the noise on the target's next action"""
    target_noise_clip: Annotated[Hyper, Range()] = 0.5
    """The most that this noise may be"""
    max_grad_norm: Annotated[Hyper, Range(zero=False)] = 1.0
    """A policy's gradient, and each agent's meta-gradient, is scaled down to at most this norm"""
    gae_lambda: Annotated[Hyper, Range(at_most=1)] = 0.97
    """objective=reinforce: how far advantages look ahead"""
    policy_delay: Whole = Field(2, ge=1, lt=2**31)
    """Rounds for each update of the policies and the targets"""
    objective_delay: Whole = Field(2, ge=1, lt=2**31)
    """Meta-training: rounds for each update of the objective"""
    blend_steps: Whole = Field(0, ge=0, lt=2**31)
    """Meta-training: steps over which the objective takes over from TD3's loss"""
    inner_step: Annotated[Literal["normalised", "plain"], AnyCase] = "normalised"
    """Meta-training: whether the step that is differentiated has a fixed length"""
    inner_lr: Annotated[Hyper, Range(zero=False)] = 0.01
    """Meta-training: that length, or the rate of a plain step on the summed loss"""
    reset_every: Whole = Field(400, ge=0, lt=2**31)
    """Meta-training: steps after which a policy starts afresh; 0 is never"""

    @field_validator("objective", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return str(value).lower() if type(value) in (int, str) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.objective and not (
            self.objective in BUILT_IN_OBJECTIVES or re.fullmatch(r"\d+(@\w+)?", self.objective)
        ):
            raise ValueError(
                f"algo.objective must be 12, 12@STEP, or one of: {', '.join(BUILT_IN_OBJECTIVES)}."
            )
        if self.normalise_observations or self.normalise_rewards:
            raise ValueError(
                "metagenrl cannot normalise observations or rewards, since it has a replay."
            )
        if self.buffer_size < self.num_envs * self.rollout_steps:
            raise ValueError(
                "algo.buffer_size must be at least algo.num_envs × algo.rollout_steps."
            )
        if self.objective is None:
            self._check_population()
        return self

    def _check_population(self) -> None:
        if len(set(self.envs)) < len(self.envs) or self.agents < len(self.envs):
            raise ValueError("algo.envs must all differ, and algo.agents be at least as many.")
        if any(count % self.devices for count in self.agents_by_env.values()):
            raise ValueError("algo.devices must divide the number of agents in each environment.")

    @property
    def agents_by_env(self) -> dict[str, int]:
        return {env: len(range(n, self.agents, len(self.envs))) for n, env in enumerate(self.envs)}

    @property
    def rounds(self) -> int:
        """After each rollout."""
        return max(1, round(self.updates_per_step * self.num_envs * self.rollout_steps))

    def build(self, net: NetConfig, spaces: Spaces) -> MetaAgent:
        space = self.bounded(spaces.actions)
        return MetaAgent(
            self,
            TD3(
                self.policy_delay,
                DeterministicPolicy(net, space, output_gain=0.14),
                ActionValue(net),
            ),
        )
