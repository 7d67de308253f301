"""Where Rollbook keeps things on this machine."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from experiment.errors import InputError


def home() -> Path:
    """The folder of the embedded database and of unsent records."""
    chosen = os.environ.get("ROLLBOOK_HOME") or platformdirs.user_data_path("rollbook")
    return Path(chosen).expanduser().resolve()


def unsent() -> Path:
    """The folder of records that wait for their database."""
    return home() / "unsent"


def cache() -> Path:
    """The folder of downloaded programs and compiled code, which can be deleted at any time."""
    return platformdirs.user_cache_path("rollbook")


def make_private(folder: Path) -> None:
    """Create a folder directly in ROLLBOOK_HOME that no other user can enter."""
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"ROLLBOOK_HOME cannot be {folder.parent}: {error.strerror}.") from None


def write(path: Path, data: bytes) -> None:
    with written_whole(path) as file:
        file.write(data)


@contextmanager
def written_whole(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once all of it is on disk."""
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
