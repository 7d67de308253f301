"""A private mongod in ROLLBOOK_HOME, shared by every process of this user."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import psutil
from filelock import FileLock
from pymongo import MongoClient
from pymongo.errors import OperationFailure, PyMongoError

from experiment import folders
from experiment.errors import ServiceError
from experiment.installing import find_or_install

HOST = "127.0.0.1"
_NAME = "rollbook"
_FORMAT = 1
_START_TRIES = 3
_WAIT_SECONDS = 120
_OPTIONS = (
    *("--bind_ip", HOST, "--auth", "--nounixsocket", "--quiet", "--fork"),
    # By default the cache grows to half of the memory, and an empty journal takes 200 MB.
    *("--wiredTigerCacheSizeGB", "1"),
    *("--wiredTigerEngineConfigString", "log=(file_max=10MB,prealloc=false)"),
    *("--setParameter", "diagnosticDataCollectionEnabled=false"),
)


@dataclass(frozen=True)
class _Notes:
    """What server.json remembers."""

    password: str
    port: int = 0
    program: str = ""
    ready_pid: int = 0
    """The mongod that last accepted the password."""
    format: int = _FORMAT

    @property
    def url(self) -> str:
        return f"mongodb://{_NAME}:{self.password}@{HOST}:{self.port}/{_NAME}?authSource=admin"


class EmbeddedServer:
    """Starts, finds and stops the server. Any number of processes may do so at once."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or folders.home()
        self.data = self.home / "db"
        self.log = self.home / "mongod.log"
        self._notes_file = self.home / "server.json"

    @property
    def exists(self) -> bool:
        """Whether the server has ever been started."""
        return self.data.exists()

    def process(self) -> psutil.Process | None:
        """The running mongod. After a reboot, its old id may belong to another process."""
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int((self.data / "mongod.lock").read_text()))
            arguments = process.cmdline()
            if self.data.samefile(arguments[arguments.index("--dbpath") + 1]):
                return process
        return None

    def port(self) -> int:
        """The port that the server uses, or last used."""
        return self._read_notes().port

    def start(self) -> str:
        """Start the server unless it runs, and return its URL."""
        with self._lock():
            notes = self._read_notes()
            process = self.process()
            if process is None or process.pid != notes.ready_pid:
                notes = notes if process else self._launch(notes)
                self._admit(notes)
                ready = self.process()
                self._write_notes(replace(notes, ready_pid=ready.pid if ready else 0))
            return notes.url

    def stop(self) -> bool:
        """Shut the server down cleanly. Returns whether it was running."""
        if not self.exists:
            return False
        with self._lock():
            process = self.process()
            if process is None:
                return False
            process.terminate()
            deadline = time.monotonic() + _WAIT_SECONDS
            with suppress(psutil.NoSuchProcess):
                while process.status() != psutil.STATUS_ZOMBIE:
                    if time.monotonic() > deadline:
                        raise ServiceError(f"mongod has not stopped. See {self.log}.")
                    time.sleep(0.02)
            return True

    def _lock(self) -> FileLock:
        folders.make_private(self.data)
        return FileLock(self.home / "server.lock")

    def _read_notes(self) -> _Notes:
        try:
            return _Notes(**json.loads(self._notes_file.read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            if (self.data / "WiredTiger").exists():
                raise ServiceError(
                    f"{self._notes_file}, which holds the database's password, is missing or "
                    'damaged. The runs are intact: see "A lost password" in docs/database.md.'
                ) from None
            return _Notes(password=secrets.token_hex(24))

    def _write_notes(self, notes: _Notes) -> None:
        with folders.written_whole(self._notes_file, mode=0o600) as file:
            file.write(json.dumps(asdict(notes)).encode())

    def _launch(self, notes: _Notes) -> _Notes:
        # The data belongs to one version of MongoDB, so keep to the program that wrote it.
        if not os.path.isfile(notes.program):
            notes = replace(notes, program=str(find_or_install("mongod", "mongodb", "8.0")))
        # A port can be taken, and a killed mongod can still hold its files, for a moment.
        for _ in range(_START_TRIES):
            notes = replace(notes, port=free_port(notes.port))
            self._write_notes(notes)
            with suppress(FileNotFoundError):
                self.log.replace(self.log.with_suffix(".previous.log"))
            places = ("--dbpath", self.data, "--logpath", self.log, "--port", str(notes.port))
            launch = subprocess.run(
                [notes.program, *places, *_OPTIONS],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                cwd=self.home,
                start_new_session=True,
            )
            if launch.returncode == 0:
                return notes
        raise ServiceError(
            f"{notes.program} did not start (exit status {launch.returncode}). "
            + (f"See {self.log}." if self.log.exists() else launch.stderr.strip())
        )

    def _admit(self, notes: _Notes) -> None:
        """Create the user, which MongoDB allows over loopback only while there is none."""
        wait_ms = 1000 * _WAIT_SECONDS
        try:
            with (
                MongoClient[dict](HOST, notes.port, serverSelectionTimeoutMS=wait_ms) as client,
                suppress(OperationFailure),
            ):
                client.admin.command("createUser", _NAME, pwd=notes.password, roles=["root"])
            with MongoClient[dict](notes.url) as client:
                client.admin.command("ping")
        except PyMongoError as error:
            raise ServiceError(f"The database in {self.home} refused us: {error}") from error


def free_port(preferred: int) -> int:
    """`preferred` if it is free, so that a printed URL outlives a restart, or else any port."""
    try:
        probe = socket.create_server((HOST, preferred))
    except OSError:
        probe = socket.create_server((HOST, 0))
    with probe:
        return probe.getsockname()[1]
