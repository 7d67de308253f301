"""A selection of runs."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, overload

import pandas as pd

from analysis import configs, frames, notebooks
from analysis.run import Run, Shelf
from experiment.errors import InputError, suggestion
from experiment.terminal import id_ranges
from mongo import metrics, reading
from mongo.metrics import RunMetrics
from mongo.reading import Summary
from mongo.selectors import Selector
from mongo.store import Store, shared_store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS_DISPLAYED = 20


def load(selector: Selector = None, url: str | None = None) -> Runs:
    """The runs that match `selector`, or all, from Rollbook's database or the one at `url`."""
    store = shared_store(url)
    return Runs(store, reading.find_ids(store, selector))


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Reading makes many objects and no cycles, so searching for cycles meanwhile is time lost."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Runs(Sequence[Run]):
    """Which runs these are is fixed. Everything about them is read anew by each call."""

    def __init__(self, store: Store, run_ids: Iterable[int]) -> None:
        self.store, self.ids = store, list(run_ids)

    def with_ids(self, run_ids: Iterable[int]) -> Runs:
        """Other runs of the same database."""
        return Runs(self.store, run_ids)

    def where(self, selector: Selector) -> Runs:
        """Those of these runs that also match `selector`."""
        matching = set(reading.find_ids(self.store, selector))
        return self.with_ids(run_id for run_id in self.ids if run_id in matching)

    @_without_collecting()
    def summaries(self) -> list[Summary]:
        return reading.summaries(self.store, self.ids)

    @_without_collecting()
    def table(self) -> pd.DataFrame:
        """A row per run, with the config flattened into columns."""
        return frames.table(self.summaries())

    def metric_names(self) -> list[str]:
        return metrics.names(self.store, self.ids)

    def series(self, *names: str, times: bool = False) -> dict[int, RunMetrics]:
        """By run and name, arrays of steps and values. A near miss of a name is an error."""
        by_run = metrics.read(self.store, self.ids, names, times=times)
        if missing := [n for n in names if not any(n in each for each in by_run.values())]:
            known = self.metric_names()
            # A run that has only just begun has some metrics and not yet others.
            if known and not any(run.status in ("RUNNING", "QUEUED") for run in self.summaries()):
                near = suggestion(missing[0], known) or f" They have: {', '.join(known[:50])}."
                raise InputError(f"None of these runs has a metric {missing[0]}.{near}")
        return by_run

    @_without_collecting()
    def metrics(self, *names: str, times: bool = False) -> pd.DataFrame:
        """Columns `run_id`, `step`, `time` if asked for, and one per metric; no name means all."""
        names = tuple(
            each for name in names for each in ([name] if isinstance(name, str) else name)
        )
        return frames.wide(self.series(*names, times=times), self.ids, names, times=times)

    def curves(self, name: str = "eval/return", points: int | None = None) -> pd.DataFrame:
        """A row per step and a column per run, interpolated within each run's own range.

        With `points`, steps are averaged into at most that many bins.
        """
        curves = {run_id: each[name] for run_id, each in self.series(name).items()}
        return frames.aligned(curves, points).reindex(columns=pd.Index(self.ids, name="run_id"))

    def groups(self, by: str | Sequence[str] | None = None) -> dict[str, Runs]:
        """The runs by the values of these settings, or else by everything but the seed."""
        flats = {run.id: configs.flattened(run.config) for run in self.summaries()}
        return {label: self.with_ids(ids) for label, ids in configs.grouped(flats, by).items()}

    @_without_collecting()
    def learning(self, metric: str = "eval/return", baseline: float | None = None) -> pd.DataFrame:
        """A row per group: strength, efficiency, stability and consistency of its curves."""
        from analysis.learning import learning_table

        return learning_table(self.summaries(), self.series, metric, baseline)

    def plot(
        self,
        metric: str | Sequence[str] = "eval/return",
        by: str | Sequence[str] | None = None,
        points: int = 200,
    ) -> Figure:
        """Each group's mean curve with its 95% band, in a panel per metric and environment."""
        from analysis.plots import learning_curves

        names = [metric] if isinstance(metric, str) else list(metric)
        return learning_curves(self.summaries(), self.series(*names), names, by, points)

    def incense(self) -> Any:
        """The runs as an incense query set, with unpickling off."""
        return notebooks.loader_for(self.store).find_by_ids(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Run]:
        shelf = Shelf(self.store, self.ids)
        return (Run(summary, shelf, self) for summary in self.summaries())

    @overload
    def __getitem__(self, position: int) -> Run: ...
    @overload
    def __getitem__(self, position: slice) -> Runs: ...
    def __getitem__(self, position: int | slice) -> Run | Runs:
        if isinstance(position, slice):
            return self.with_ids(self.ids[position])
        for run in self.with_ids([self.ids[position]]):
            return run
        raise InputError(f"Run {self.ids[position]} has been removed.")

    def __repr__(self) -> str:
        ids = id_ranges(self.ids) if all(isinstance(each, int) for each in self.ids) else ""
        return f"<{len(self)} runs{': ' if ids else ''}{ids[:200]}>"

    def _repr_html_(self) -> str:
        runs = self[-_ROWS_DISPLAYED:].summaries()
        table = frames.table(runs)
        differing = configs.varying([configs.flattened(run.config) for run in runs])
        columns = ["name", "status", "result", "env_steps", *(k for k in differing if k in table)]
        cut = f", of which these are the last {len(runs)}" if len(runs) < len(self) else ""
        return f"<p>{len(self)} runs{cut}</p>{table[list(dict.fromkeys(columns))].to_html()}"
