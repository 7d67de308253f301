"""The Sacred observer that sends messages through Apprise."""

import logging
import os
import socket
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any

from experiment.errors import import_extra
from mongo.records import Ending
from mongo.series import Points
from mongo.store import Document
from observers.base import SeedObserver
from observers.secrets import NOTIFY_VARIABLE, Redactor

_PATIENCE_SECONDS = 10.0
_log = logging.getLogger("rollbook")


def notifier(config: Document) -> Callable[[int], Notifier] | None:
    """Check the addresses in the environment. The result takes the steps of one iteration."""
    if config["notify"]["every"] and not os.environ.get(NOTIFY_VARIABLE, "").strip():
        _log.warning("notify.every has no effect, because %s is not set.", NOTIFY_VARIABLE)
    send = sender()
    return partial(Notifier, send, config) if send else None


def sender() -> Callable[[str, str], None] | None:
    """A function of a title and a body, if the environment has any address."""
    if not (addresses := os.environ.get(NOTIFY_VARIABLE, "").split()):
        return None
    apprise = import_extra("apprise", "notify")
    # Its log lines can quote an address.
    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
    services = apprise.Apprise()
    for position, address in enumerate(addresses, 1):
        if not services.add(address):
            _log.warning(
                "Address %d in %s is not one that Apprise knows.", position, NOTIFY_VARIABLE
            )
    redact = Redactor()

    def send(title: str, body: str) -> None:
        # Apprise catches what its services raise.
        if not services.notify(
            redact.text(body), redact.text(f"Rollbook: {title}"), body_format="text"
        ):
            _log.warning("A notification could not be sent.")

    return send if len(services) else None


class Notifier(SeedObserver):
    """One message when a launch ends, one at its first failure, and some on progress if asked."""

    def __init__(
        self, send: Callable[[str, str], None], config: Document, env_steps_per_iteration: int
    ) -> None:
        self._deliver = send
        self._subject = f"{config['algo']['name']} on {config['env']['name']}"
        self._subject += f" ({config['group']})" if config["group"] else ""
        self._every = config["notify"]["every"] * env_steps_per_iteration
        self._announced: int | None = None
        self._first_id: int | None = None
        self._told_of_failure = False
        self._returns: dict[int, float] = {}
        self._endings: dict[int, Ending] = {}
        self._messages: SimpleQueue[tuple[str, str] | None] = SimpleQueue()
        self._sender = Thread(target=self._send, name="notifier", daemon=True)
        self._sender.start()

    def started_event(self, *_: Any, **event: Any) -> None:
        self._first_id = event["_id"]

    def seed_metrics(self, seed: int, env_steps: int, metrics: Mapping[str, Points]) -> None:
        self._tell_of_failure()
        if "train/return" in metrics:
            self._returns[seed] = float(metrics["train/return"].values[-1])
        if not (self._every and metrics):
            return
        if self._announced is None:
            first_step = min(int(points.steps[0]) for points in metrics.values())
            self._announced = (first_step - 1) // self._every
        # A service that is slower than the training gets fewer messages, not a backlog.
        if env_steps // self._every > self._announced and self._messages.empty():
            self._announced = env_steps // self._every
            returns = _mean("train/return", list(self._returns.values()))
            self._messages.put((f"at step {env_steps:,}", returns))

    def seed_ended(self, seed: int, ending: Ending, exit_code: int | None = None) -> None:
        self._endings[seed] = ending

    def completed_event(self, *_: Any, **__: Any) -> None:
        counts = Counter(ending.status for ending in self._endings.values())
        results = [each.result for each in self._endings.values() if each.result is not None]
        summary = ", ".join(f"{count} {status}" for status, count in counts.items())
        self._messages.put((summary, f"{_mean('eval/return', results)}\n{self._failure()}"))

    def failed_event(self, fail_time: Any, fail_trace: list[str]) -> None:
        self._messages.put(("FAILED", fail_trace[-1]))

    def join(self) -> None:
        self._messages.put(None)
        self._sender.join(_PATIENCE_SECONDS)

    def _failure(self) -> str:
        traces = (
            (seed, each.fail_trace) for seed, each in self._endings.items() if each.fail_trace
        )
        return next((f"Seed {seed}: {trace[-1]}" for seed, trace in traces if trace), "")

    def _tell_of_failure(self) -> None:
        """Other seeds are still training, so the last message may be hours away."""
        if not self._told_of_failure and (failure := self._failure()):
            self._told_of_failure = True
            self._messages.put(("a seed has FAILED", failure))

    def _send(self) -> None:
        while message := self._messages.get():
            runs = "" if self._first_id is None else f"First run: {self._first_id}. "
            body = f"{runs}Host: {socket.gethostname()}.\n{message[1]}".strip()
            self._deliver(f"{self._subject}, {message[0]}", body)


def _mean(name: str, values: list[float]) -> str:
    return f"Mean {name}: {statistics.fmean(values):.6g}" if values else ""
