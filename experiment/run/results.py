"""Recording what this process has measured, as runs that train nothing."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from experiment.errors import ServiceError
from experiment.run import provenance, signals
from experiment.run.launch import Options
from experiment.run.messages import Ready
from experiment.run.sacred_run import run_in_sacred
from mongo.files import File
from mongo.opening import open_store
from mongo.records import Ending
from mongo.series import Points
from mongo.store import server_version
from observers.recorder import Brief, Recorder


class Entry(NamedTuple):
    """A run that is being recorded."""

    recorder: Recorder
    seed: int
    signals: Sequence[int]
    """Those that have asked this process to stop."""

    @property
    def is_stopped(self) -> bool:
        return bool(self.signals or self.recorder.courier.asked_to_stop)

    def log(self, step: int, metrics: Mapping[str, float], info: Mapping[str, Any]) -> None:
        points = {name: Points.now(step, value) for name, value in metrics.items()}
        self.recorder.seed_metrics(self.seed, step, points)
        self.recorder.seed_info(self.seed, info)


class Results:
    def __init__(self, name: str, url: str | None) -> None:
        self._store, self._options = open_store(url), Options(url, name)
        server_version(self._store)

    def add(
        self,
        config: dict[str, Any],
        parents: Sequence[int],
        result: float | None,
        info: Mapping[str, Any],
        files: Sequence[File],
    ) -> int:
        """A run that is complete at once. Returns its id."""

        def record(recorder: Recorder, seed: int) -> None:
            recorder.seed_info(seed, info)
            recorder.seed_ended(seed, Ending("COMPLETED", datetime.now(UTC), result))

        return self._run(config, parents, files, record)

    def follow(
        self, config: dict[str, Any], parents: Sequence[int], work: Callable[[Entry], float | None]
    ) -> int:
        """A run that lasts as long as `work`, which must heed signals and give its result."""

        def record(recorder: Recorder, seed: int) -> None:
            with signals.collected(*signals.stopping()) as received:
                result = work(run := Entry(recorder, seed, received))
                status = "INTERRUPTED" if run.is_stopped else "COMPLETED"
                recorder.seed_ended(seed, Ending(status, datetime.now(UTC), result))

        return self._run(config, parents, (), record)

    def _run(
        self,
        config: dict[str, Any],
        parents: Sequence[int],
        files: Sequence[File],
        record: Callable[[Recorder, int], None],
    ) -> int:
        origin, seed = provenance.gather(Ready([], [], {}), lasting=True), config["seed"]
        brief = Brief([seed], origin.code, parents=parents, artifacts=[*origin.artifacts, *files])
        recorder = Recorder(self._store, None, brief)

        def main() -> None:
            record(recorder, seed)

        run_in_sacred(main, config, origin, {}, [recorder], self._options)
        if seed not in recorder.courier.run_ids:
            raise ServiceError(
                "MongoDB does not answer. The result waits on disk, and `sync` sends it."
            )
        return recorder.courier.run_ids[seed]
