"""The Sacred observer that writes to MongoDB."""

import mimetypes
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from numbers import Real
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from experiment.errors import InputError
from mongo.files import File
from mongo.outbox import Outbox
from mongo.records import Attempt, Checkpoint, Code, Ending, Launch, Past
from mongo.series import STEP_TYPE, TIME_TYPE, VALUE_TYPE, Points
from mongo.spool import Spool
from mongo.store import Document, Store
from observers.base import SeedObserver
from observers.courier import Courier
from observers.secrets import Redactor
from observers.transcript import Transcript, tidy

from sacred.dependencies import get_digest
from sacred.serializer import flatten

PATIENCE_SECONDS = 20.0
"""How long the end of a launch waits for the database to take its next batch."""
_LAST_OUTPUT_CHARACTERS = 2_000


@dataclass(frozen=True)
class Brief:
    """What a launch knows, and Sacred does not. Any other Sacred experiment needs none."""

    seeds: Sequence[int] = ()
    code: Code | None = None
    runs_stored_code: bool = False
    parents: Sequence[int] = ()
    pasts: Mapping[int, Past] = field(default_factory=dict)
    """By seed, the stored runs to continue."""
    code_is_new: bool = False
    """Whether the continued runs last ran other code."""
    artifacts: Sequence[File] = ()
    """Files that every run has from the start."""
    transcript: Transcript | None = None
    secrets: Sequence[str] = ()
    token: str | None = None
    """Names the launch. Queueing under the same token again creates no second run for a seed."""
    watched_metric: str | None = None
    """A sweep prunes by this, so its points leave without waiting for a heartbeat."""


class Recorder(SeedObserver):
    """Records any Sacred experiment. Given seeds, it keeps one ordinary run for each.

    Sacred drops an observer that raises, and hides errors at the end. So trouble raises nothing
    here: the data waits in `spool`, and `disk_error` tells if it could not be written.
    """

    priority = 10

    def __init__(
        self, store: Store | None = None, spool: Spool | None = None, brief: Brief | None = None
    ) -> None:
        self._store, self._given_spool, self._brief = store or Store(), spool, brief or Brief()
        self._redact = Redactor([self._store.url], self._brief.secrets)
        self._flushing, self._noting = Lock(), Lock()

    def _begin(self) -> None:
        """Sacred uses one observer for all the runs of an experiment, one after another."""
        self.spool, self._given_spool = (
            self._given_spool or Spool.create(self._store.identity),
            None,
        )
        self.courier = Courier(self._store, self.spool)
        self.disk_error: OSError | None = None
        self._owner = self._brief.token or secrets.token_hex(8)
        self._attempts: dict[int, list[Attempt]] = {}
        self._info: Document = {}
        self._other_metrics: Document = {}
        self._closing: dict[int, str] = {}
        self._output = self._raw_output = ""

    def queued_event(
        self,
        ex_info: Document,
        command: str,
        host_info: Document,
        queue_time: datetime,
        config: Document,
        meta_info: Document,
        _id: Any,
    ) -> int | None:
        self._open(self._launch(ex_info, command, host_info, queue_time, meta_info, True), config)
        self._flush(alive=False)
        self._close()
        return self._first_id()

    def started_event(
        self,
        ex_info: Document,
        command: str,
        host_info: Document,
        start_time: datetime,
        config: Document,
        meta_info: Document,
        _id: Any,
    ) -> int | None:
        launch = self._launch(ex_info, command, host_info, start_time, meta_info, False)
        code = "stored" if self._brief.runs_stored_code else "current"
        for seed in self._open(launch, config):
            past = self._brief.pasts.get(seed)
            earlier = list(past.attempts) if past else []
            from_step = past.from_step if past else 0
            reason = "resume" if earlier else "start"
            attempt = Attempt(self._owner, from_step, launch.time, reason, code, launch.host)
            self._set_attempts(seed, [*earlier, attempt])
        self._flush()
        self.courier.wait(PATIENCE_SECONDS, through_failures=False)
        return self._first_id()

    def heartbeat_event(
        self, info: Document, captured_out: str | None, beat_time: datetime, result: Any
    ) -> None:
        self._info = self._plain(
            info | ({"other_metrics": self._other_metrics} if self._other_metrics else {})
        )
        self._note_output(captured_out or "")
        self._flush()

    def log_metrics(self, metrics_by_name: Mapping[str, Document], info: Document) -> None:
        for name, logged in metrics_by_name.items():
            whole_steps = all(isinstance(x, Real) and x % 1 == 0 for x in logged["steps"])
            if not (whole_steps and all(isinstance(x, Real) for x in logged["values"])):
                pairs = map(list, zip(logged["steps"], logged["values"], strict=True))
                self._other_metrics.setdefault(name, []).extend(pairs)
                continue
            points = Points(
                np.array(logged["steps"], STEP_TYPE),
                np.array(logged["values"], VALUE_TYPE),
                np.array(logged["timestamps"], TIME_TYPE),
            )
            for seed in self._attempts:
                self._outbox.add_points(seed, name, points)

    def resource_event(self, filename: str) -> None:
        md5 = get_digest(filename)
        for seed in self._attempts:
            self._outbox.add_resource(seed, filename, md5)

    def artifact_event(
        self,
        name: str,
        filename: str,
        metadata: Document | None = None,
        content_type: str | None = None,
    ) -> None:
        content_type = content_type or mimetypes.guess_type(filename)[0]
        file = File(name, Path(filename).read_bytes(), content_type, metadata)
        for seed in self._attempts:
            self.seed_artifact(seed, file)

    def completed_event(self, stop_time: datetime, result: Any) -> None:
        self._finish(Ending("COMPLETED", stop_time, result))

    def interrupted_event(self, interrupt_time: datetime, status: str) -> None:
        self._finish(Ending(status, interrupt_time))

    def failed_event(self, fail_time: datetime, fail_trace: list[str]) -> None:
        self._finish(Ending("FAILED", fail_time, fail_trace=fail_trace))

    def seed_metrics(self, seed: int, env_steps: int, metrics: Mapping[str, Points]) -> None:
        for name, points in metrics.items():
            self._outbox.add_points(seed, name, points)
        self._outbox.advance(seed, env_steps)
        if self._brief.watched_metric in metrics:
            self.courier.hurry(self._flush)

    def seed_info(self, seed: int, values: Mapping[str, Any]) -> None:
        self._outbox.set_info(seed, self._plain(values))

    def seed_output(self, seed: int, text: str) -> None:
        with self._noting:
            self._closing[seed] = text
            self._store_output(seed)

    def seed_artifact(self, seed: int, file: File) -> None:
        if (file.content_type or "").startswith("text/"):
            file = file._replace(data=self._redact.file(file.data))
        self._outbox.add_artifact(seed, file)

    def seed_checkpoint(self, seed: int, checkpoint: Checkpoint) -> None:
        self._outbox.add_checkpoint(seed, checkpoint)

    def seed_restarted(self, seed: int, from_step: int, exit_code: int) -> None:
        now, last = datetime.now(UTC), self._attempts[seed][-1]
        status, reason = ("DIED", "restart") if exit_code else ("PAUSED", "refresh")
        attempts = self._with_last_ended(seed, Ending(status, now), exit_code)
        name = f"{self._owner}.{len(attempts)}"
        following = last._replace(id=name, from_step=from_step, start_time=now, reason=reason)
        self._set_attempts(seed, [*attempts, following])
        self._outbox.advance(seed, from_step)

    def seed_ended(self, seed: int, ending: Ending, exit_code: int | None = None) -> None:
        if self._attempts[seed][-1].status is None:
            attempts = self._attempts[seed] = self._with_last_ended(seed, ending, exit_code)
            result, trace = self._plain(ending.result), self._redact.value(ending.fail_trace)
            self._outbox.end(seed, ending._replace(result=result, fail_trace=trace), attempts)

    def _launch(
        self,
        experiment: Document,
        command: str,
        host: Document,
        at: datetime,
        meta: Document,
        queued: bool,
    ) -> Launch:
        base_dir = Path(experiment["base_dir"])
        code = self._brief.code or Code(
            {name: (base_dir / name).read_bytes() for name, _ in experiment["sources"]},
            packages=experiment["dependencies"],
        )
        sources = {name: self._redact.source(name, data) for name, data in code.sources.items()}
        experiment, host, meta = map(self._redact.value, (experiment, host, meta))
        code, at = replace(code, sources=sources), at.replace(tzinfo=UTC)
        return Launch(experiment, code, command, host, meta, at, queued, self._brief.parents)

    def _open(self, launch: Launch, config: Document) -> Sequence[int]:
        brief, seeds = self._brief, self._brief.seeds or [config["seed"]]
        self._begin()
        self._outbox = Outbox(self._owner, seeds)
        config = self._redact.config(flatten(config))
        if brief.pasts:
            self._outbox.take_over(brief.pasts, launch, config, code_is_new=brief.code_is_new)
        else:
            self._outbox.create(launch, config)
        for file in brief.artifacts:
            for seed in seeds:
                self.seed_artifact(seed, file)
        return seeds

    def _first_id(self) -> int | None:
        if isinstance(self.courier.failure, InputError) and not self.courier.run_ids:
            self.courier.close()
            self.spool.discard()
            raise self.courier.failure
        return min(self.courier.run_ids.values(), default=None)

    def _set_attempts(self, seed: int, attempts: list[Attempt]) -> None:
        self._attempts[seed] = attempts
        self._outbox.set_attempts(seed, attempts)

    def _with_last_ended(self, seed: int, ending: Ending, exit_code: int | None) -> list[Attempt]:
        if self._brief.transcript:
            self._note_output("")
        *earlier, last = self._attempts[seed]
        output = self._output[-_LAST_OUTPUT_CHARACTERS:] if exit_code else None
        ended = last._replace(
            stop_time=ending.time, status=ending.status, exit_code=exit_code, last_output=output
        )
        return [*earlier, ended]

    def _note_output(self, captured_by_sacred: str) -> None:
        with self._noting:
            transcript = self._brief.transcript
            text = transcript.text() if transcript else captured_by_sacred
            if text != self._raw_output:
                self._raw_output, self._output = text, self._redact.text(tidy(text))
                for seed in self._attempts:
                    self._store_output(seed)

    def _store_output(self, seed: int) -> None:
        past = self._brief.pasts.get(seed)
        own = self._output + self._closing.get(seed, "")
        self._outbox.set_output(seed, tidy(past.output + own) if past else own)

    def _plain(self, value: Any) -> Any:
        return self._redact.value(flatten(value))

    def _flush(self, *, alive: bool = True) -> None:
        with self._flushing:
            try:
                if batch := self._outbox.take(self._info, alive=alive):
                    self.spool.add(batch)
            except OSError as error:
                self.disk_error = error
        self.courier.wake()

    def _finish(self, ending: Ending) -> None:
        for seed in self._attempts:
            self.seed_ended(seed, ending)
        self._flush()
        self._close()

    def _close(self) -> None:
        self.courier.wait(PATIENCE_SECONDS)
        self.courier.close()
        self.spool.close()
