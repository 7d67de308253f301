"""The statistics of matches between players."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special, stats

from analysis.intervals import t_margin

type Floats = NDArray[np.float64]
_LEVEL = 0.05
_ELO = 400 / np.log(10)
_RESAMPLES = 400
_PRIOR_GAMES = 0.5
"""Of each result, added to every match so that a clean sweep has a finite rating."""


class Leg(NamedTuple):
    """The games of a match in which the first player has one seat."""

    seat: str
    returns: Floats
    """The first player's. Above 0 is a win."""
    traces: NDArray[Any]
    """Equal for repeats of one game."""
    moves: NDArray[Any]


class Match(NamedTuple):
    """From the first player's side."""

    games: int
    wins: int
    draws: int
    losses: int
    by_seat: dict[str, dict[str, int]]
    distinct_games: int
    independent_games: int
    """1 for each seat if every game there was the same, and else all."""
    score: float
    """A win is 1, and a draw half."""
    low: float
    high: float
    mean_return: float
    return_low: float
    return_high: float
    payoff: float
    """The mean return in a game with stakes, and else the share of wins less that of losses."""
    p_value: float
    """Of the hypothesis that the expected payoff is 0."""
    different: bool
    mean_moves: float


def summarised(legs: Sequence[Leg], *, has_stakes: bool) -> Match:
    """With Clopper and Pearson's interval, and the sign test or, with stakes, Student's."""
    everything = np.concatenate([leg.returns for leg in legs])
    distinct = sum(len(np.unique(leg.traces)) for leg in legs)
    # A game that is played again is no more evidence. An odd game would favour its seat.
    each = 1 if distinct == len(legs) else min(len(leg.returns) for leg in legs)
    evidence = np.stack([leg.returns[:each] for leg in legs])
    wins, _, losses = _counts(evidence).values()
    points = (evidence.size + wins - losses) / 2
    low = special.betaincinv(points, evidence.size - points + 1, _LEVEL / 2) if points else 0.0
    lost = evidence.size - points
    high = special.betaincinv(points + 1, lost, 1 - _LEVEL / 2) if lost else 1.0
    p_value = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1.0
    rounds, margin = evidence.mean(0), np.inf
    if each > 1 and rounds.std() > 0:
        margin = t_margin(stats.sem(rounds), each)
        p_value = stats.ttest_1samp(rounds, 0).pvalue if has_stakes else p_value
    mean, lead = float(everything.mean()), float(np.sign(everything).mean())
    return Match(
        games=len(everything),
        **_counts(everything),
        by_seat={leg.seat: _counts(leg.returns) for leg in legs},
        distinct_games=distinct,
        independent_games=evidence.size,
        score=(1 + lead) / 2,
        low=float(low),
        high=float(high),
        mean_return=mean,
        return_low=float(mean - margin),
        return_high=float(mean + margin),
        payoff=mean if has_stakes else lead,
        p_value=float(p_value),
        different=bool(p_value <= _LEVEL),
        mean_moves=float(np.concatenate([leg.moves for leg in legs]).mean()),
    )


def _counts(returns: Floats) -> dict[str, int]:
    signs = {"wins": 1, "draws": 0, "losses": -1}
    return {name: int((np.sign(returns) == sign).sum()) for name, sign in signs.items()}


def nash_mixture(payoffs: Floats) -> tuple[Floats, float]:
    """The mixture of rows whose worst column is best, and what it then gets."""
    rows, columns = payoffs.shape
    solved = optimize.linprog(
        c=[0] * rows + [-1],
        A_ub=np.column_stack([-payoffs.T, np.ones(columns)]),
        b_ub=np.zeros(columns),
        A_eq=[[1] * rows + [0]],
        b_eq=[1],
        bounds=[(0, 1)] * rows + [(None, None)],
    )
    return np.maximum(solved.x[:-1], 0) + 0.0, float(solved.x[-1]) + 0.0


def ratings(matches: Mapping[tuple[int, int], Match], players: int) -> Floats:
    """[players, 3]: Bradley-Terry strengths in Elo points around 0, each with its 95% interval.

    The interval is a Bayesian bootstrap of each match's independent games.
    """
    pairs, found = np.array(list(matches)), list(matches.values())
    games = np.array([each.independent_games for each in found], float)
    shares = np.array([[x.wins, x.draws, x.losses] for x in found]) / [[x.games] for x in found]
    counts = shares * games[:, None] + _PRIOR_GAMES
    sides = np.eye(players)[pairs[:, 0]] - np.eye(players)[pairs[:, 1]]
    draws = np.random.default_rng(0).gamma(counts, size=(_RESAMPLES, *counts.shape))
    fits = [_strengths(sides, x @ [1, 0.5, 0] / x.sum(1), counts.sum(1)) for x in (counts, *draws)]
    bounds = np.quantile(fits[1:], [_LEVEL / 2, 1 - _LEVEL / 2], axis=0)
    return _ELO * np.column_stack([fits[0], *bounds])


def mean_returns(matches: Mapping[tuple[int, int], Match], players: int) -> Floats:
    """[players, 3]: the mean over a player's matches, with its 95% interval."""
    rows = []
    for player in range(players):
        own = [(x, 1 if i == player else -1) for (i, j), x in matches.items() if player in (i, j)]
        mean = np.mean([sign * x.mean_return for x, sign in own])
        margin = np.linalg.norm([x.return_high - x.mean_return for x, _ in own]) / len(own)
        rows.append((mean, mean - margin, mean + margin))
    return np.array(rows)


def _strengths(sides: Floats, scores: Floats, games: Floats) -> Floats:
    """Newton's method. Only differences are determined, so the mean is held at 0."""
    strengths = np.zeros(sides.shape[1])
    for _ in range(100):
        expected = special.expit(sides @ strengths)
        curvature = sides.T * (games * expected * (1 - expected)) @ sides
        step = np.linalg.solve(
            curvature + 1 + 1e-9 * np.eye(len(strengths)), sides.T @ (games * (scores - expected))
        )
        strengths += step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return strengths - strengths.mean()
