"""Keeping compiled programs in the user's cache, so that a repeat launch traces nothing."""

import hashlib
import json
import os
import pickle
import platform
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.stages import Compiled

from experiment import folders
from experiment.run.programs import Form, Programs
from observers.sources import Source

MAX_BYTES = 512 * 2**20
_WAIT_SECONDS = 60
_PACKAGES = ("flax", "gymnax", "jax", "jaxlib", "numpy", "optax", "pgx")


def path_for(settings: dict[str, Any], form: Form, sources: Iterable[Source], cores: int) -> Path:
    """The file for everything that can change what the compiler produces."""
    facts = [
        settings,
        form,
        sorted((each.import_path, hashlib.sha256(each.data).hexdigest()) for each in sources),
        [metadata.version(package) for package in _PACKAGES],
        {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("JAX_", "XLA_FLAGS"))
        },
        [jax.config.values[name] for name in ("jax_enable_x64", "jax_default_matmul_precision")],
        [(each.device_kind, each.client.platform_version) for each in jax.local_devices()],
        # A home folder can be shared by machines whose processors differ.
        [platform.node(), platform.python_version(), cores],
        np.show_config("dicts")["SIMD Extensions"],
    ]
    key = hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()
    return folders.cache() / "executables" / key


def kept(path: Path, form: Form, compiled: Callable[[], Programs]) -> Programs:
    """Of several processes that need the same programs, one compiles and the others wait."""
    if programs := load(path, form):
        return programs
    with ExitStack() as stack:
        # A cache that is read-only, or a process that is stuck, only costs time.
        with suppress(OSError):
            lock = path.parent.with_name("locks") / path.name[:2]
            stack.enter_context(FileLock(lock, timeout=_WAIT_SECONDS))
        if not (programs := load(path, form)):
            store(path, programs := compiled())
        return programs


def load(path: Path, form: Form) -> Programs | None:
    """The stored programs, if there are any and they are whole."""
    try:
        data = path.read_bytes()
        path.touch()
    except OSError:
        return None
    if hashlib.sha256(data[32:]).digest() != data[:32]:
        return None
    layout, working_bytes, init, *rest = pickle.loads(data[32:])
    one = jax.local_devices()[:1]
    devices = jax.local_devices() if form.lanes else one
    loaded = (_loaded(each, devices) for each in rest)
    return Programs(layout, working_bytes, _loaded(init, one), *loaded)


def _loaded(stored: tuple[bytes, Any, Any], devices: list[Any]) -> Compiled:
    return deserialize_and_load(*stored, execution_devices=devices)


def store(path: Path, programs: Programs) -> None:
    """A cache that is full or read-only, or a program that cannot be stored, only costs time."""
    with suppress(OSError, NotImplementedError):
        data = pickle.dumps([*programs[:2], *map(serialize, programs[2:])])
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folders.write(path, hashlib.sha256(data).digest() + data)
        _evict(path.parent)


def use_jax_cache() -> None:
    """For users' code, which can read anything while it is traced: trace, but skip compiling."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = folders.cache() / "jax"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # An entry that is half written only costs time.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        # With a size limit of its own, JAX would read the whole folder for each new entry.
        with suppress(OSError):
            _evict(folder)


def _evict(folder: Path) -> None:
    """Keep the files that were used last."""
    found, kept_bytes = {path: path.stat() for path in folder.iterdir()}, 0
    for path in sorted(found, key=lambda path: -found[path].st_atime):
        kept_bytes += found[path].st_size
        if kept_bytes > MAX_BYTES:
            path.unlink()
