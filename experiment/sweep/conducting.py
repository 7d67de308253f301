"""One sitting of a sweep: its driver and its workers, until it ends or a signal comes."""

import json
import logging
import re
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import NamedTuple

from experiment.errors import InputError, ServiceError
from experiment.run import signals
from experiment.sweep.crew import Crew, Duty, wind_down
from experiment.sweep.driver import Driver, Plan
from experiment.sweep.progress import Progress
from experiment.sweep.renewal import renewing
from experiment.sweep.subject import Settings, fingerprint
from mongo import sweeps
from mongo.opening import open_store
from mongo.sweeps import Sweep
from observers.secrets import Redactor

_log = logging.getLogger("rollbook")


class Ending(NamedTuple):
    sweep: Sweep
    signal: int
    """The one that has cut the sweep short, or 0."""
    gave_up: str | None = None
    was_finished: bool = False
    """Whether there was nothing left to do."""


def described(plan: Plan, name: str, base: Settings) -> tuple[str, Sweep]:
    """The key by which the same command finds its sweep again, and the sweep if it is new."""
    definition, objective = plan.definition, plan.definition.objective
    content = definition.model_dump(mode="json", exclude_unset=True)
    if Redactor().value([content, base]) != [content, base]:
        raise InputError(
            "The sweep's settings hold what looks like a secret, which would be stored. Have your "
            "code read it from the environment, or write ${envvar:NAME} in command."
        )
    key = fingerprint([name, definition.essence(), definition.is_outside and str(Path.cwd())], base)
    return key, Sweep(
        name=re.sub(r"[^\w.-]+", "-", name)[:100].strip(".-") or "sweep",
        id="",
        metric=objective.name if objective else None,
        maximises=bool(objective and objective.goal == "maximize"),
        seeds_are_given=plan.subject.takes_seed,
        searched=list(definition.searched),
        file=json.dumps(content),
        created=datetime.now(UTC),
    )


def conduct(plan: Plan, key: str, wanted: Sweep, crew: Crew) -> Ending:
    store, owner, replaced = open_store(plan.url), secrets.token_hex(8), Event()
    sweeps.forget_if_emptied(store, key)
    sweep = sweeps.take(store, key, wanted, owner)

    def renew() -> None:
        if not sweeps.renew(store, sweep, owner):
            replaced.set()

    with ExitStack() as stack:
        stack.callback(_quietly, lambda: sweeps.release(store, sweep, owner))
        stack.enter_context(renewing(renew))
        stops = stack.enter_context(signals.collected(*signals.stopping()))
        if (command := plan.definition.prepare) and command != sweep.prepared:
            plan.subject.prepare(lambda: bool(stops))
            if stops:
                return Ending(sweep, stops[0])
            sweeps.mark_prepared(store, sweep, owner, command)
        progress = stack.enter_context(Progress(sweep))
        driver = Driver(store, sweep, plan, crew.size, progress.trial_ended)
        progress.begin(driver, crew.size)
        changed = Event()
        duty = Duty(plan.url, crew.cores_each, f"sweep={sweep.name}", serves_driver=True)
        crew.start(duty, changed.set)
        _drive(driver, crew, progress, changed, lambda: bool(stops) or replaced.is_set())
        if replaced.is_set():
            raise ServiceError(f"Another process has taken the sweep {sweep.name} over.")
        return Ending(sweep, wind_down(crew, stops), driver.gave_up, not progress.trials_ended)


def _drive(
    driver: Driver, crew: Crew, progress: Progress, changed: Event, must_stop: Callable[[], bool]
) -> None:
    outage, quiet_since = False, time.monotonic()
    while not must_stop():
        changed.clear()
        crew.is_working()
        before = dict(driver.members)
        try:
            if not driver.turn():
                return
            outage = False
        except ServiceError as error:
            if not outage:
                _log.warning("%s. The sweep waits.", str(error).rstrip("."))
            outage = True
        progress.show()
        if driver.members != before or driver.is_behind:
            quiet_since = time.monotonic()
            crew.wake()
        if outage or not driver.is_behind:
            changed.wait(1.0 if outage else min(0.02 + (time.monotonic() - quiet_since) / 10, 0.3))


def _quietly(action: Callable[[], None]) -> None:
    with suppress(ServiceError):
        action()
