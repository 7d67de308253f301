"""Sacred's observer, extended so that one Sacred run can carry many seeds."""

from collections.abc import Mapping

from sacred.observers import RunObserver

from mongo.files import File
from mongo.series import Points
from mongo.writing import Ending


class SeedObserver(RunObserver):
    """Sacred's events concern every seed that is still going. These concern one."""

    def seed_metrics(self, seed: int, env_steps: int, metrics: Mapping[str, Points]) -> None:
        """The seed has taken `env_steps` in all, and measured these new points."""

    def seed_artifact(self, seed: int, file: File) -> None:
        """The seed has produced a file."""

    def seed_ended(self, seed: int, ending: Ending) -> None:
        """The seed will produce nothing more."""
