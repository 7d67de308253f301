"""One run, with its config, sources, artifacts, output and parents."""

import html
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analysis import notebooks
from analysis.configs import flattened
from experiment import folders
from experiment.errors import InputError
from experiment.terminal import shown
from mongo import files, reading
from mongo.files import File, FileId
from mongo.reading import Details, Summary
from mongo.records import Attempt
from mongo.store import Document, Store

if TYPE_CHECKING:
    import pandas as pd

    from analysis.runs import Runs


class Shelf:
    """Reads the large fields of several runs together, when the first of them is asked for."""

    def __init__(self, store: Store, run_ids: Sequence[int]) -> None:
        self.store, self._run_ids = store, run_ids

    @cached_property
    def details(self) -> dict[int, Details]:
        return reading.details(self.store, self._run_ids)

    @cached_property
    def sources(self) -> dict[FileId, File]:
        codes = (each.codes[0] for each in self.details.values())
        return files.get(self.store, {each for code in codes for each in code.sources.values()})


@dataclass(frozen=True, repr=False)
class Artifact:
    """A file that a run has stored."""

    name: str
    run_id: int
    _file_id: FileId
    _store: Store

    @property
    def data(self) -> bytes:
        if (data := files.content(self._store, self._file_id)) is not None:
            return data
        raise InputError(f"The file of run {self.run_id}'s {self.name} was deleted or replaced.")

    def save(self, path: str | Path) -> Path:
        """Write the file to `path`, or under its own name if that is a folder."""
        path = Path(path, Path(self.name).name) if Path(path).is_dir() else Path(path)
        folders.write(path, self.data)
        return path

    def render(self) -> Any:
        """An image, video or table for a notebook to show, through incense."""
        return notebooks.rendered(self._store, self.run_id, self.name)

    def __repr__(self) -> str:
        return f"<Artifact {self.name!r} of run {self.run_id}>"


class Run:
    """A run as it stood when it was taken from its `Runs`. `metrics` always reads anew."""

    def __init__(self, summary: Summary, shelf: Shelf, runs: Runs) -> None:
        self.id, self.name, self.status = summary.id, summary.name, summary.status
        self.config, self.result, self.env_steps = summary.config, summary.result, summary.env_steps
        self._summary, self._shelf, self._runs = summary, shelf, runs

    @property
    def sources(self) -> dict[str, str]:
        """The text of each source file that the run started with."""
        stored = self._shelf.sources
        named = self._details.codes[0].sources.items()
        return {
            name: importlib.util.decode_source(stored[i].data) for name, i in named if i in stored
        }

    @property
    def packages(self) -> dict[str, str]:
        return self._details.codes[0].packages

    @property
    def artifacts(self) -> dict[str, Artifact]:
        named = self._details.artifacts.items()
        return {
            name: Artifact(name, self.id, file_id, self._shelf.store) for name, file_id in named
        }

    @property
    def output(self) -> str:
        return self._details.output

    @property
    def fail_trace(self) -> str:
        return self._details.fail_trace

    @property
    def info(self) -> Document:
        """As it is stored. An object that Sacred has serialised stays a dictionary."""
        return self._details.info

    @property
    def host(self) -> Document:
        return self._details.host

    @property
    def attempts(self) -> list[Attempt]:
        return self._details.attempts

    @property
    def parents(self) -> Runs:
        """The runs that this one started from."""
        return self._runs.with_ids(self._summary.parents)

    def metrics(self, *names: str, times: bool = False) -> pd.DataFrame:
        return self._runs.with_ids([self.id]).metrics(*names, times=times)

    def incense(self) -> Any:
        """The run as an incense experiment, with unpickling off."""
        return notebooks.experiment(self._shelf.store, self.id)

    @property
    def _details(self) -> Details:
        if self.id not in self._shelf.details:
            raise InputError(f"Run {self.id} has been removed.")
        return self._shelf.details[self.id]

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.name}, {self.status}, result {shown(self.result)}>"

    def _repr_html_(self) -> str:
        facts = {"run": self.id, "status": self.status, "result": self.result}
        facts |= {"artifacts": list(self._details.artifacts)}
        cells = (
            (html.escape(key), html.escape(shown(value)))
            for key, value in (*facts.items(), *flattened(self.config).items())
        )
        return (
            f"<table>{''.join(f'<tr><th>{key}</th><td>{x}</td></tr>' for key, x in cells)}</table>"
        )
