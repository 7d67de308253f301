"""Installing and starting Omniboard, behind the guard in omniboard_guard.cjs."""

import json
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pymongo.errors import OperationFailure

from experiment.errors import InputError, ServiceError
from experiment.installing import npm_package
from mongo import reading, removal
from mongo.embedded import HOST, free_port
from mongo.store import Store, operation

VERSION = "2.16.1"
DEFAULT_PORT = 9000
_GUARD = Path(__file__).with_name("omniboard_guard.cjs")
# Omniboard depends on them but comes built, and they would be most of the install.
_BUILD_TOOLS = ("@babel/", "@semantic-release/", "cross-env", "npm-run-all")
_COLUMNS = {
    "group": "config.group",
    "algo": "config.algo.name",
    "env": "config.env.name",
    "seed": "config.seed",
    "lr": "config.algo.lr",
    "steps": "rollbook.env_steps",
}


class Board(NamedTuple):
    url: str
    """With the token that lets a browser in."""
    process: subprocess.Popen[str]


@contextmanager
def serving(store: Store, port: int | None) -> Iterator[Board]:
    """Omniboard on loopback, for as long as the block and this process last."""
    chosen = free_port(port or DEFAULT_PORT)
    if port and chosen != port:
        raise InputError(f"Port {port} is in use, or is not ours to use.")
    run_ids, token = set(reading.find_ids(store, None)), secrets.token_urlsafe(24)
    has_our_columns = _add_columns(store)
    node, package = npm_package("omniboard", VERSION, unused=_BUILD_TOOLS)
    # Secrets go in the environment, since every user can read a command line.
    environment = {
        "MONGO_URI": store.url,
        "PORT": str(chosen),
        "NODE_ENV": "production",
        "npm_package_version": VERSION,
        "ROLLBOOK_BOARD_TOKEN": token,
        "ROLLBOOK_BOARD_COLUMNS": json.dumps(_COLUMNS if has_our_columns else None),
    }
    command = [str(node), "--no-warnings", "--require", str(_GUARD), str(package / "dist/index.js")]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout
            if not (listening := process.stdout.readline().strip()).isdecimal():
                raise ServiceError("Omniboard did not start.")
            yield Board(f"http://{HOST}:{listening}/?token={token}", process)
        finally:
            process.kill()
            # Omniboard can delete a run, but knows nothing of its chunks and checkpoints.
            with suppress(InputError, ServiceError):
                if deleted := run_ids - set(reading.find_ids(store, None)):
                    removal.remove_data(store, list(deleted))


@operation
def _add_columns(store: Store) -> bool:
    """Give a database that has our runs its columns, once. Another program's is left alone."""
    if store.embedded is None and not store.db.runs.find_one(
        {"rollbook.format": {"$exists": True}}, ["_id"]
    ):
        return False
    with suppress(OperationFailure):  # A user who may only read.
        if not store.db.counters.find_one({"_id": "omniboard columns"}):
            for name, path in _COLUMNS.items():
                column = {"$setOnInsert": {"config_path": path}}
                store.db["omniboard.custom.columns"].update_one({"name": name}, column, upsert=True)
            store.db.counters.replace_one({"_id": "omniboard columns"}, {}, upsert=True)
    return store.db["omniboard.custom.columns"].count_documents(
        {"name": {"$in": list(_COLUMNS)}}
    ) == len(_COLUMNS)
