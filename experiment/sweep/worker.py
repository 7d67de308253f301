"""Taking runs from the queue, and launching them."""

import logging
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from threading import Event

from experiment.errors import InputError, ServiceError, StartError
from experiment.run import records, resuming
from experiment.run.launch import Options, Outcome, launch
from experiment.run.processes import Standby
from experiment.run.resuming import Footing, Party
from experiment.sweep.crew import Duty
from experiment.sweep.outside import OutsideRun
from experiment.sweep.renewal import renewing
from mongo import queue
from mongo.control import Stored
from mongo.spool import Spool, send_abandoned
from mongo.store import Store, shared_store

_MAX_FAILED_STARTS = 5
_RECOVER_EVERY_SECONDS = 1.0
# After an outage every heartbeat is old, until the live workers have caught up.
_CATCH_UP_SECONDS = 15.0
_log = logging.getLogger("rollbook")


class Worker:
    """`leave` has it put its runs back and return. `wake` spares it the wait for its next look."""

    def __init__(
        self,
        duty: Duty,
        standby: Standby,
        leave: Event,
        on_outcomes: Callable[[list[Outcome]], None],
    ) -> None:
        self.wake = Event()
        self._duty, self._leave, self._on_outcomes = duty, leave, on_outcomes
        self._standby, self._token = standby, secrets.token_hex(8)
        self._footing: tuple[object, Footing] | None = None
        self._left = duty.count or 2**31
        self._failed_starts = 0
        self._recover_at, self._others_overdue = 0.0, False
        self._options = Options(
            duty.url, progress_on_stderr=True, quiet=duty.quiet, standby=self._standby, leave=leave
        )

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._standby.close)
            self._store: Store = shared_store(self._duty.url)
            # If this process is killed, the next command deletes what it has left there.
            self._scratch = stack.enter_context(closing(Spool.create(self._store.identity))).folder
            stack.enter_context(renewing(lambda: queue.renew(self._store, self._token)))
            idle_since, outage = time.monotonic(), False
            while self._left and not self._leave.is_set():
                self.wake.clear()
                try:
                    worked, outage = self._work(), False
                except ServiceError as error:
                    if not outage:
                        _log.warning("%s. The worker waits.", str(error).rstrip("."))
                    worked, outage = False, True
                    self._recover_at = time.monotonic() + _CATCH_UP_SECONDS
                if self._failed_starts >= _MAX_FAILED_STARTS and not self._duty.serves_driver:
                    raise ServiceError(
                        f"{_MAX_FAILED_STARTS} launches in a row could not start, so this worker "
                        "leaves the rest of the queue to others."
                    )
                if worked or outage or self._others_overdue:
                    idle_since = time.monotonic()
                idle = time.monotonic() - idle_since
                if not worked:
                    if idle > self._duty.idle_seconds:
                        break
                    self.wake.wait(min(0.05 + idle / 10, 1.0))

    def _work(self) -> bool:
        store, duty = self._store, self._duty
        if time.monotonic() >= self._recover_at:
            send_abandoned(store)
            self._others_overdue = queue.recover(store, duty.selector)
            self._recover_at = time.monotonic() + _RECOVER_EVERY_SECONDS
        runs = queue.claim(store, self._token, duty.selector, duty.at_once, self._left)
        try:
            for outcomes in map(self._attempt, self._groups(runs)):
                self._left -= sum(each.status != "QUEUED" for each in outcomes)
                self._on_outcomes(outcomes)
        finally:
            if runs:
                queue.release(store, self._token)
        return bool(runs)

    def _groups(self, runs: list[Stored]) -> list[list[Stored]]:
        if any("program" in run.details.meta for run in runs):
            return [[run] for run in runs]
        return resuming.alike(runs)

    def _attempt(self, runs: list[Stored]) -> list[Outcome]:
        if self._leave.is_set():
            return []
        try:
            with closing(Spool.create(self._store.identity)) as spool:
                outcomes = self._launch(runs, spool)
        except (InputError, StartError) as error:
            if self._leave.is_set():
                return []
            self._failed_starts += 1
            queue.fail(self._store, self._token, [run.summary.id for run in runs], str(error))
            return [
                Outcome(run.summary.id, run.summary.config["seed"], "FAILED", None, 0, str(error))
                for run in runs
            ]
        self._failed_starts = 0
        return outcomes

    def _launch(self, runs: list[Stored], spool: Spool) -> list[Outcome]:
        if "program" in runs[0].details.meta:
            return [OutsideRun(self._store, runs[0], spool, self._options).run()]
        # A file may have been edited since we looked at it, or an earlier job left a mess.
        with suppress(InputError, StartError):
            return self._train(runs, spool)
        self._standby.close()
        with closing(Spool.create(self._store.identity)) as another:
            return self._train(runs, another)

    def _train(self, runs: list[Stored], spool: Spool) -> list[Outcome]:
        party, meta = resuming.party(self._store, runs, {}), runs[0].details.meta
        going_on = resuming.continuation(self._store, party, spool, self._code_for(party))
        options = replace(self._options, meta=meta, notifies="sweep" not in meta)
        return launch(party.job, options, going_on).outcomes

    def _code_for(self, party: Party) -> Footing:
        """The code as it was queued: the files on this machine if they are the same."""
        run = party.runs[0]
        key = (run.details.codes[-1], records.folder_of(run), bool(party.changed_files))
        if self._footing is None or self._footing[0] != key:
            if self._footing:
                self._standby.close()
                if unused := self._footing[1].place.stored_code:
                    shutil.rmtree(unused)
                self._footing = None
            stored = bool(party.changed_files)
            self._footing = (
                key,
                resuming.footing(self._store, party, self._scratch, stored_code=stored),
            )
        return self._footing[1]
