"""The settings of learning in a two-player game."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from experiment.rl.parts.schedules import Schedule
from experiment.rl.settings import AnyCase, Flag, Hyper, Range, Settings, Whole

MAX_POLICIES = 64
_NAME = re.compile(r"(?!best_|initial_|.*_\d+$)[A-Za-z]\w{0,40}", re.ASCII)
_RESERVED = ("self", "pool", "policy", "fresh", "objective")


class PolicyConfig(Settings):
    """One named policy."""

    seat: str = "both"
    """both; a seat's name; or victim or adversary, which mean both where the seats are alike"""
    start: str = "fresh"
    """fresh, a scripted player, or a run's policy as 12, 12:name or 12:name@best"""
    learns: Annotated[Literal["always", "first", "second", "attack", "never"], AnyCase] = "always"
    """In every burst, the first or second of each round, the closing attack, or never"""
    against: dict[str, Annotated[float, Field(ge=0, le=1e9)]] | None = None
    """Weights of its opponents: policies, scripted players, self, pool, or NAME:pool"""
    copies: Whole = Field(1, ge=1, le=MAX_POLICIES)
    """More than one makes a population of NAME1, NAME2 and so on"""
    greedy: Flag = False
    """For a frozen network: whether it plays without exploring"""
    source: dict[str, JsonValue] | None = None
    """Filled in from the run that `start` names: its game, algorithm, network and seat"""

    @field_validator("seat", "start", mode="before")
    @classmethod
    def _number_as_text(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @field_validator("learns", mode="before")
    @classmethod
    def _flag_as_word(cls, value: Any) -> Any:
        return {"true": "always", "false": "never"}.get(str(value).lower(), value)

    @field_validator("against", mode="before")
    @classmethod
    def _names_as_weights(cls, value: Any) -> Any:
        names = [value] if isinstance(value, str) else value
        return dict.fromkeys(map(str, names), 1.0) if isinstance(names, list) else value


class PlayConfig(Settings):
    """Who plays whom, and who learns when."""

    policies: dict[str, PolicyConfig] = Field(default_factory=lambda: {"main": PolicyConfig()})
    """By name"""
    main: str | None = None
    """The policy that gives the run its result; by default the first that learns"""
    pool_share: float = Field(0.5, ge=0, le=1)
    """In self-play, the share of games against past snapshots instead of the present self"""
    pool_size: Whole = Field(8, ge=1, le=1_000)
    """The latest snapshots that a pool holds"""
    snapshot_every: Whole = Field(25, ge=1, lt=2**31)
    """Iterations of a policy's learning between its snapshots"""
    pool_draw: Annotated[Literal["uniform", "winners"], AnyCase] = "uniform"
    """winners draws a snapshot in proportion to the square of its recent rate of wins"""
    burst: Whole = Field(0, ge=0, le=10**9)
    """Iterations in each of the first two bursts; with 0, all learn together"""
    burst_factor: float = Field(1.0, ge=1, le=1e6)
    """How much longer the bursts are in each round than in the last"""
    attack_share: Annotated[Hyper, Range(at_most=1)] = 0.25
    """The closing share of the steps in which only policies with learns=attack learn, if any do"""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.policies:
            if not _NAME.fullmatch(name) or name in _RESERVED:
                raise ValueError(
                    f"A policy cannot be named {name}. Use letters and digits, and none of: "
                    f"{', '.join(_RESERVED)}."
                )
        if sum(each.copies for each in self.policies.values()) > MAX_POLICIES:
            raise ValueError(f"There may be {MAX_POLICIES} policies at most.")
        if self.burst_factor != 1 and not (self.burst and self.burst_factor >= 1.001):
            raise ValueError("play.burst_factor must be 1, or at least 1.001 with a play.burst.")
        return self

    @field_validator("main")
    @classmethod
    def _first_that_learns(cls, main: str | None, info: ValidationInfo) -> str | None:
        """It is recorded, because a stored config does not keep the order of its keys."""
        learning = [
            name for name, x in info.data.get("policies", {}).items() if x.learns != "never"
        ]
        if main not in (None, *learning):
            raise ValueError(f"must name a policy that learns: {', '.join(learning)}")
        return main or next(iter(learning), None)

    def in_order(self) -> list[tuple[str, PolicyConfig]]:
        """The main one, and then the others by name."""
        return sorted(self.policies.items(), key=lambda each: (each[0] != self.main, each[0]))

    def inputs(self) -> dict[str, Hyper]:
        """What the program is told in each iteration."""
        attacks = any(each.learns == "attack" for each in self.policies.values())
        progress = Schedule("linear", (0.0, 1.0))
        return {"attack_share": self.attack_share, "progress": progress} if attacks else {}
