"""Have runs on any machine save a checkpoint and end as INTERRUPTED. `resume` continues them."""

import time
from argparse import ArgumentParser, Namespace

from experiment.commands.shared import RUNS_HELP
from experiment.terminal import id_ranges, note, print_json, print_table
from mongo import control, reading
from mongo.opening import open_runs

EXAMPLES = ("stop latest", "stop base")
_WAIT_SECONDS = 90


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUNS", help=RUNS_HELP)
    parser.add_argument("--no-wait", action="store_true", help="ask, and return at once")


def run(args: Namespace) -> int:
    store, selected = open_runs(args.url, args.runs)
    unfinished = [each.id for each in selected if each.status in ("RUNNING", "DEAD", "QUEUED")]
    live = []
    for summary, _, past in control.read(store, unfinished):
        if summary.status == "RUNNING" and (past or summary.is_match):
            live.append(summary.id)
        elif past is None:
            note(f"Run {summary.id} was not trained by Rollbook, and cannot be stopped from here.")
        elif summary.status in ("DEAD", "QUEUED"):
            control.interrupt(store, past)
    control.ask_to_stop(store, live)
    deadline = time.monotonic() + _WAIT_SECONDS
    while live and not args.no_wait and time.monotonic() < deadline:
        time.sleep(0.1)
        live = [each.id for each in reading.summaries(store, live) if each.status == "RUNNING"]
    now = reading.summaries(store, [each.id for each in selected])
    rows = [{"id": each.id, "status": each.status, "env_steps": each.env_steps} for each in now]
    if args.json:
        print_json(rows)
    else:
        print_table(("id", "status", "steps"), [list(row.values()) for row in rows])
    if live and not args.no_wait:
        note(f"Run {id_ranges(live)} has not answered yet. It stops when it sees the request.")
    return int(not args.no_wait and any(each.status == "RUNNING" for each in now))
