"""The thread that carries a spool's batches to the database."""

import logging
import time
from collections.abc import Callable
from threading import Condition, Thread

from experiment.errors import InputError, ServiceError
from mongo import control
from mongo.delivery import Receipt
from mongo.spool import Spool
from mongo.store import Store

_RETRY_SECONDS = 1.0
_LISTEN_SECONDS, _LISTEN_EVERY_SECONDS = 1.0, 0.02
_HURRY_SHARE = 0.1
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
        self._flush: Callable[[], None] | None = None
        self._started = self._hurried = self._listens_until = time.monotonic()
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

    def hurry(self, flush: Callable[[], None]) -> None:
        """Have `flush` called soon, and then listen for a while for a request to stop."""
        self._flush = flush
        self.wake()

    def close(self) -> None:
        self._closed = True
        self.wake()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.notify_all()
                if not (self._closed or self._spool.waiting or self._hurry_is_due()):
                    alert = self._flush or time.monotonic() < self._listens_until
                    self._changed.wait(_LISTEN_EVERY_SECONDS if alert else None)
            if self._closed:
                return
            try:
                self._flush_if_hurried()
                self._spool.drain(self._store, self._note)
                self._listen()
            except (ServiceError, InputError, OSError) as error:
                if self.failure is None and isinstance(error, ServiceError | OSError):
                    _log.warning("%s. The record waits on disk.", str(error).rstrip("."))
                self.failure = error
                time.sleep(_RETRY_SECONDS)

    def _hurry_is_due(self) -> bool:
        """Ever more seldom, so that a metric with many points costs a long run nothing."""
        pause = max(_LISTEN_EVERY_SECONDS, _HURRY_SHARE * (self._hurried - self._started))
        return self._flush is not None and time.monotonic() > self._hurried + pause

    def _flush_if_hurried(self) -> None:
        if self._flush and self._hurry_is_due():
            flush, self._flush, self._hurried = self._flush, None, time.monotonic()
            self._listens_until = self._hurried + _LISTEN_SECONDS
            flush()

    def _listen(self) -> None:
        if time.monotonic() < self._listens_until:
            asked = control.stop_requests(self._store, list(self.run_ids.values()))
            self.asked_to_stop |= {seed for seed, run_id in self.run_ids.items() if run_id in asked}

    def _note(self, receipt: Receipt) -> None:
        if self.failure:
            _log.warning("MongoDB answers again.")
        self.failure = None
        self.run_ids = self.run_ids | receipt.run_ids
        self.lost |= receipt.lost
        self.asked_to_stop |= receipt.asked_to_stop
