"""Run a record's stored code with its stored config, and compare every metric bit for bit.

It needs only the database, and records nothing. The exit status is 1 if anything differs.
"""

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from experiment.commands.shared import add_settings, overrides_of
from experiment.errors import InputError
from experiment.terminal import confirm, note, print_json, say
from mongo.opening import open_run, trained

if TYPE_CHECKING:
    from experiment.run.reproducing import Reproduction

EXAMPLES = ("reproduce 12", "reproduce latest --venv")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="an id, or latest")
    add_settings(parser)
    parser.add_argument("--venv", action="store_true", help="install the recorded package versions")
    parser.add_argument("-y", "--yes", action="store_true", help="trust a run that was imported")


def run(args: Namespace) -> int:
    from experiment.run import records, reproducing
    from mongo import control

    overrides = overrides_of(args.settings)
    store, summary = open_run(args.url, trained(args.run))
    (stored,) = control.read(store, [summary.id])
    if records.past_of(stored).imported and not args.yes:
        risk = f"Run {summary.id} was imported, and reproducing it runs the code stored with it."
        confirm(f"{risk} Go on?", f"{risk} Add --yes if you trust it.")
    for key in overrides.keys() - records.redacted_keys(stored):
        raise InputError(
            f"{key} cannot be changed: `with` only supplies secrets that the record lacks."
        )
    job = records.job_for(store, stored, overrides)
    note(f"Running the code stored with run {summary.id}.")
    with tempfile.TemporaryDirectory(prefix="rollbook-") as folder:
        result = reproducing.reproduce(store, stored, job, Path(folder), _progress, venv=args.venv)
    _progress("\r\x1b[K")
    if args.json:
        print_json(result)
    else:
        _print(result)
    return int(not result.identical)


def _progress(text: str) -> None:
    if sys.stderr.isatty() or not text.startswith("\r"):
        print(text, end="", file=sys.stderr, flush=True)


def _print(result: Reproduction) -> None:
    if difference := result.first_difference:
        say(f"Run {result.id} differs first at step {difference.step:,}, in {difference.metric}.")
        if difference[2:] != (None, None):
            recorded, now = ("no value" if x is None else repr(x) for x in difference[2:])
            say(f"  recorded:   {recorded}\n  reproduced: {now}")
    else:
        say(f"Run {result.id} is identical: {result.points:,} points over {result.steps:,} steps.")
    if result.changed:
        say("\n  ".join(["Changed since the run:", *result.changed]))
    elif difference:
        say("The packages, the device and the number of cores are as recorded.")
