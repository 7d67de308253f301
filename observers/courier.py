"""The thread that carries a spool's batches to the database."""

import logging
import time
from threading import Condition, Thread

from experiment.errors import InputError, ServiceError
from mongo.delivery import Receipt
from mongo.spool import Spool
from mongo.store import Store

_RETRY_SECONDS = 1.0
_log = logging.getLogger("rollbook")


class Courier:
    """Keeps trying through an outage. The attributes hold what the database last said."""

    def __init__(self, store: Store, spool: Spool) -> None:
        self.run_ids: dict[int, int] = {}
        self.lost: frozenset[int] = frozenset()
        self.asked_to_stop: frozenset[int] = frozenset()
        self.failure: Exception | None = None
        self._store, self._spool = store, spool
        self._changed = Condition()
        self._closed = False
        Thread(target=self._work, name="courier", daemon=True).start()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def wait(self, patience_seconds: float, *, through_failures: bool = True) -> bool:
        """Wait for as long as batches keep arriving. Returns whether all have."""
        waiting, deadline = self._spool.waiting, time.monotonic() + patience_seconds
        with self._changed:
            while self._spool.waiting and (through_failures or not self.failure):
                if self._spool.waiting < waiting:
                    waiting, deadline = self._spool.waiting, time.monotonic() + patience_seconds
                if time.monotonic() > deadline:
                    break
                self._changed.wait(0.1)
        return not self._spool.waiting

    def close(self) -> None:
        self._closed = True
        self.wake()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed or self._spool.waiting)
            if self._closed:
                return
            try:
                self._spool.drain(self._store, self._note)
            except (ServiceError, InputError, OSError) as error:
                if self.failure is None and isinstance(error, ServiceError | OSError):
                    _log.warning("%s. The record waits on disk.", str(error).rstrip("."))
                self.failure = error
                time.sleep(_RETRY_SECONDS)

    def _note(self, receipt: Receipt) -> None:
        if self.failure:
            _log.warning("MongoDB answers again.")
        self.failure = None
        self.run_ids = self.run_ids | receipt.run_ids
        self.lost |= receipt.lost
        self.asked_to_stop |= receipt.asked_to_stop
