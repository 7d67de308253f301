"""Batches and checkpoints that wait on disk until the database has them.

Every batch comes here first, so a database that is slow, frozen or gone never holds training up.
"""

import json
import logging
import secrets
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import bson
from bson.errors import BSONError
from filelock import FileLock, Timeout

from experiment import folders
from experiment.errors import ServiceError
from mongo.delivery import Receipt, deliver
from mongo.store import Document, RefusedError, Store

FORMAT = 1
_VIEW_EVERY_SECONDS = 30.0
_VIEW_SHARE_OF_TIME = 0.01
_DRAINING: WeakValueDictionary[Path, Any] = WeakValueDictionary()
_log = logging.getLogger("rollbook")


class Spool:
    """One launch's folder. Its lock shows that a process is looking after it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = FileLock(f"{folder}.lock", blocking=False, thread_local=False)
        self._lock.acquire()
        # The courier of a launch that has ended in this process may still be delivering a batch.
        self._draining = _DRAINING.setdefault(folder, threading.RLock())
        with self._draining:
            self._waiting: deque[Path | Document] = deque(sorted(folder.glob("*.bson")))
        self._added = 0
        self._views_due = 0.0

    @classmethod
    def create(cls, destination: str) -> Spool:
        """An empty spool for the database that `Store.identity` calls `destination`."""
        folders.make_private(folders.unsent())
        spool = cls(folders.unsent() / f"{time.time_ns()}-{secrets.token_hex(4)}")
        spool.folder.mkdir()
        notes = {"format": FORMAT, "destination": destination}
        folders.write(spool.folder / "spool.json", json.dumps(notes).encode())
        return spool

    @classmethod
    def abandoned(cls) -> Iterator[Spool]:
        """The spools of processes that have ended, oldest first. Close each after use."""
        for folder in sorted(folders.unsent().glob("*/")):
            with suppress(Timeout):
                yield cls(folder)

    @property
    def destination(self) -> str:
        notes = json.loads((self.folder / "spool.json").read_bytes())
        if notes["format"] > FORMAT:
            raise ServiceError(f"{self.folder} is from a newer Rollbook. Upgrade to send it.")
        return notes["destination"]

    @property
    def waiting(self) -> int:
        """How many batches the database does not have."""
        return len(self._waiting)

    def add(self, batch: Document) -> None:
        """Queue a batch. If the disk is full this raises OSError, and it waits in memory."""
        self._added += 1
        path = self.folder / f"{self._added:012}.bson"
        entry: Path | Document = batch
        try:
            # A batch on disk must never follow one that is not, or a later sync would skip that.
            if not self._waiting or isinstance(self._waiting[-1], Path):
                folders.write(path, bson.encode(batch))
                entry = path
        finally:
            self._waiting.append(entry)

    def drain(self, store: Store, on_receipt: Callable[[Receipt], None] = lambda _: None) -> None:
        """Deliver the waiting batches in order, until the spool is closed."""
        with self._draining:
            self._drain(store, on_receipt)

    def _drain(self, store: Store, on_receipt: Callable[[Receipt], None]) -> None:
        while self._waiting and self._lock.is_locked:
            entry, started = self._waiting[0], time.monotonic()
            batch = bson.decode(entry.read_bytes()) if isinstance(entry, Path) else entry
            has_points = any(update["chunks"] for update in batch["updates"])
            all_views = has_points and len(self._waiting) == 1 and started >= self._views_due
            on_receipt(deliver(store, batch, self.folder, all_views=all_views))
            if all_views:
                took = time.monotonic() - started
                self._views_due = started + max(_VIEW_EVERY_SECONDS, took / _VIEW_SHARE_OF_TIME)
            if isinstance(entry, Path):
                entry.unlink()
            self._waiting.popleft()

    def discard(self) -> None:
        """Close, and forget the batches of runs that the database refused to create."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.close()

    def close(self) -> None:
        """Let go of the folder, and delete it unless something in it still waits."""
        if not any(self.folder.glob("*.bson")):
            shutil.rmtree(self.folder, ignore_errors=True)
        if self._lock.is_locked:
            Path(self._lock.lock_file).unlink(missing_ok=True)
            self._lock.release()


class Sent(NamedTuple):
    run_ids: set[int]
    elsewhere: set[str]
    """Other databases, for which data still waits."""
    stuck: list[Path]


def send_abandoned(store: Store) -> Sent:
    """Deliver what ended processes left for `store`. A spool that is stuck holds up no other."""
    sent = Sent(set(), set(), [])
    for spool in Spool.abandoned():
        receipts: list[Receipt] = []
        try:
            if spool.waiting and spool.destination != store.identity:
                sent.elsewhere.add(spool.destination)
            else:
                spool.drain(store, receipts.append)
        except (RefusedError, BSONError, json.JSONDecodeError, FileNotFoundError) as error:
            sent.stuck.append(spool.folder)
            _log.warning(
                "The records in %s cannot be sent: %s. Delete that folder to give them up; "
                "`resume` then computes them again.",
                spool.folder,
                error,
            )
        finally:
            spool.close()
        sent.run_ids.update(each for receipt in receipts for each in receipt.run_ids.values())
        if any(receipt.lost for receipt in receipts):
            _log.warning(
                "Records that waited were dropped: their run has since been resumed or removed."
            )
    return sent
