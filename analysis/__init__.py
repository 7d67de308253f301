"""Runs as dataframes, comparisons and plots, from Rollbook's database or any of Sacred's.

>>> runs = analysis.load("base")
>>> runs.table()
>>> runs.metrics("eval/return")
>>> runs.plot("eval/return", by="algo.lr")
>>> analysis.compare("base", "tuned")
"""

import importlib
from typing import TYPE_CHECKING, Any

from experiment.errors import InputError, ServiceError

if TYPE_CHECKING:
    from analysis.comparison import Comparison, compare
    from analysis.notebooks import incense_loader
    from analysis.run import Artifact, Run
    from analysis.runs import Runs, load
    from analysis.statistics import (
        bootstrap_interval,
        iqm,
        performance_profile,
        probability_of_improvement,
    )
    from analysis.sweeps import Sweep, load_sweep

__all__ = [
    "Artifact",
    "Comparison",
    "InputError",
    "Run",
    "Runs",
    "ServiceError",
    "Sweep",
    "bootstrap_interval",
    "compare",
    "incense_loader",
    "iqm",
    "load",
    "load_sweep",
    "performance_profile",
    "probability_of_improvement",
]
_MODULES = ("run", "runs", "notebooks", "sweeps", "statistics", "comparison")


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands which need no pandas or SciPy start at once."""
    for module in _MODULES if name in __all__ else ():
        if hasattr(found := importlib.import_module(f"analysis.{module}"), name):
            return getattr(found, name)
    raise AttributeError(f"module 'analysis' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
