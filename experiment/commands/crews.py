"""The options that say where workers run."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from experiment.commands.shared import amount, whole
from experiment.errors import InputError
from experiment.sweep.crew import Crew

MAX_WORKERS = 1_000


def add_crew_options(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--workers",
        type=_workers,
        metavar="N",
        help=f"by default {default}, or all that fit on Ray",
    )
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="place them on Ray: auto, local or HOST:PORT"
    )
    parser.add_argument("--cpus", type=amount, help="that each worker asks of Ray")
    parser.add_argument("--gpus", type=amount, help="that each worker asks of Ray; by default 0")


def check_crew_options(args: Namespace) -> None:
    if not args.ray and (args.cpus, args.gpus) != (None, None):
        raise InputError("--cpus and --gpus are requests to Ray, so they need --ray.")
    if args.ray and 0 in (args.workers, args.cpus):
        raise InputError("With --ray, --workers and --cpus must be above 0.")
    if math.inf in (args.cpus, args.gpus) or any(
        x and x > 1 and x % 1 for x in (args.cpus, args.gpus)
    ):
        raise InputError("Ray takes a fraction of one CPU or GPU, or a whole number of them.")


def on_ray(args: Namespace, cpus: int, *, ships_folder: bool = False) -> Crew:
    """A crew whose nodes are known to reach the database."""
    from experiment.sweep.ray_crew import RayCrew

    crew = RayCrew(
        args.ray, args.workers, args.cpus or cpus, args.gpus or 0, ships_folder=ships_folder
    )
    try:
        crew.check(args.url)
    except BaseException:
        crew.close()
        raise
    return crew


def _workers(text: str) -> int:
    if whole(text) > MAX_WORKERS:
        raise ArgumentTypeError(f"must be {MAX_WORKERS:,} at most")
    return int(text)
