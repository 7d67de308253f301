"""Sacred's life cycle around a launch, through its public API."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from experiment.run.launch import Options
from experiment.run.provenance import Provenance
from mongo.store import Document

from sacred import SETTINGS, Experiment, host_info_gatherer
from sacred.observers import RunObserver

_MAX_BEAT_SECONDS = 3.0
# Sacred's own discovery misses indirect imports, and cannot see into the training process.
SETTINGS.DISCOVER_SOURCES = SETTINGS.DISCOVER_DEPENDENCIES = "none"


class _Experiment(Experiment):
    provenance: Provenance
    logger: Any

    def get_experiment_info(self) -> Document:
        return super().get_experiment_info() | {
            "mainfile": "experiment/run/training.py",
            "dependencies": list(self.provenance.code.packages),
            "repositories": [each.document for each in self.provenance.repositories],
        }


def run_in_sacred(
    main: Callable[[], Any],
    config: Document,
    provenance: Provenance,
    machine: Document,
    observers: Sequence[RunObserver],
    options: Options,
    beat_seconds: float = _MAX_BEAT_SECONDS,
) -> None:
    """Call `main` as one Sacred run, or queue it."""
    experiment = _Experiment(
        options.name,
        interactive=True,
        base_dir=str(Path.cwd()),
        save_git_info=False,
        additional_host_info=[
            host_info_gatherer(name)(lambda x=x: x) for name, x in machine.items()
        ],
    )
    experiment.provenance = provenance
    experiment.observers.extend(observers)
    experiment.add_config(config)
    experiment.logger = logging.getLogger("rollbook-sacred")
    experiment.logger.setLevel(logging.WARNING)

    @experiment.main
    def train() -> Any:
        return main()

    beat_seconds = min(_MAX_BEAT_SECONDS, max(0.05, beat_seconds))
    flags = {"--capture": "no", "--beat-interval": beat_seconds, "--queue": options.queue}
    experiment.run(options=flags | {"--comment": options.comment}, meta_info=dict(options.meta))
