"""Loading what `file.py:Name` and `module:Name` refer to."""

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from experiment.errors import InputError, suggestion


def is_reference(name: str) -> bool:
    return ":" in name


def load(reference: str) -> Any:
    """The object that a reference names. The file's neighbours can be imported, as by a script."""
    place, _, name = reference.rpartition(":")
    try:
        module = _from_file(place) if place.endswith(".py") else _module(place)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot import {place}: {_described(error)}") from error
    if not hasattr(module, name):
        raise InputError(f"{place} has no {name}.{suggestion(name, vars(module))}")
    return getattr(module, name)


def _module(name: str) -> ModuleType:
    _search_last(os.getcwd())
    return importlib.import_module(name)


def _from_file(place: str) -> ModuleType:
    # The file may share its name with one of our packages, or with another file of the user's.
    name = f"rollbook_user_{hashlib.sha256(place.encode()).hexdigest()[:12]}"
    # When stored code runs, the stored copy of the file is on Python's path under that name.
    if name in sys.modules or importlib.util.find_spec(name):
        return importlib.import_module(name)
    path = Path(place).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    _search_last(str(path.resolve().parent))
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not through cached bytecode, which misses an edit made within a second of the last.
    try:
        exec(compile(path.read_bytes(), path.resolve(), "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _search_last(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)


def _described(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.name == "<module>"]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}{place}"
