"""The whole config of a launch."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, SerializeAsAny, field_validator, model_validator

from experiment.config.warm_start import WarmStartConfig
from experiment.rl.agents.base import AgentConfig
from experiment.rl.agents.metagenrl_config import MetaGenRLConfig
from experiment.rl.learners.play_config import PlayConfig
from experiment.rl.learners.single import EvalConfig
from experiment.rl.parts.networks import NetConfig
from experiment.rl.settings import AnyCase, Hyper, Settings, Whole

MAX_SEED = 2**32 - 1
Seconds = Annotated[float, Field(gt=0, le=10**9, strict=True)]


class EnvConfig(Settings):
    """Which environment, and how it is set up."""

    name: str
    """The environment"""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments of the environment's constructor, or gymnax parameters"""


class CheckpointConfig(Settings):
    """What is saved while a run trains."""

    every_seconds: Seconds = 60
    """The most work that a crash may cost"""
    policy_every: Whole = Field(0, ge=0, le=10**15)
    """Environment steps between policies kept as a history; 0 keeps only the last and the best"""


class SupervisorConfig(Settings):
    """How the training process is looked after."""

    max_restarts: Whole = Field(10, ge=0, le=10**6)
    """How often a process that is killed or hangs is restarted from its checkpoint"""
    hang_seconds: Seconds = 900
    """A process hangs if it is silent for this long, and ten times as long as it ever was before"""
    fresh_process_every: Whole = Field(0, ge=0, le=10**15)
    """Iterations after which a new process takes over, for simulators that leak; 0 is never"""


class NotifyConfig(Settings):
    """Messages to the addresses in ROLLBOOK_NOTIFY, besides the one at the end."""

    every: Whole = Field(0, ge=0, le=10**15)
    """Iterations between messages on progress; 0 is never"""


class Config(Settings):
    """Everything that decides what a launch computes."""

    algo: SerializeAsAny[AgentConfig]
    env: EnvConfig
    net: NetConfig = NetConfig()
    eval: EvalConfig = EvalConfig()
    warm_start: WarmStartConfig = WarmStartConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    supervisor: SupervisorConfig = SupervisorConfig()
    notify: NotifyConfig = NotifyConfig()
    steps: Whole = Field(500_000, ge=1, le=10**15)
    """Environment steps per seed, rounded up to whole iterations"""
    seed: Whole = Field(0, ge=0, le=MAX_SEED)
    """The first seed"""
    seeds: Whole = Field(1, ge=1, le=10_000)
    """How many consecutive seeds; each is a run of its own"""
    group: str | None = Field(None, min_length=1, max_length=200)
    """A name for these runs"""
    parallel: Annotated[Literal["auto", "threads", "vmap"], AnyCase] = "auto"
    """How seeds share the machine; auto is threads on a CPU and vmap on an accelerator"""

    @field_validator("group", mode="before")
    @classmethod
    def _number_as_name(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @model_validator(mode="after")
    def _check_seeds(self) -> Self:
        if self.seed + self.seeds - 1 > MAX_SEED:
            raise ValueError(f"seed + seeds must not pass {MAX_SEED + 1}.")
        return self

    @property
    def seed_range(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def recorded(self) -> dict[str, Any]:
        """Plain values that give one of these runs again, once its own `seed` is put in."""
        return self.model_dump(mode="json", exclude={"seeds"})

    def static(self) -> dict[str, Any]:
        """The settings that are compiled into the programs."""
        inputs = {"algo": set(self.algo.hyperparameters()), "eval": {"every"}}
        return self.model_dump(mode="json", include={"algo", "env", "net", "eval"}, exclude=inputs)

    def inputs(self) -> dict[str, Hyper]:
        """The settings that the programs are given in each iteration."""
        return self.algo.hyperparameters()

    @property
    def shards(self) -> int | None:
        """The devices that one seed's state is spread over. None if it can never be spread."""
        return None

    def env_names(self) -> tuple[str, ...]:
        return (self.env.name,)

    def agent_code(self) -> list[str]:
        """The names of every algorithm and kind of network that the run uses."""
        return [self.algo.name, self.net.kind]


class PopulationConfig(Config):
    """The config of a launch that learns an objective."""

    algo: SerializeAsAny[MetaGenRLConfig]

    @property
    def shards(self) -> int:
        return self.algo.devices

    def env_names(self) -> tuple[str, ...]:
        return self.algo.envs


class GameConfig(Config):
    """The config of a launch whose environment is a two-player game."""

    play: PlayConfig = PlayConfig()

    def static(self) -> dict[str, Any]:
        return super().static() | self.play.model_dump(mode="json", exclude={"attack_share"})

    def inputs(self) -> dict[str, Hyper]:
        return super().inputs() | self.play.inputs()

    def agent_code(self) -> list[str]:
        sources: list[Any] = [each.source for each in self.play.policies.values() if each.source]
        names = [(x.get("algo", {}).get("name"), x.get("net", {}).get("kind")) for x in sources]
        return [*super().agent_code(), *(str(name) for pair in names for name in pair)]
