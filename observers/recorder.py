"""The Sacred observer that writes to MongoDB."""

import logging
import mimetypes
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
from sacred.serializer import flatten

from experiment.errors import InputError, ServiceError
from mongo import writing
from mongo.files import File
from mongo.series import STEP_TYPE, TIME_TYPE, VALUE_TYPE, Points
from mongo.store import Document, Store
from mongo.writing import Claim, Ending, Launch
from observers.base import SeedObserver
from observers.outbox import Outbox
from observers.secrets import Redactor
from observers.sources import is_ours, stored_name
from observers.transcript import tidy

_log = logging.getLogger(__name__)


class Recorder(SeedObserver):
    """Records any Sacred experiment. Given `seeds`, it keeps one ordinary run for each.

    Sacred drops an observer that raises, and hides errors at the end. So an outage raises nothing
    here: the data waits, the last event tries for `patience_seconds`, and `check` tells the rest.
    """

    priority = 10

    def __init__(
        self, store: Store | None = None, seeds: Sequence[int] = (), patience_seconds: float = 60
    ) -> None:
        self.store = store or Store()
        self.claims: dict[int, Claim] = {}
        self._seeds = seeds
        self._patience_seconds = patience_seconds
        self._redact = Redactor([self.store.url])
        self._outbox = Outbox(self.store, [])
        self._info: Document = {}
        self._output = ""
        self._failure: Exception | None = None
        self._sender: Thread | None = None
        writing.prepare(self.store)

    def check(self) -> None:
        """Raise if a run that has ended is not wholly stored."""
        if unsent := [str(claim.run_id) for claim in self._outbox.open]:
            raise ServiceError(
                f"The end of run {', '.join(unsent)} could not be recorded. {self._failure or ''}"
            )

    def queued_event(
        self,
        ex_info: Document,
        command: str,
        host_info: Document,
        queue_time: datetime,
        config: Document,
        meta_info: Document,
        _id: Any,
    ) -> int:
        return self._create(ex_info, command, host_info, queue_time, config, meta_info, queued=True)

    def started_event(
        self,
        ex_info: Document,
        command: str,
        host_info: Document,
        start_time: datetime,
        config: Document,
        meta_info: Document,
        _id: Any,
    ) -> int:
        first = self._create(ex_info, command, host_info, start_time, config, meta_info)
        self._outbox = Outbox(self.store, list(self.claims.values()))
        return first

    def heartbeat_event(
        self, info: Document, captured_out: str | None, beat_time: datetime, result: Any
    ) -> None:
        self._info = {key.replace(".", ","): each for key, each in self._plain(info).items()}
        self._output = self._redact.text(tidy(captured_out or ""))
        # Sacred hands over its metrics in heartbeats, and waits only two seconds for the last.
        if not (self._sender and self._sender.is_alive()):
            self._sender = Thread(target=self._send, daemon=True)
            self._sender.start()

    def log_metrics(self, metrics_by_name: Mapping[str, Document], info: Document) -> None:
        for name, logged in metrics_by_name.items():
            points = Points(
                np.array(logged["steps"], STEP_TYPE),
                np.array(logged["values"], VALUE_TYPE),
                np.array(logged["timestamps"], TIME_TYPE),
            )
            for claim in self._outbox.open:
                self._outbox.add_points(claim, name, points)

    def resource_event(self, filename: str) -> None:
        file = File(filename, self._redact.file(Path(filename).read_bytes()))
        writing.add_resource(self.store, self._outbox.open, file)

    def artifact_event(
        self,
        name: str,
        filename: str,
        metadata: Document | None = None,
        content_type: str | None = None,
    ) -> None:
        content_type = content_type or mimetypes.guess_type(filename)[0]
        file = File(name, Path(filename).read_bytes(), content_type, metadata)
        for seed in self.claims:
            self.seed_artifact(seed, file)

    def completed_event(self, stop_time: datetime, result: Any) -> None:
        self._finish(Ending("COMPLETED", stop_time, result))

    def interrupted_event(self, interrupt_time: datetime, status: str) -> None:
        self._finish(Ending(status, interrupt_time))

    def failed_event(self, fail_time: datetime, fail_trace: list[str]) -> None:
        self._finish(Ending("FAILED", fail_time, fail_trace=fail_trace))

    def seed_metrics(self, seed: int, env_steps: int, metrics: Mapping[str, Points]) -> None:
        for name, points in metrics.items():
            self._outbox.add_points(self.claims[seed], name, points)
        self._outbox.advance(self.claims[seed], env_steps)

    def seed_artifact(self, seed: int, file: File) -> None:
        if (file.content_type or "").startswith("text/"):
            file = file._replace(data=self._redact.file(file.data))
        self._outbox.add_artifact(self.claims[seed], file)

    def seed_ended(self, seed: int, ending: Ending) -> None:
        result, trace = self._plain(ending.result), self._redact.value(ending.fail_trace)
        self._outbox.end(self.claims[seed], ending._replace(result=result, fail_trace=trace))

    def _create(
        self,
        experiment: Document,
        command: str,
        host: Document,
        at: datetime,
        config: Document,
        meta: Document,
        queued: bool = False,
    ) -> int:
        experiment, host, meta = map(self._redact.value, (experiment, host, meta))
        sources = self._sources(experiment)
        launch = Launch(experiment, sources, command, host, meta, at.replace(tzinfo=UTC), queued)
        config = self._plain(config)
        seeds = self._seeds or [config["seed"]]
        claims = writing.create_runs(self.store, launch, [config | {"seed": n} for n in seeds])
        self.claims = dict(zip(seeds, claims, strict=True))
        return claims[0].run_id

    def _sources(self, experiment: Document) -> dict[str, bytes]:
        base_dir = Path(experiment["base_dir"]).resolve()
        sources = {}
        for name, _ in experiment["sources"]:
            path = (base_dir / name).resolve()
            data = path.read_bytes()
            sources[stored_name(path, base_dir)] = (
                data if is_ours(path) else self._redact.file(data)
            )
        return sources

    def _plain(self, value: Any) -> Any:
        return self._redact.value(flatten(value))

    def _finish(self, ending: Ending) -> None:
        for seed in self.claims:
            self.seed_ended(seed, ending)
        deadline = time.monotonic() + self._patience_seconds
        while not self._send() and time.monotonic() < deadline:
            time.sleep(0.5)

    def _send(self) -> bool:
        try:
            self._outbox.send(self._info, self._output)
        except (ServiceError, InputError) as error:
            if self._failure is None:
                _log.warning("%s. The record waits in memory.", str(error).rstrip("."))
            self._failure = error
            return False
        self._failure = None
        return True
