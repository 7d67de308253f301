"""Recording what this process has measured, as runs that are complete at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from experiment.errors import ServiceError
from experiment.run import provenance
from experiment.run.launch import Options
from experiment.run.messages import Ready
from experiment.run.sacred_run import run_in_sacred
from mongo.files import File
from mongo.opening import open_store
from mongo.records import Ending
from mongo.store import server_version
from observers.recorder import Brief, Recorder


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
        """Returns the run's id."""
        origin, seed = provenance.gather(Ready([], [], {}), lasting=True), config["seed"]
        brief = Brief([seed], origin.code, parents=parents)
        recorder = Recorder(
            self._store, None, replace(brief, artifacts=[*origin.artifacts, *files])
        )

        def main() -> None:
            recorder.seed_info(seed, info)
            recorder.seed_ended(seed, Ending("COMPLETED", datetime.now(UTC), result))

        run_in_sacred(main, config, origin, {}, [recorder], self._options)
        if seed not in recorder.courier.run_ids:
            raise ServiceError(
                "MongoDB does not answer. The result waits on disk, and `sync` sends it."
            )
        return recorder.courier.run_ids[seed]
