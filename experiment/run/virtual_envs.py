"""Virtual environments with the package versions that a run recorded."""

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from experiment.errors import InputError, ServiceError
from experiment.installing import installed_once
from experiment.terminal import note
from mongo.reading import StoredCode
from mongo.store import Document

# Only a name and a version, so that a record cannot give pip an option or a URL.
_PIN = re.compile(r"[A-Za-z0-9][\w.-]*==[A-Za-z0-9][\w.!+-]*")


def with_packages(code: StoredCode, host: Document) -> Path:
    """The interpreter of such an environment, which is built once and kept in the cache."""
    pins, python = _pins(code), _python(str(host.get("python_version")))
    key = hashlib.sha256(" ".join([python, *pins]).encode()).hexdigest()[:16]

    def install(folder: Path) -> None:
        note(f"Installing the {len(pins)} recorded packages into {folder}.")
        pip = [str(folder / "bin/pip"), "install", "--quiet", "--disable-pip-version-check"]
        for command in ([python, "-m", "venv", str(folder)], [*pip, *pins]):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise ServiceError("The recorded packages could not be installed.")

    return installed_once(f"environments/{key}", "bin/python", install)


def _pins(code: StoredCode) -> list[str]:
    """Rollbook, and any package of the user's own, come from the stored sources."""
    paths = (code.import_paths.get(name, name) for name in code.sources)
    stored = {"rollbook", *(path.partition("/")[0].removesuffix(".py").lower() for path in paths)}
    pins = [
        f"{n}=={v}" for n, v in code.packages.items() if n.lower().replace("-", "_") not in stored
    ]
    for pin in pins:
        if not _PIN.fullmatch(pin):
            raise InputError(
                f"The record names a package {pin!r}, which is not a name and a version."
            )
    return pins


def _python(recorded: str) -> str:
    """The recorded minor version of Python if this machine has it, and else the present one."""
    minor = re.match(r"3\.\d+", recorded)
    if not minor or sys.version.startswith(f"{minor[0]}."):
        return sys.executable
    return shutil.which(f"python{minor[0]}") or sys.executable
