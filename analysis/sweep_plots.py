"""The figure of a sweep."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from analysis import configs
from analysis.plots import panels_figure, plain_text
from experiment.errors import InputError
from experiment.terminal import shown

if TYPE_CHECKING:
    from analysis.sweeps import Sweep

_MOST_PARAMETERS = 10
_STYLES: dict[str, dict[str, Any]] = {
    "COMPLETED": {"label": "completed", "color": "C0", "s": 22},
    "PRUNED": {"label": "pruned, at its last bracket", "color": "0.6", "marker": "x", "s": 18},
}


def overview(sweep: Sweep) -> Figure:
    if not sweep.best:
        raise InputError(f"The sweep {sweep.name} has no scored trial yet.")
    importances = sweep.importances()
    names = list(dict.fromkeys([*importances.index, *sweep.searched]))[:_MOST_PARAMETERS]
    figure = panels_figure(1 + len(names) + (len(importances) > 1))
    _history(figure.axes[0], sweep)
    for axes, name in zip(figure.axes[1:], names, strict=False):
        _scores(axes, sweep, _positions(axes, [each.parameters[name] for each in sweep.trials]))
        axes.set_xlabel(plain_text(name))
    if len(importances) > 1:
        axes, shown_shares = figure.axes[-1], importances[:_MOST_PARAMETERS][::-1]
        axes.barh(list(map(plain_text, shown_shares.index)), shown_shares, height=0.5)
        axes.set_xlabel("importance")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _history(axes: Axes, sweep: Sweep) -> None:
    numbers = [each.number for each in sweep.trials]
    _scores(axes, sweep, numbers)
    scores = np.array([each.score for each in sweep.trials], float)
    best = (np.fmax if sweep.maximises else np.fmin).accumulate(scores)
    axes.step(numbers, best, where="post", color="C0", linewidth=1, label="best so far")
    if score := sweep.score:
        axes.axhline(score.value, color="C1", label="the winner on fresh seeds")
        if np.isfinite(score.low):
            axes.axhspan(score.low, score.high, color="C1", alpha=0.15, linewidth=0)
    axes.set(title=plain_text(sweep.name), xlabel="trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(fontsize="small", framealpha=0.6).set_in_layout(False)


def _scores(axes: Axes, sweep: Sweep, positions: Sequence[float]) -> None:
    for state, style in _STYLES.items():
        pairs = zip(positions, sweep.trials, strict=True)
        if points := [(x, trial.last_seen) for x, trial in pairs if trial.state == state]:
            axes.scatter(*np.array(points, float).T, **style)
    axes.set_ylabel(plain_text(sweep.metric or ""))
    axes.grid(alpha=0.25)


def _positions(axes: Axes, values: list[Any]) -> list[float]:
    """Numbers that span orders of magnitude get a logarithmic axis, and other values labels."""
    if all(type(each) in (int, float) for each in values):
        if min(values) > 0 and max(values) > 20 * min(values):
            # Matplotlib's own labels are formulas, which take longer to draw than all else.
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
        return values
    labels = list(dict.fromkeys(map(shown, sorted(values, key=configs.order))))
    axes.set_xticks(
        range(len(labels)), list(map(plain_text, labels)), rotation=30 * (len(labels) > 4)
    )
    axes.set_xlim(-0.5, len(labels) - 0.5)
    return [labels.index(shown(each)) for each in values]
