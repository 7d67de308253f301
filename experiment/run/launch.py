"""The one path of every launch: start the training process, open the record, and supervise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple

from experiment.errors import InputError
from experiment.run.messages import Job, Ready, Saved
from experiment.run.processes import Place, Standby
from experiment.run.supervisor import Supervisor

if TYPE_CHECKING:
    from mongo.records import Past
    from mongo.spool import Spool


@dataclass(frozen=True)
class Options:
    """How to launch. None of it changes what is computed."""

    url: str | None = None
    name: str | None = None
    comment: str | None = None
    queue: bool = False
    unobserved: bool = False
    enforce_clean: bool = False
    inline: bool = False
    debug: bool = False
    progress_on_stderr: bool = False
    quiet: bool = False
    notifies: bool = True
    meta: Mapping[str, Any] = field(default_factory=dict)
    """For Sacred's `meta`."""
    token: str | None = None
    """Names the launch, so that repeating it creates no second run for a seed."""
    standby: Standby | None = None
    leave: Event | None = None
    """A worker's signal to stop. Its runs then go back into the queue."""


@dataclass(frozen=True)
class Continuation:
    """Stored runs to go on with. Their checkpoints are in the spool's folder."""

    spool: Spool
    pasts: Mapping[int, Past]
    saved: Mapping[int, Saved]
    place: Place
    notes: list[str] = field(default_factory=list)
    """Lines for the runs' output."""
    code_is_new: bool = False


class Outcome(NamedTuple):
    """How one seed's run stands when its launch is over."""

    id: int | None
    """None if the run is not in a database."""
    seed: int
    status: str
    result: float | None
    env_steps: int
    reason: str | None = None


class Launched(NamedTuple):
    outcomes: list[Outcome]
    exit_status: int


def checked(job: Job, standby: Standby) -> Ready:
    """Check a job that does not train, and store nothing. Bad input raises InputError."""
    with Supervisor(job, standby=standby) as supervisor:
        supervisor.accepted()
        if (ready := supervisor.ready()).failure:
            raise InputError(f"The run could not start.\n{ready.failure}")
        return ready


def launch(job: Job, options: Options, continuation: Continuation | None = None) -> Launched:
    """Run a job to its end. Bad input raises InputError before any run is created."""
    place = continuation.place if continuation else None
    with Supervisor(
        job, place, inline=options.inline, debug=options.debug, standby=options.standby
    ) as supervisor:
        # Sacred and PyMongo are imported while the training process imports JAX.
        from experiment.run.session import Session

        return Session(supervisor, job, options, continuation).run()
