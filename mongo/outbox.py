"""Collecting what a launch's runs produce into batches. Runs are known by their seeds here.

A batch is one BSON document, which `delivery` applies. It needs no database, so that a run can
start and go on without one.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from threading import Lock
from typing import Any

import bson
from bson.errors import BSONError

from mongo import creating, series
from mongo.files import File
from mongo.leases import this_process
from mongo.records import Attempt, Checkpoint, Code, Ending, Launch, Past
from mongo.series import Points
from mongo.store import Document

# A chunk with fewer points is rewritten as it grows, so a slow metric makes few documents.
_FULL_CHUNK_POINTS = 256
_MAX_VALUE_BYTES = 4 * 2**20


@dataclass
class _Tail:
    """The end of one attempt's series, from `position` on."""

    position: int = 0
    parts: list[Points] = field(default_factory=list)
    grown: bool = False


@dataclass
class _Run:
    """What is not in a batch yet."""

    attempt: str = ""
    tails: dict[tuple[str, str], _Tail] = field(default_factory=lambda: defaultdict(_Tail))
    fields: Document = field(default_factory=dict)
    artifacts: dict[str, File] = field(default_factory=dict)
    resources: set[tuple[str, str]] = field(default_factory=set)
    checkpoint: Checkpoint | None = None
    ending: Document | None = None


class Outbox:
    """Safe to use from several threads. What comes for a run after its last batch is dropped."""

    def __init__(self, owner: str, seeds: Sequence[int]) -> None:
        self._owner = owner
        self._lock = Lock()
        self._runs = {seed: _Run() for seed in seeds}
        self._opening: Document = {}

    def create(self, launch: Launch, config: Document) -> None:
        """Make new runs."""
        shared = creating.new_run(launch, self._owner)
        shared["rollbook"] |= {} if launch.queued else this_process()
        configs = [config | {"seed": seed} for seed in self._runs]
        self._opening = {"sources": _sources(launch.code), "new": shared, "configs": configs}

    def take_over(
        self, pasts: Mapping[int, Past], launch: Launch, config: Document, *, code_is_new: bool
    ) -> None:
        """Continue stored runs, perhaps with other code. One that has changed since is left."""
        ours = {"owner": self._owner, **this_process()}
        code, claims = launch.code if code_is_new else None, []
        for seed, past in pasts.items():
            from_step = past.from_step
            state = ours | {
                "env_steps": from_step,
                "budgets": [each._asdict() for each in past.budgets],
                "checkpoints": [each._asdict() for each in past.checkpoints],
            }
            fields = {f"rollbook.{name}": value for name, value in state.items()}
            fields |= {} if past.attempts else {"host": launch.host}
            later = code and {"from_step": from_step, **creating.code_document(code)}
            claims.append(
                {
                    "seen": {"_id": past.run_id, **past.seen},
                    "fields": fields | {"config": config | {"seed": seed}},
                    "code": later,
                }
            )
        self._opening = {"sources": _sources(code) if code else [], "claims": claims}

    def set_attempts(self, seed: int, attempts: Sequence[Attempt]) -> None:
        """List the run's attempts. Points from now on belong to the last."""
        with self._lock:
            self._run(seed).attempt = attempts[-1].id
            self._run(seed).fields |= _attempts_field(attempts)

    def add_points(self, seed: int, name: str, points: Points) -> None:
        with self._lock:
            tail = self._run(seed).tails[name, self._run(seed).attempt]
            tail.parts.append(points)
            tail.grown = True

    def advance(self, seed: int, env_steps: int) -> None:
        with self._lock:
            self._run(seed).fields["rollbook.env_steps"] = env_steps

    def set_info(self, seed: int, info: Document) -> None:
        with self._lock:
            self._run(seed).fields |= _info_fields(info)

    def set_output(self, seed: int, output: str) -> None:
        with self._lock:
            self._run(seed).fields["captured_out"] = output

    def add_artifact(self, seed: int, file: File) -> None:
        """Add a file, in the place of any that has its name."""
        with self._lock:
            self._run(seed).artifacts[file.name] = file

    def add_resource(self, seed: int, name: str, md5: str) -> None:
        with self._lock:
            self._run(seed).resources.add((name, md5))

    def add_checkpoint(self, seed: int, checkpoint: Checkpoint) -> None:
        with self._lock:
            self._run(seed).checkpoint = checkpoint

    def end(self, seed: int, ending: Ending, attempts: Sequence[Attempt] = ()) -> None:
        """Keep the first ending that a run is given.

        The ended `attempts` go in one write with the status. A run that is killed before that
        write is taken up again, and its last attempt must not then claim to have completed it.
        """
        fields = _ending_fields(ending) | (_attempts_field(attempts) if attempts else {})
        with self._lock:
            self._run(seed).ending = self._run(seed).ending or fields

    def take(self, info: Document, *, alive: bool = True) -> Document | None:
        """Everything since the last batch, or None once every run has had its last."""
        with self._lock:
            if not self._runs:
                return None
            shared = _info_fields(info)
            shared |= {"heartbeat": datetime.now(UTC)} if alive else {}
            updates = [_update(seed, run) for seed, run in self._runs.items()]
            batch = self._opening | {"owner": self._owner, "fields": shared, "updates": updates}
            self._opening = {}
            self._runs = {
                seed: _Run(run.attempt, run.tails)
                for seed, run in self._runs.items()
                if run.ending is None
            }
            return batch

    def _run(self, seed: int) -> _Run:
        return self._runs.get(seed) or _Run()


def _info_fields(info: Document) -> Document:
    """A dot in a key becomes a comma, as it does in Sacred's own records."""
    return {f"info.{key.replace('.', ',')}": _storable(value) for key, value in info.items()}


def _storable(value: Any) -> Any:
    """`value`, or the beginning of its text if MongoDB would refuse it, and the batch with it."""
    with suppress(OverflowError, BSONError, ValueError):
        if len(bson.encode({"value": value})) <= _MAX_VALUE_BYTES:
            return value
    return f"[too large to store, or of a kind that cannot be] {value!r:.1000}"


def _sources(code: Code) -> list[File]:
    return [File(name, data) for name, data in code.sources.items()]


def _update(seed: int, run: _Run) -> Document:
    return {
        "seed": seed,
        "attempt": run.attempt,
        "fields": run.fields,
        "chunks": [chunk for key, tail in run.tails.items() for chunk in _chunks(*key, tail)],
        "artifacts": list(run.artifacts.values()),
        "resources": sorted(run.resources),
        "checkpoint": run.checkpoint,
        "ending": run.ending,
    }


def _chunks(name: str, attempt: str, tail: _Tail) -> list[Document]:
    if not tail.grown:
        return []
    points = Points.joined(tail.parts)
    chunks = list(series.packed(name, attempt, tail.position, points))
    full = points.size >= _FULL_CHUNK_POINTS
    tail.position += points.size if full else 0
    tail.parts, tail.grown = [] if full else [points], False
    return chunks


def _attempts_field(attempts: Sequence[Attempt]) -> Document:
    return {"rollbook.attempts": [each._asdict() for each in attempts]}


def _ending_fields(ending: Ending) -> Document:
    trace = {} if ending.fail_trace is None else {"fail_trace": list(ending.fail_trace)}
    return {
        "status": ending.status,
        "stop_time": ending.time,
        "result": _storable(ending.result),
        **trace,
    }
