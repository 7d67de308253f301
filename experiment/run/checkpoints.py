"""Checkpoint and policy files: NumPy archives of arrays by tree path, without pickle."""

import hashlib
import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from experiment import folders
from experiment.errors import InputError
from experiment.rl.names import under

FORMAT = 1
LAST_POLICY, INITIAL_POLICY = "policy.npz", "initial_policy.npz"
type Arrays = dict[str, NDArray[Any]]


class Best(NamedTuple):
    """The exports that had the highest `eval/return` so far; the later, of two that tie."""

    score: float = -math.inf
    env_steps: int = 0
    exports: Mapping[str, NDArray[Any]] = {}


class Snapshot(NamedTuple):
    """All that one seed needs to go on. Keys and schedules follow from the iteration."""

    iteration: int
    state: Arrays
    result: float
    """The last `eval/return`, or NaN."""
    best: Best


def file_name(seed: int, env_steps: int) -> str:
    """A checkpoint's name in the spool. Only numbers pass, since these may come from a record."""
    return f"{int(seed)}-{int(env_steps)}.npz"


def save(snapshot: Snapshot, path: Path) -> str:
    """Write a checkpoint, and return its SHA-256."""
    arrays: dict[str, Any] = {"iteration": snapshot.iteration, "result": snapshot.result}
    arrays |= {"best_score": snapshot.best.score, "best_env_steps": snapshot.best.env_steps}
    arrays |= {f"state/{name}": array for name, array in snapshot.state.items()}
    arrays |= {f"best/{name}": array for name, array in snapshot.best.exports.items()}
    with folders.written_whole(path) as file:
        _write(file, arrays)
    with path.open("rb") as written:
        return hashlib.file_digest(written, "sha256").hexdigest()


def load(path: Path) -> Snapshot:
    arrays = _read(path)
    best = Best(float(arrays["best_score"]), int(arrays["best_env_steps"]), under(arrays, "best"))
    return Snapshot(int(arrays["iteration"]), under(arrays, "state"), float(arrays["result"]), best)


def export_files(exports: Mapping[str, NDArray[Any]], env_steps: int) -> dict[str, bytes]:
    """One file for each export, such as `policy`, by name."""
    files = {}
    for name in dict.fromkeys(path.partition("/")[0] for path in exports):
        arrays = {f"arrays/{path}": array for path, array in under(exports, name).items()}
        _write(file := io.BytesIO(), arrays | {"env_steps": env_steps})
        files[name] = file.getvalue()
    return files


def load_export(data: bytes) -> Arrays:
    return under(_read(io.BytesIO(data)), "arrays")


def _write(file: IO[bytes], arrays: dict[str, Any]) -> None:
    np.savez(file, allow_pickle=False, format=FORMAT, **arrays)


def _read(file: Path | IO[bytes]) -> Arrays:
    with np.load(file, allow_pickle=False) as archive:
        if archive["format"] > FORMAT:
            raise InputError("This checkpoint is from a newer Rollbook. Upgrade to read it.")
        return dict(archive)
