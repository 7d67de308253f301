"""incense, on the same database, with unpickling off."""

import os
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from experiment.errors import InputError, ServiceError, import_extra
from experiment.installing import installed_once
from mongo import for_incense
from mongo.store import Store, shared_store

_VERSION = "0.0.15"
# incense has no wheel, and its setup.py uses two names that Python 3.12 removed.
_FOR_ITS_BUILD = """
import configparser
configparser.SafeConfigParser = configparser.ConfigParser
configparser.ConfigParser.readfp = configparser.ConfigParser.read_file
"""


def incense_loader(url: str | None = None) -> Any:
    """An `incense.ExperimentLoader` for Rollbook's database, or for the one at `url`."""
    return loader_for(shared_store(url))


def experiment(store: Store, run_id: int) -> Any:
    return loader_for(store).find_by_id(run_id)


def rendered(store: Store, run_id: int, name: str) -> Any:
    artifact = experiment(store, run_id).artifacts[name]
    if artifact.content_type == "video/mp4":
        # incense would save a copy in the working directory, and put its name into HTML as it is.
        display = import_extra("IPython.display", "notebook")
        return display.Video(artifact.content, embed=True, mimetype="video/mp4")
    if artifact.content_type not in ("image/png", "image/jpeg", "text/csv"):
        raise InputError(f"{name} is not a PNG, JPEG, MP4 or CSV file. Use .data or .save().")
    return artifact.render()


def loader_for(store: Store) -> Any:
    return for_incense.loader(import_incense(), store)


def import_incense() -> ModuleType:
    """incense, which is installed into the user's cache unless the environment has it."""
    for needed in ("IPython", "pyrsistent"):
        import_extra(needed, "notebook")
    if not find_spec("incense"):
        package = installed_once(f"programs/incense-{_VERSION}", "site/incense", _install)
        sys.path.append(str(package.parent))
    return import_module("incense")


def _install(prefix: Path) -> None:
    print(f"Installing incense {_VERSION} into {prefix}, once.", file=sys.stderr)
    prefix.mkdir()
    (prefix / "sitecustomize.py").write_text(_FOR_ITS_BUILD)
    # An isolated build would not see PYTHONPATH.
    pip = (sys.executable, "-Pm", "pip", "install", "--no-deps", "--no-build-isolation")
    done = subprocess.run(
        [*pip, "--quiet", "--target", prefix / "site", f"incense=={_VERSION}"],
        env=os.environ | {"PYTHONPATH": str(prefix)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise ServiceError(f"Could not install incense with pip: {done.stderr.strip()}")
