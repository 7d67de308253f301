"""Sacred's observer, extended so that one Sacred run can carry many seeds."""

from collections.abc import Mapping
from typing import Any

from mongo.files import File
from mongo.records import Checkpoint, Ending
from mongo.series import Points

from sacred.observers import RunObserver


class SeedObserver(RunObserver):
    """Sacred's events concern every seed that is still going. These concern one."""

    def seed_metrics(self, seed: int, env_steps: int, metrics: Mapping[str, Points]) -> None:
        """The seed has taken `env_steps` in all, and measured these new points."""

    def seed_info(self, seed: int, values: Mapping[str, Any]) -> None:
        """The seed has these entries for its own `info`."""

    def seed_output(self, seed: int, text: str) -> None:
        """The text closes this seed's output, and no other's."""

    def seed_artifact(self, seed: int, file: File) -> None:
        """The seed has produced a file, which replaces any of the same name."""

    def seed_checkpoint(self, seed: int, checkpoint: Checkpoint) -> None:
        """The seed's state is saved. All its metrics up to there have been reported."""

    def seed_restarted(self, seed: int, from_step: int, exit_code: int) -> None:
        """The seed's process has ended, and a new one goes on from `from_step`."""

    def seed_ended(self, seed: int, ending: Ending, exit_code: int | None = None) -> None:
        """The seed will produce nothing more."""
