"""Delete runs with their metrics, checkpoints and artifacts. This cannot be undone."""

from argparse import ArgumentParser, Namespace

from experiment.commands.shared import RUNS_HELP
from experiment.errors import InputError
from experiment.terminal import confirm, id_ranges, print_json, say
from mongo import reading, removal
from mongo.opening import open_runs
from mongo.store import Store

EXAMPLES = ("rm 12-20", "rm status=FAILED --yes")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUNS", help=RUNS_HELP)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")


def run(args: Namespace) -> None:
    store, runs = open_runs(args.url, args.runs)
    run_ids = [each.id for each in runs]
    named = f"{len(runs)} runs ({id_ranges(run_ids)})" if runs[1:] else f"run {run_ids[0]}"
    _check(store, run_ids)
    if not args.yes:
        confirm(f"Delete {named} for good?", f"Add --yes to delete {named}.")
        _check(store, run_ids)  # The question may have stood for a long time.
    removal.remove(store, run_ids)
    if args.json:
        print_json({"removed": run_ids})
    else:
        say(f"Deleted {named}.")


def _check(store: Store, run_ids: list[int]) -> None:
    if live := [each.id for each in reading.summaries(store, run_ids) if each.status == "RUNNING"]:
        raise InputError(
            f"Run {id_ranges(live)} is still running. `stop` it first. Nothing was deleted."
        )
    if children := removal.dependants(store, run_ids):
        parents = {parent for each in children.values() for parent in each}
        raise InputError(
            f"Run {id_ranges(children)} depends on run {id_ranges(parents)}. "
            "Delete them together, or keep both. Nothing was deleted."
        )
