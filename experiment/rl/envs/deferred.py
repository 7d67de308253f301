"""Importing a library without the plotting packages that only its renderers use."""

import importlib
import sys
from types import ModuleType
from typing import Any

_PLOTTING = ("matplotlib", "matplotlib.pyplot", "matplotlib.colors", "seaborn")


class _Deferred(ModuleType):
    """Stands for a module, and imports the real one when first used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            _withdraw()
        return getattr(importlib.import_module(self.__name__), name)


def import_without_plotting(name: str) -> ModuleType:
    """Import `name`, deferring Matplotlib and seaborn. They are most of gymnax's import time."""
    if name in sys.modules or "matplotlib" in sys.modules:
        return importlib.import_module(name)
    for plotting in _PLOTTING:
        sys.modules[plotting] = _Deferred(plotting)
        parent, _, child = plotting.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, sys.modules[plotting])
    try:
        return importlib.import_module(name)
    finally:
        _withdraw()


def _withdraw() -> None:
    for plotting in _PLOTTING:
        if isinstance(sys.modules.get(plotting), _Deferred):
            del sys.modules[plotting]
