"""The interval of a mean. It imports little, so that a command that needs only this starts soon."""

import statistics
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Estimate(NamedTuple):
    """A value and its confidence interval."""

    value: float
    low: float
    high: float


def t_margin(standard_error: Any, count: Any) -> Any:
    """Half the width of Student's 95% interval, for numbers or arrays of them."""
    from scipy import special

    return special.stdtrit(count - 1, 0.975) * standard_error


def mean_interval(values: ArrayLike) -> Estimate:
    """The interval of a single value is NaN."""
    sample = np.asarray(values, float)
    error = sample.std(ddof=1) / np.sqrt(sample.size) if sample.size > 1 else np.nan
    mean, margin = statistics.fmean(sample), float(t_margin(error, sample.size))
    return Estimate(mean, mean - margin, mean + margin)
