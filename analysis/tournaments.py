"""A table of matches: its payoff matrix, ratings, Nash mixtures and heat map."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from analysis import matches
from analysis.matches import Match

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CELLS_LABELLED = 16


class Tournament(NamedTuple):
    rows: list[str]
    columns: list[str]
    payoffs: list[list[float]]
    """To the row."""
    ratings: list[dict[str, Any]]
    """Elo, or with stakes the mean return: of the rows, and then of any other columns."""
    row_mixture: list[float]
    column_mixture: list[float]
    value: float
    """What the rows' mixture gets at worst."""

    @classmethod
    def of(
        cls,
        rows: Sequence[str],
        columns: Sequence[str] | None,
        played: Mapping[tuple[int, int], Match],
        *,
        has_stakes: bool,
    ) -> Tournament:
        """Without `columns`, the rows have met each other, once for each pair."""
        payoffs = np.zeros((len(rows), len(columns or rows)))
        for cell, match in played.items():
            payoffs[cell] = match.payoff
        payoffs = payoffs if columns else payoffs - payoffs.T
        names, offset = [*rows, *(columns or ())], len(rows) if columns else 0
        rate = matches.mean_returns if has_stakes else matches.ratings
        rated = rate({(i, offset + j): x for (i, j), x in played.items()}, len(names))
        keys = ("player", "rating", "low", "high")
        ratings = [
            dict(zip(keys, (name, *x), strict=True))
            for name, x in zip(names, rated.tolist(), strict=True)
        ]
        own, value = matches.nash_mixture(payoffs)
        other = matches.nash_mixture(-payoffs.T)[0]
        return cls(
            list(rows),
            list(columns or rows),
            payoffs.tolist(),
            ratings,
            own.tolist(),
            other.tolist(),
            value,
        )

    def plot(self, title: str, meaning: str) -> Figure:
        from analysis.plots import NotebookFigure, plain_text

        payoffs = np.array(self.payoffs)
        side = np.clip(0.55 * np.array(payoffs.shape[::-1]) + (3.6, 2.2), (5.6, 3.8), 16)
        figure = NotebookFigure(figsize=tuple(side), layout="constrained")
        axes, limit = figure.add_subplot(), max(1.0, np.abs(payoffs).max())
        image = axes.imshow(payoffs, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
        figure.colorbar(image, label=plain_text(meaning))
        axes.set_xticks(
            range(len(self.columns)), map(plain_text, self.columns), rotation=40, ha="right"
        )
        axes.set_yticks(range(len(self.rows)), map(plain_text, self.rows))
        axes.set_title(plain_text(title))
        if max(payoffs.shape) <= _MOST_CELLS_LABELLED:
            for (row, column), value in np.ndenumerate(payoffs):
                colour = "white" if abs(value) > 0.6 * limit else "black"
                axes.text(
                    column,
                    row,
                    f"{value:.2f}",
                    ha="center",
                    va="center",
                    color=colour,
                    fontsize="small",
                )
        return figure
