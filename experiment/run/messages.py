"""What the supervisor and the training process say to each other.

Stored code is run against a newer supervisor, so this is a stored format: add a field only with a
default, and rename nothing.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Job:
    """What to compute."""

    layers: list[tuple[str, dict[str, Any]]]
    trains: bool = True
    """False only checks the config, for a run that is queued."""
    seeds: list[int] | None = None
    """In the place of the config's consecutive seeds."""
    budgets: list[tuple[int, int]] = field(default_factory=list)
    """For a run whose `steps` was changed: until which step each earlier value held."""
    initial_policy: bytes | None = None
    lanes: int = 0
    """The least width of vectorised seeds. Another width can give other bits."""
    pause_at_step: int | None = None
    stays: bool = False
    """Whether the process is to wait for another job, and keep what it has compiled."""
    lists_metrics: bool = False
    """Whether `Ready` is to name the metrics, even if that takes tracing."""


@dataclass(frozen=True)
class Go:
    """Train, and write checkpoints to `folder`."""

    folder: str
    checkpoints: dict[int, str]
    """By seed, the file in `folder` to go on from."""


@dataclass(frozen=True)
class Stop:
    """Save these seeds and end them; all, if None."""

    seeds: frozenset[int] | None = None


@dataclass(frozen=True)
class Accepted:
    """The config is valid."""

    config: dict[str, Any]
    seeds: list[int]


@dataclass(frozen=True)
class Ready:
    """The programs are compiled, and nothing stands in the way of creating the runs."""

    sources: list[tuple[str, str, str, bytes]]
    """Name, import path, place on disk and content."""
    modules: list[str]
    """The imported top-level modules."""
    machine: dict[str, Any]
    env_steps_per_iteration: int = 0
    env_steps: int = 0
    """Where each seed will end."""
    failure: str | None = None
    """The traceback, if building the programs raised."""
    metrics: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Progress:
    """A seed has taken `env_steps` in all."""

    seed: int
    env_steps: int
    metrics: dict[str, tuple[Any, Any, Any]]
    """Arrays of steps, values and times."""


@dataclass(frozen=True)
class Info:
    """Values for the seed's `info`."""

    seed: int
    values: dict[str, Any]


@dataclass(frozen=True)
class Artifact:
    seed: int
    name: str
    data: bytes


@dataclass(frozen=True)
class Saved:
    seed: int
    env_steps: int
    file: str
    sha256: str


@dataclass(frozen=True)
class Ended:
    seed: int
    status: str
    """Sacred's status, or PAUSED if a fresh process is to go on."""
    result: float | None = None
    reason: str | None = None
    exit_code: int | None = None


@dataclass(frozen=True)
class Refused:
    """Bad input."""

    message: str


@dataclass(frozen=True)
class Crashed:
    """An exception has ended every seed."""

    trace: str


@dataclass(frozen=True)
class Output:
    text: str


@dataclass(frozen=True)
class Idle:
    """The job is over, and the process can take another."""


@dataclass(frozen=True)
class Exited:
    exit_code: int
    """Negative for a signal."""


@dataclass(frozen=True)
class Restarted:
    """A new process goes on with a seed."""

    seed: int
    from_step: int
    exit_code: int


type Order = Go | Stop
type Event = (
    Accepted
    | Ready
    | Progress
    | Info
    | Artifact
    | Saved
    | Ended
    | Refused
    | Crashed
    | Output
    | Idle
    | Exited
    | Restarted
)
