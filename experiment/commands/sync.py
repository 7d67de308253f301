"""Send the records that wait on this machine because their database was away."""

from argparse import ArgumentParser, Namespace

from experiment import folders
from experiment.terminal import id_ranges, note, print_json, say

EXAMPLES = ("sync",)


def configure(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> int:
    from mongo.spool import Sent, send_abandoned
    from mongo.store import Store

    waiting = any(folders.unsent().glob("*/"))
    run_ids, elsewhere, stuck = (
        send_abandoned(Store(args.url)) if waiting else Sent(set(), set(), [])
    )
    if args.json:
        print_json({"sent": sorted(run_ids), "waiting_for": sorted(elsewhere)})
    else:
        say(
            f"Sent what was waiting of run {id_ranges(run_ids)}."
            if run_ids
            else "Nothing was sent."
        )
    for database in sorted(elsewhere):
        note(
            f"Records for {database} still wait in {folders.unsent()}. Run sync with that database."
        )
    return int(bool(stuck))
