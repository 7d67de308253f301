"""Statistics for few seeds and several environments (Agarwal et al. 2021, arXiv:2108.13264).

`Scores` are one number per seed: a sequence for one environment, or a mapping from environments
to sequences. Across environments, they should be on one scale.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import signal, stats

from analysis.intervals import Estimate
from experiment.errors import InputError

type Scores = ArrayLike | Mapping[Any, ArrayLike]
type Floats = NDArray[np.float64]
MAX_PAIRS = 25_000_000
_EXACT_PAIRS = 2_500
_RESAMPLES = 2_000


def iqm(scores: Scores) -> float:
    """The interquartile mean: the mean without the lowest and the highest quarter."""
    return float(_iqm(np.concatenate(_strata(scores))))


def _iqm(scores: Floats, axis: int = -1) -> Floats:
    return stats.trim_mean(scores, 0.25, axis=axis)


def bootstrap_interval(
    scores: Scores, statistic: Callable[..., Any] = _iqm, confidence: float = 0.95, seed: int = 0
) -> Estimate:
    """A percentile interval, from resampling seeds within each environment.

    `statistic(scores, axis=-1)` is the IQM by default. With under ten seeds in all, the interval
    is too narrow to test a difference with: use `shift`.
    """

    def pooled(*strata: Floats, axis: int = -1) -> Any:
        return statistic(np.concatenate(strata, axis=-1), axis=-1)

    return Estimate(*map(float, _bootstrap(_strata(scores), pooled, confidence, seed)))


def probability_of_improvement(
    scores: Scores, baseline: Scores, confidence: float = 0.95, seed: int = 0
) -> Estimate:
    """The chance that a seed beats a seed of the baseline, averaged over environments.

    A tie counts half. The interval is a stratified bootstrap's.
    """

    def chance(*strata: Floats, axis: int = -1) -> Any:
        pairs = zip(strata[::2], strata[1::2], strict=True)
        return np.mean([_share_of_wins(ours, theirs) for ours, theirs in pairs], axis=0)

    strata = [each for pair in _paired(scores, baseline) for each in _ranks(*pair)]
    return Estimate(*map(float, _bootstrap(strata, chance, confidence, seed)))


def _ranks(ours: Floats, theirs: Floats) -> list[NDArray[Any]]:
    """From 0. Resampled ranks can be counted, where scores would have to be sorted again."""
    ranks = np.unique(np.concatenate([ours, theirs]), return_inverse=True)[1]
    return np.split(ranks, [len(ours)])


def _share_of_wins(ours: NDArray[Any], theirs: NDArray[Any]) -> Floats:
    """Of ranks [..., n] against ranks [..., m]."""
    n, m = ours.shape[-1], theirs.shape[-1]
    starts = (n + m) * np.arange(ours.size // n).reshape(*ours.shape[:-1], 1)
    counts = np.bincount((starts + theirs).astype(int).ravel(), minlength=starts.size * (n + m))
    beaten = counts.reshape(-1, n + m).cumsum(-1).ravel() - counts / 2
    return beaten[(starts + ours).astype(int)].mean(-1) / m


def performance_profile(
    scores: Scores, thresholds: ArrayLike | None = None, confidence: float = 0.95, seed: int = 0
) -> pd.DataFrame:
    """For each threshold, the share of seeds above it, averaged over environments."""
    strata = _strata(scores)
    pooled = np.concatenate(strata)
    levels = np.linspace(pooled.min(), pooled.max(), 51) if thresholds is None else thresholds
    levels = np.atleast_1d(np.asarray(levels, float))

    def shares(*strata: Floats, axis: int = -1) -> Any:
        return np.mean([np.less.outer(levels, each).mean(-1) for each in strata], axis=0)

    columns = zip(
        ("share", "low", "high"), _bootstrap(strata, shares, confidence, seed), strict=True
    )
    return pd.DataFrame(dict(columns), pd.Index(levels, name="threshold"))


def shift(scores: Scores, baseline: Scores, confidence: float = 0.95) -> Estimate:
    """How much higher `scores` lie: the median difference of two seeds in one environment.

    The interval inverts the stratified Mann-Whitney test (Hodges and Lehmann 1963). So if both come
    from one distribution, whatever it is, it leaves out 0 at most 1 - confidence of the time. It
    is unbounded where there are too few seeds for that.
    """
    pairs = _paired(scores, baseline)
    if sum(len(ours) * len(theirs) for ours, theirs in pairs) > MAX_PAIRS:
        raise InputError(f"A comparison takes at most {MAX_PAIRS:,} pairs of seeds.")
    differences = np.sort(np.concatenate([np.subtract.outer(*pair).ravel() for pair in pairs]))
    null = functools.reduce(signal.convolve, (_null_wins(len(a), len(b)) for a, b in pairs))
    rejected = int(np.searchsorted(np.cumsum(null), (1 - confidence) / 2 + 1e-12))
    low, high = differences[[rejected - 1, -rejected]] if rejected else (-math.inf, math.inf)
    return Estimate(float(np.median(differences)), float(low), float(high))


@functools.lru_cache(maxsize=64)
def _null_wins(n: int, m: int) -> Floats:
    """The chances that n seeds win 0 to nm of their pairings with m of the same distribution."""
    if n * m > _EXACT_PAIRS and min(n, m) > 8:
        normal = stats.norm(n * m / 2, math.sqrt(n * m * (n + m + 1) / 12))
        return np.diff(normal.cdf(np.arange(n * m + 2) - 0.5))
    # The highest score is either one of the i, and wins j pairings, or one of the j.
    row = [np.ones(1)] * (min(n, m) + 1)
    for i in range(1, max(n, m) + 1):
        for j in range(1, min(n, m) + 1):
            chances = np.zeros(i * j + 1)
            chances[j:] += row[j] * i / (i + j)
            chances[: len(row[j - 1])] += row[j - 1] * j / (i + j)
            row[j] = chances
    return row[-1]


def _bootstrap(
    strata: Sequence[Floats], statistic: Callable[..., Any], confidence: float, seed: int
) -> tuple[Any, Any, Any]:
    value = statistic(*strata)
    if min(map(len, strata)) < 2:
        return value, value * np.nan, value * np.nan
    interval = stats.bootstrap(
        strata,
        statistic,
        n_resamples=_RESAMPLES,
        batch=max(1, 200_000 // sum(map(len, strata))),
        vectorized=True,
        axis=-1,
        confidence_level=confidence,
        method="percentile",
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return value, interval.low, interval.high


def _by_environment(scores: Scores) -> dict[Any, Floats]:
    if isinstance(scores, pd.DataFrame):
        scores = dict(scores.items())
    elif not isinstance(scores, Mapping):
        array = np.asarray(scores, float)
        scores = dict(enumerate(array.T)) if array.ndim == 2 else {0: array}
    strata = {name: np.asarray(each, float) for name, each in scores.items()}
    if not strata or any(each.ndim != 1 or not each.size for each in strata.values()):
        raise InputError("Scores must be one or more numbers for each environment.")
    if not all(np.isfinite(each).all() for each in strata.values()):
        raise InputError(
            "Scores must be finite. Decide what a failed seed is worth, and put that in."
        )
    return strata


def _strata(scores: Scores) -> list[Floats]:
    return list(_by_environment(scores).values())


def _paired(scores: Scores, baseline: Scores) -> list[tuple[Floats, Floats]]:
    ours, theirs = _by_environment(scores), _by_environment(baseline)
    if ours.keys() != theirs.keys():
        raise InputError("Both sets of scores must be of the same environments.")
    return [(ours[name], theirs[name]) for name in ours]
