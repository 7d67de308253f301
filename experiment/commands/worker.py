"""Run queued runs with the code that they were queued with, and take over those of dead workers.

SIGTERM or Ctrl-C saves a checkpoint and puts the runs back into the queue.
"""

import faulthandler
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import closing
from threading import Event

from experiment.commands import crews
from experiment.commands.shared import RUNS_HELP, amount, positive, whole
from experiment.commands.summary import print_outcomes
from experiment.errors import InputError
from experiment.run import signals
from experiment.sweep.crew import Crew, Duty, wind_down
from experiment.sweep.local_crew import LocalCrew
from experiment.terminal import note

EXAMPLES = (
    "worker",
    "worker --count 4",
    "worker sweep=lr --idle inf",
    "worker --ray auto --gpus 1",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="?", metavar="RUNS", help=f"take only these: {RUNS_HELP}")
    parser.add_argument("--count", type=whole, help="end after so many runs; 0 is no limit")
    parser.add_argument(
        "--idle",
        type=amount,
        default=10.0,
        metavar="SECONDS",
        help="end after so long without work; by default 10, and inf is never",
    )
    parser.add_argument(
        "--at-once",
        type=positive,
        metavar="N",
        help="seeds in a launch; by default one for each core",
    )
    crews.add_crew_options(parser, "1")


def run(args: Namespace) -> int:
    from mongo import selectors
    from mongo.store import server_version, shared_store

    crews.check_crew_options(args)
    if selectors.parse(args.runs).latest:
        raise InputError("A worker cannot keep to `latest`. Name the runs or their group.")
    if args.workers == 0 or (args.count and (args.ray or (args.workers or 1) > 1)):
        raise InputError("--workers must be above 0, and --count is for a single worker.")
    server_version(shared_store(args.url))
    with closing(crews.on_ray(args, 1) if args.ray else LocalCrew(args.workers or 1)) as crew:
        at_once = args.at_once or crew.cores_each
        duty = Duty(
            args.url, at_once, args.runs, args.count or None, args.idle, quiet=crew.size > 1
        )
        status = serve(crew, duty)
        outcomes = sorted(crew.outcomes(), key=lambda run: run.id or 0)
    if outcomes or args.json:
        print_outcomes(outcomes, as_json=args.json)
    else:
        note("No run was waiting. `--queue` adds some.")
    return status or int(any(run.status == "FAILED" for run in outcomes))


def serve(crew: Crew, duty: Duty, is_over: Callable[[], bool] = lambda: False) -> int:
    """Until the workers have ended. Returns the exit status for a signal, or 0."""
    changed = Event()
    faulthandler.register(signal.SIGUSR1, sys.__stderr__ or 2)
    with signals.collected(*signals.stopping()) as stops:
        crew.start(duty, changed.set)
        while crew.is_working() and not (stops or is_over()):
            changed.wait(0.1)
            changed.clear()
        return wind_down(crew, stops) and 128 + stops[0]
