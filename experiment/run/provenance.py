"""The code, packages and git state behind a launch."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from experiment.run.messages import Ready
from mongo.files import File
from mongo.records import Code
from mongo.store import Document
from observers.sources import SECRET_FILES, imported_sources, is_installed, is_ours

DIFF_NAME = "uncommitted.diff"
_MAX_DIFF_BYTES = 5 * 2**20


class Repository(NamedTuple):
    folder: Path
    url: str
    commit: str | None
    dirty: bool
    diff: bytes

    @property
    def document(self) -> Document:
        return {"url": self.url, "commit": self.commit, "dirty": self.dirty}


class Provenance(NamedTuple):
    code: Code
    repositories: list[Repository]

    @property
    def artifacts(self) -> list[File]:
        diffs = [f"# {each.url}\n".encode() + each.diff for each in self.repositories if each.diff]
        return [File(DIFF_NAME, b"\n".join(diffs), "text/plain")] if diffs else []


NOTHING = Provenance(Code({}), [])
"""For runs whose record has it already."""
_last: list[tuple[object, Provenance]] = []


def gather(ready: Ready, *, lasting: bool = False) -> Provenance:
    """Join what the training process has imported with what this one has.

    For a process that is `lasting` through many launches, this is found out once.
    """
    imported = (ready.sources, ready.modules, Path.cwd())
    for earlier, found in _last[:]:
        if lasting and earlier == imported:
            return found
    found = _gathered(ready)
    _last[:] = [(imported, found)]
    return found


def of_program(sources: Mapping[str, Path]) -> Provenance:
    """For an outside program, of which only these files are known."""
    code = Code({name: path.read_bytes() for name, path in sources.items()})
    return Provenance(code, _repositories(list(sources.values())))


def _gathered(ready: Ready) -> Provenance:
    modules = {name.partition(".")[0] for name in list(sys.modules)}
    here = [
        (each.name, each.import_path, str(each.path), each.data)
        for each in imported_sources().values()
    ]
    files = {
        name: (import_path, Path(path), data)
        for name, import_path, path, data in here + ready.sources
    }
    # Omniboard lists them in this order: the user's files, the learning code, and then the rest.
    names = sorted(files, key=lambda name: (is_ours(name), "/rl/" not in name, name))
    code = Code(
        {name: files[name][2] for name in names},
        {name: import_path for name, (import_path, _, _) in files.items() if name != import_path},
        packages({*ready.modules, *modules}),
    )
    return Provenance(code, _repositories([path for _, path, _ in files.values()]))


def packages(modules: Iterable[str]) -> list[str]:
    """`name==version` for the distributions that these top-level modules come from."""
    names = {name for module in modules for name in _distributions().get(module, [])}
    found = {name: metadata.distribution(name) for name in sorted(names, key=str.lower)}
    # setuptools puts its private copies of some packages on the path.
    return [
        f"{n}=={x.version}"
        for n, x in found.items()
        if Path(str(x.locate_file(""))).parent.name != "setuptools"
    ]


_distributions = functools.cache(metadata.packages_distributions)


def _repositories(sources: list[Path]) -> list[Repository]:
    sources = [path for path in sources if not is_installed(path)]
    roots = {_root(folder) for folder in {Path.cwd(), *(path.parent for path in sources)}}
    found = (
        _repository(root, [p for p in sources if _root(p.parent) == root]) for root in roots if root
    )
    return sorted(filter(None, found))


def _root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def _repository(root: Path, sources: list[Path]) -> Repository | None:
    changes = _git(root, "status", "--porcelain", "--untracked-files=no")
    if changes is None:
        return None
    commit = (_git(root, "rev-parse", "--verify", "--quiet", "HEAD") or b"").decode().strip()
    tracked = set((_git(root, "ls-files", "-z", "*.py") or b"").split(b"\0"))
    untracked = any(os.fsencode(path.relative_to(root)) not in tracked for path in sources)
    url = os.fsdecode(_git(root, "remote", "get-url", "origin") or b"").strip() or str(root)
    dirty = bool(changes) or untracked or not commit
    return Repository(root, url, commit or None, dirty, _diff(root, commit) if changes else b"")


def _diff(root: Path, commit: str) -> bytes:
    left_out = [f":(exclude,glob,icase)**/{pattern}" for pattern in SECRET_FILES]
    plain = ("--no-color", "--no-ext-diff", "--no-textconv")
    diff = _git(root, "diff", *plain, commit or "--cached", "--", ".", *left_out) or b""
    if len(diff) <= _MAX_DIFF_BYTES:
        return diff
    return diff[: diff.rfind(b"\n", 0, _MAX_DIFF_BYTES) + 1] + b"# The rest is left out.\n"


def _git(root: Path, *arguments: str) -> bytes | None:
    """Git's output, or None if it fails or is not installed."""
    command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
    try:
        return subprocess.run(command, capture_output=True, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        return None


def version(package: str) -> str | None:
    """The installed version, if there is one."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError, ValueError:
        return None
