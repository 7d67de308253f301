"""The supervising process's side of a launch: it passes the training's events to the observers."""

import signal
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from experiment.config.ancestry import parents_of
from experiment.errors import InputError, ServiceError, StartError, disk_message
from experiment.run import provenance, signals
from experiment.run.checkpoints import INITIAL_POLICY
from experiment.run.launch import Continuation, Launched, Options, Outcome
from experiment.run.messages import (
    Accepted,
    Artifact,
    Ended,
    Event,
    Info,
    Job,
    Progress,
    Ready,
    Restarted,
    Saved,
)
from experiment.run.provenance import Provenance
from experiment.run.sacred_run import run_in_sacred
from experiment.run.supervisor import Supervisor
from mongo.files import File
from mongo.records import Checkpoint, Ending, Past
from mongo.series import Points
from mongo.spool import Spool, send_abandoned
from mongo.store import Store, configured_url, identity, server_version, shared_store
from observers.base import SeedObserver
from observers.console import Display, ProgressObserver
from observers.notifier import notifier
from observers.recorder import Brief, Recorder
from observers.transcript import Transcript, teed


class Session:
    """One launch, from the accepted config to the last stored status."""

    def __init__(
        self, supervisor: Supervisor, job: Job, options: Options, continuation: Continuation | None
    ) -> None:
        self._supervisor, self._job, self._options = supervisor, job, options
        self._continuation = continuation
        stream = sys.stderr if options.progress_on_stderr else sys.stdout
        self._display = Display(
            None if options.quiet else stream, animated=not (options.inline or options.debug)
        )
        self._transcript = Transcript()
        self._observers: list[SeedObserver] = []
        self._recorder: Recorder | None = None
        self._outcomes: dict[int, Outcome] = {}
        self._signal = 0
        self._left = False
        supervisor.on_output = self._say
        supervisor.abandons = self._must_leave

    def run(self) -> Launched:
        with ExitStack() as stack:
            stack.enter_context(self._display.logging())
            dumps = stack.enter_context(signals.collected(signal.SIGUSR1))
            if self._options.inline or self._options.debug:
                stack.enter_context(teed(self._transcript, self._display.stream))
            with self._display.waiting("Checking the config"):
                accepted = self._supervisor.accepted()
            notify = (
                self._options.notifies and not self._options.queue and notifier(accepted.config)
            )
            spool = self._spool()
            stack.callback(spool.close)
            self._supervisor.go(
                spool.folder, self._continuation.saved if self._continuation else {}
            )
            store = None if self._options.unobserved else self._store()
            with self._display.waiting("Compiling"):
                ready = self._supervisor.ready()
            origin = self._provenance(ready)
            stops = stack.enter_context(signals.collected(*signals.stopping()))
            self._observe(store, spool, accepted, ready, origin)
            self._observers += [notify(ready.env_steps_per_iteration)] if notify else []
            config: dict[str, Any] = accepted.config | {"seed": accepted.seeds[0]}
            run_in_sacred(
                lambda: self._supervise(stops, dumps),
                config,
                origin,
                ready.machine,
                self._observers,
                replace(self._options, name=self._options.name or config["algo"]["name"]),
                # A checkpoint leaves with the next heartbeat.
                beat_seconds=config["checkpoint"]["every_seconds"] / 10,
            )
            return self._conclusion(spool)

    def _spool(self) -> Spool:
        if self._continuation:
            return self._continuation.spool
        return Spool.create(identity(configured_url(self._options.url)))

    def _store(self) -> Store:
        """The database, even one that is away. A wrong password raises."""
        # A worker's launches share their connections.
        store = (shared_store if self._options.standby else Store)(self._options.url)
        try:
            server_version(store)
            send_abandoned(store)
        except ServiceError:
            if store.embedded:
                raise
        return store

    def _provenance(self, ready: Ready) -> Provenance:
        if ready.failure and (self._continuation or self._options.queue):
            raise StartError(f"The run could not start, and nothing was changed.\n{ready.failure}")
        if self._continuation and not self._continuation.code_is_new:
            return provenance.NOTHING
        origin = provenance.gather(ready, lasting=self._options.standby is not None)
        if self._options.enforce_clean:
            if not origin.repositories:
                raise InputError("-e needs the code to be in a git repository, and it is in none.")
            for repository in (each for each in origin.repositories if each.dirty):
                raise InputError(f"-e was given, and {repository.folder} has uncommitted changes.")
        return origin

    def _observe(
        self,
        store: Store | None,
        spool: Spool,
        accepted: Accepted,
        ready: Ready,
        origin: Provenance,
    ) -> None:
        going_on, config = self._continuation, accepted.config
        starts = {seed: each.env_steps for seed, each in going_on.saved.items()} if going_on else {}
        starts = dict.fromkeys(accepted.seeds, 0) | starts
        self._outcomes = {
            seed: Outcome(None, seed, "QUEUED", None, n) for seed, n in starts.items()
        }
        if store:
            artifacts = origin.artifacts if not going_on or going_on.code_is_new else []
            if self._job.initial_policy and not going_on:
                artifacts.append(File(INITIAL_POLICY, self._job.initial_policy))
            brief = Brief(
                seeds=accepted.seeds,
                code=origin.code,
                runs_stored_code=bool(going_on and going_on.place.stored_code),
                parents=parents_of(config),
                pasts=self._pasts,
                code_is_new=bool(going_on and going_on.code_is_new),
                artifacts=artifacts,
                transcript=self._transcript,
                token=self._options.token,
                watched_metric=self._options.meta.get("watched_metric"),
            )
            self._recorder = Recorder(store, spool, brief)
            self._observers.append(self._recorder)
        self._observers.append(ProgressObserver(self._display, starts, ready.env_steps))
        seeds = f"seed {accepted.seeds[0]}" if len(starts) == 1 else f"{len(starts)} seeds"
        verb = "Queueing" if self._options.queue else "Resuming" if going_on else "Training"
        what = f"{config['algo']['name']} on {config['env']['name']}"
        self._say(f"{verb} {what}: {seeds}, {ready.env_steps or config['steps']:,} steps.\n")
        for note in going_on.notes if going_on else []:
            self._say(f"{note}\n")

    def _supervise(self, stops: deque[int], dumps: deque[int]) -> None:
        self._heed(stops, dumps)
        for event in self._supervisor.events():
            self._pass_on(event)
            self._heed(stops, dumps)

    def _heed(self, stops: deque[int], dumps: deque[int]) -> None:
        while stops:
            self._signal = stops.popleft()
            self._say(f"{signal.Signals(self._signal).name}: saving a checkpoint and stopping.\n")
            self._supervisor.stop()
        if self._must_leave() and not self._left:
            self._left = True
            self._supervisor.stop()
        while dumps:
            dumps.clear()
            self._supervisor.dump_stacks()
        if recorder := self._recorder:
            everyone = frozenset(self._outcomes if recorder.disk_error else ())
            self._supervisor.stop(recorder.courier.asked_to_stop | recorder.courier.lost | everyone)

    def _pass_on(self, event: Event | None) -> None:
        if isinstance(event, Ended):
            self._end(event)
        for observer in self._observers:
            match event:
                case Progress(seed, env_steps, metrics):
                    points = {name: Points(*columns) for name, columns in metrics.items()}
                    observer.seed_metrics(seed, env_steps, points)
                    self._outcomes[seed] = self._outcomes[seed]._replace(env_steps=env_steps)
                case Info(seed, values):
                    observer.seed_info(seed, values)
                case Artifact(seed, name, data):
                    observer.seed_artifact(seed, File(name, data, "application/octet-stream"))
                case Saved(seed, env_steps, file, sha256):
                    observer.seed_checkpoint(seed, Checkpoint(env_steps, sha256, file))
                case Restarted(seed, from_step, exit_code):
                    observer.seed_restarted(seed, from_step, exit_code)

    def _must_leave(self) -> bool:
        return self._options.leave is not None and self._options.leave.is_set()

    def _end(self, ended: Ended) -> None:
        if ended.status == "INTERRUPTED" and self._options.leave and self._recorder:
            wanted = ended.seed in self._recorder.courier.asked_to_stop
            ended = ended if wanted else replace(ended, status="QUEUED")
        outcome = self._outcomes[ended.seed] = self._outcomes[ended.seed]._replace(
            status=ended.status, result=ended.result, reason=ended.reason
        )
        result = "" if ended.result is None else f", eval/return {ended.result:.6g}"
        line = f"Seed {ended.seed} is {ended.status} at step {outcome.env_steps:,}{result}.\n"
        trace = ended.reason.splitlines(keepends=True) if ended.reason else None
        ending = Ending(ended.status, datetime.now(UTC), ended.result, trace)
        for observer in self._observers:
            observer.seed_output(ended.seed, line)
            observer.seed_ended(ended.seed, ending, ended.exit_code or 0)

    def _conclusion(self, spool: Spool) -> Launched:
        outcomes = list(self._outcomes.values())
        if recorder := self._recorder:
            if recorder.disk_error:
                raise ServiceError(
                    f"{disk_message(recorder.disk_error)} `resume` continues the runs."
                )
            if spool.waiting:
                self._display.warn(
                    f"MongoDB does not have all of this yet. The rest lies in {spool.folder}. "
                    "`sync`, or the next command, sends it."
                )
            ids, lost = recorder.courier.run_ids, recorder.courier.lost
            ids = {seed: past.run_id for seed, past in self._pasts.items()} | ids
            outcomes = [each._replace(id=ids.get(each.seed)) for each in outcomes]
            outcomes = [_lost(each) if each.seed in lost else each for each in outcomes]
        well = all(each.status in ("COMPLETED", "QUEUED") for each in outcomes)
        return Launched(outcomes, 128 + self._signal if self._signal else 0 if well else 1)

    @property
    def _pasts(self) -> Mapping[int, Past]:
        return self._continuation.pasts if self._continuation else {}

    def _say(self, text: str) -> None:
        self._transcript.write(text)
        self._display.write(text)


def _lost(outcome: Outcome) -> Outcome:
    reason = "Another process has taken the run over, or it was removed. Nothing more was written."
    return outcome._replace(status="SUPERSEDED", result=None, reason=reason)
