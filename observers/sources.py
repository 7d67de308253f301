"""Telling our source files from the user's, and both from installed packages."""

import os
import site
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("analysis", "experiment", "mongo", "observers")
_OURS = tuple(f"{ROOT / package}{os.sep}" for package in PACKAGES)


def is_ours(path: Path) -> bool:
    return str(path).startswith(_OURS)


def is_installed(path: Path | str) -> bool:
    """Whether the file belongs to Python or to a package that has a version."""
    return str(path).startswith(_INSTALLED) or "site-packages" in str(path).split(os.sep)


def stored_name(path: Path, base_dir: Path) -> str:
    """A name that is the same on every machine, wherever Rollbook is installed."""
    folder = ROOT if is_ours(path) else base_dir
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def imported_sources() -> set[Path]:
    """The Python files of ours and of the user's that this process has imported."""
    named = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    python = (name for name in named if isinstance(name, str) and name.endswith(".py"))
    # Resolving a thousand paths is slow, so leave out the plainly installed ones first.
    ours = tuple(f"{Path(__file__).parents[1] / package}{os.sep}" for package in PACKAGES)
    paths = {Path(n).resolve() for n in python if n.startswith(ours) or not is_installed(n)}
    return {path for path in paths if path.is_file() and (is_ours(path) or not is_installed(path))}


_INSTALLED = tuple(
    f"{resolve(folder)}{os.sep}"
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
    for resolve in (str, os.path.realpath)
)
