"""Figures. They belong to no pyplot window, and so work without a screen."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from analysis import configs, frames
from analysis.intervals import t_margin
from experiment.errors import InputError
from experiment.terminal import safe
from mongo.metrics import RunMetrics
from mongo.reading import Summary

MAX_PANELS = 60
_LEGEND_ENTRIES = 20
_COLUMNS = 3
_PANEL_INCHES = (5.6, 3.8)


class NotebookFigure(Figure):
    """Shows itself in a notebook, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=110)
        return image.getvalue()


def learning_curves(
    runs: Sequence[Summary],
    series: Mapping[int, RunMetrics],
    names: Sequence[str],
    by: str | Sequence[str] | None,
    points: int,
) -> Figure:
    """A line is dotted where some of its group's runs have no value."""
    if not any(series.values()):
        raise InputError(f"None of these runs has any {' or '.join(names)} yet.")
    flats = {run.id: configs.flattened(run.config) for run in runs}
    statuses = {run.id: run.status for run in runs}
    completed = {run.id for run in runs if run.status == "COMPLETED"}
    members: dict[str, dict[int, configs.Flat]] = {}
    for run_id, flat in flats.items():
        members.setdefault(configs.environment(flat), {})[run_id] = flat
    chosen = None if by is None else configs.grouped(flats, by)
    groups = {env: _groups(chosen, here) for env, here in members.items()}
    colours = _colours(list(dict.fromkeys(label for each in groups.values() for label in each)))
    panels = [(name, environment) for name in names for environment in members]
    figure = panels_figure(len(panels))
    for axes, (name, environment) in zip(figure.axes, panels, strict=True):
        lines = {}
        for label, all_ids in groups[environment].items():
            ids = configs.each_trial_once({i: flats[i] for i in all_ids}, completed)
            curves = frames.aligned(
                {i: series[i][name] for i in ids if name in series.get(i, {})}, points
            )
            remarks = _remarks(ids, len(all_ids), flats, statuses)
            lines[f"{label} ({remarks})"] = _draw(axes, curves, len(ids), colours[label])
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _describe(axes, environment, "environment steps" if environment else "step", name, lines)
    return figure


def _groups(
    chosen: dict[str, list[int]] | None, here: dict[int, configs.Flat]
) -> dict[str, list[int]]:
    if chosen is None:
        return configs.grouped(here)
    groups = {label: [run_id for run_id in ids if run_id in here] for label, ids in chosen.items()}
    return {label: ids for label, ids in groups.items() if ids}


def _remarks(
    ids: list[int], runs: int, flats: Mapping[int, configs.Flat], statuses: Mapping[int, Any]
) -> str:
    remarks = [f"n={len(ids)}"]
    if unfinished := sum(statuses[run_id] != "COMPLETED" for run_id in ids):
        remarks.append(f"{unfinished} unfinished")
    if runs > len(ids):
        remarks.append(f"{runs - len(ids)} repeats left out")
    if mixed := configs.varying_in_substance([flats[run_id] for run_id in ids]):
        remarks.append(f"pools {', '.join(mixed[:2])}{', ...' if mixed[2:] else ''}")
    return ", ".join(remarks)


def _draw(axes: Axes, curves: pd.DataFrame, runs: int, colour: Any) -> Any:
    """The mean, in a band of its 95% t interval that stays within the runs' own range."""
    curves = curves.replace([np.inf, -np.inf], np.nan)
    mean, count = curves.mean(axis=1), curves.count(axis=1)
    margin = t_margin(curves.sem(axis=1), count)
    low, high = (
        np.maximum(mean - margin, curves.min(axis=1)),
        np.minimum(mean + margin, curves.max(axis=1)),
    )
    axes.fill_between(curves.index, low, high, color=colour, alpha=0.2, linewidth=0)
    if (count < runs).any():
        axes.plot(mean, color=colour, linestyle=":")
    return axes.plot(mean.where(count == runs), color=colour, marker="o" if len(mean) < 3 else "")[
        0
    ]


def profiles(scores: Mapping[str, Mapping[str, Any]], confidence: float) -> Figure:
    from analysis.statistics import performance_profile

    shared = sorted(set.intersection(*map(set, scores.values())))
    if not shared:
        raise InputError("No environment has scores of every group.")
    figure, lines = panels_figure(1), {}
    (axes,) = figure.axes
    for label, colour in _colours(list(scores)).items():
        own = {name: scores[label][name] for name in shared}
        profile = performance_profile(own, np.linspace(0, 1, 101), confidence)
        axes.fill_between(
            profile.index, profile["low"], profile["high"], color=colour, alpha=0.2, linewidth=0
        )
        lines[label] = axes.plot(profile["share"], color=colour)[0]
    title = shared[0] if len(shared) == 1 else f"{len(shared)} environments"
    _describe(axes, title, "normalised score τ", "share of seeds above τ", lines)
    return figure


def panels_figure(panels: int) -> Figure:
    if panels > MAX_PANELS:
        raise InputError(
            f"That is {panels} panels, and a figure holds {MAX_PANELS}. Select fewer runs."
        )
    columns = 2 if panels == 4 else min(panels, _COLUMNS)
    rows = -(-panels // columns)
    size = (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
    figure = NotebookFigure(figsize=size, layout="constrained")
    for position in range(panels):
        figure.add_subplot(rows, columns, position + 1)
    return figure


def _colours(labels: list[str]) -> dict[str, Any]:
    if len(labels) <= 10:
        return {label: f"C{position}" for position, label in enumerate(labels)}
    return dict(
        zip(labels, matplotlib.colormaps["viridis"](np.linspace(0, 1, len(labels))), strict=True)
    )


def _describe(axes: Axes, title: str, x: str, y: str, lines: Mapping[str, Any]) -> None:
    axes.set(title=plain_text(title), xlabel=plain_text(x), ylabel=plain_text(y))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    listed = list(lines)[:_LEGEND_ENTRIES]
    heading = (
        f"the first {len(listed)} of {len(lines)} groups" if len(listed) < len(lines) else None
    )
    handles, labels = [lines[label] for label in listed], list(map(plain_text, listed))
    axes.legend(handles, labels, fontsize="small", frameon=False, title=heading).set_in_layout(
        False
    )


def plain_text(text: str) -> str:
    """Matplotlib would read what stands between dollar signs as a formula."""
    return textwrap.fill(safe(text), 60, max_lines=3).replace("$", r"\$")
