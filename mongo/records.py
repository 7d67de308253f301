"""The parts of a run's record, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from mongo.store import Document

FORMAT = 1
"""The version of what we add to Sacred's schema: the `rollbook` field and `metric_chunks`."""


@dataclass(frozen=True)
class Code:
    """What a run executed."""

    sources: Mapping[str, bytes]
    import_paths: Mapping[str, str] = field(default_factory=dict)
    """For a source whose name differs from it, the path at which Python would import it."""
    packages: Sequence[str] = ()
    """As `name==version`."""


@dataclass(frozen=True)
class Launch:
    """What the runs of one launch have in common. The dictionaries are Sacred's."""

    experiment: Document
    code: Code
    command: str
    host: Document
    meta: Document
    time: datetime
    queued: bool
    parents: Sequence[int] = ()


class Attempt(NamedTuple):
    """One process's stretch of a run. It replaces whatever came after `from_step` before."""

    id: str
    from_step: int
    start_time: datetime
    reason: str
    """start, resume, restart, or refresh for a planned fresh process."""
    code: str
    """stored or current."""
    machine: Document
    stop_time: datetime | None = None
    status: str | None = None
    exit_code: int | None = None
    last_output: str | None = None


class Budget(NamedTuple):
    """Up to `until_step`, the run was planned for `steps`, which its schedules followed."""

    until_step: int
    steps: int


class Checkpoint(NamedTuple):
    """Names a checkpoint's file."""

    env_steps: int
    sha256: str
    file: Any
    """Its id in GridFS, or its name in the spool."""


class Ending(NamedTuple):
    """How a run ended."""

    status: str
    time: datetime
    result: Any = None
    fail_trace: Sequence[str] | None = None


@dataclass(frozen=True)
class Past:
    """What a run that is taken up again brings with it."""

    run_id: int
    seen: Document
    """The fields by which a change since the run was read can be told."""
    attempts: Sequence[Attempt]
    budgets: Sequence[Budget]
    checkpoints: Sequence[Checkpoint]
    output: str
    base_dir: str
    imported: bool
    launch: str
    """The same for runs that were created together."""

    @property
    def from_step(self) -> int:
        """The step of the last checkpoint, from which the run goes on."""
        return self.checkpoints[-1].env_steps if self.checkpoints else 0
