"""Laying recorded sources out in a folder, from which Python can import them."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from experiment.errors import InputError
from experiment.run.messages import Ready


def by_import_path(ready: Ready) -> dict[str, bytes]:
    return {import_path: data for _, import_path, _, data in ready.sources}


def edited(ready: Ready) -> bool:
    """Whether any file that a process imported has changed since."""
    return any(content(Path(path)) != data for _, _, path, data in ready.sources)


def content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def write(files: Mapping[str, bytes], parent: Path) -> Path:
    """Write files, by import path, into a new folder in `parent`."""
    folder = parent / f"code-{len(list(parent.glob('code-*')))}"
    for import_path in map(PurePosixPath, files):
        if import_path.is_absolute() or ".." in import_path.parts or import_path.suffix != ".py":
            raise InputError(f"The record names a source file {import_path}, which is not safe.")
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
