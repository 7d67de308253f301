"""Telling our source files from the user's, and both from installed packages."""

import functools
import importlib.util
import os
import site
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

PACKAGES = ("analysis", "experiment", "mongo", "observers")
SECRET_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".pgpass", ".pypirc", ".npmrc"),
    *("*.pem", "*.key", "id_rsa*", "id_ed25519*", "*secret*", "*credential*"),
)
_INSTALLED = tuple(
    f"{resolve(folder)}{os.sep}"
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
    for resolve in (str, os.path.realpath)
)


class Source(NamedTuple):
    """An imported file."""

    name: str
    """For our files, the same on every machine. For the user's, relative to their folder."""
    import_path: str
    """Where, in a folder on Python's path, the file would be imported under the same name."""
    path: Path
    data: bytes


def is_ours(name: str) -> bool:
    """Whether a stored source's name is that of a file of Rollbook."""
    return name.partition("/")[0] in PACKAGES and "/" in name


def our_path(name: str) -> Path:
    """Where a file of Rollbook lies. On a Ray node, each package is in a folder of its own."""
    package, _, rest = name.partition("/")
    return _package_folder(package) / rest


@functools.cache
def _package_folder(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    return Path(spec.origin if spec and spec.origin else package).resolve().parent


def is_installed(path: Path | str) -> bool:
    """Whether the file belongs to Python or to a package that has a version."""
    return str(path).startswith(_INSTALLED) or "site-packages" in str(path).split(os.sep)


def imported_sources(known: dict[str, Source] | None = None) -> dict[str, Source]:
    """By module, the imported files of ours and of the user's. `known` ones are not read again."""
    sources = dict(known or {})
    for module_name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if module_name in sources or not (isinstance(file, str) and file.endswith(".py")):
            continue
        ours = module_name.partition(".")[0] in PACKAGES
        if module_name != "__main__" and (ours or not is_installed(file)) and os.path.isfile(file):
            path = Path(file).resolve()
            suffix = "/__init__.py" if path.name == "__init__.py" else ".py"
            import_path = module_name.replace(".", "/") + suffix
            name = import_path if ours else _users_name(path)
            sources[module_name] = Source(name, import_path, path, path.read_bytes())
    return sources


def _users_name(path: Path) -> str:
    folder = Path.cwd()
    name = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
    return f"./{name}" if is_ours(name) else name
