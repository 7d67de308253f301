"""Continue runs from their checkpoints, under the same ids. `with steps=...` extends them."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from experiment.commands.shared import RUNS_HELP, add_settings, overrides_of
from experiment.commands.summary import print_outcomes
from experiment.errors import InputError
from experiment.run.launch import Options, Outcome, launch
from experiment.terminal import ask, confirm, id_ranges, note
from mongo.opening import open_runs, trained

if TYPE_CHECKING:
    from experiment.run.resuming import Party

EXAMPLES = ("resume latest", "resume base with steps=2e6", "resume status=DEAD --code stored")
_CHOICES = ("stored", "current")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUNS", help=RUNS_HELP)
    add_settings(parser)
    parser.add_argument("--code", choices=_CHOICES, help="which code to run, if it has changed")
    parser.add_argument("-y", "--yes", action="store_true", help="trust runs that were imported")
    parser.add_argument("--inline", action="store_true", help="train in this process")


def run(args: Namespace) -> int:
    from experiment.run import resuming
    from mongo import control
    from mongo.spool import Spool

    overrides = overrides_of(args.settings)
    store, selected = open_runs(args.url, trained(args.runs))
    runs = control.read(store, [each.id for each in selected])
    parties = resuming.parties(store, runs, overrides)
    uses_stored = [_runs_stored_code(party, args) for party in parties]
    outcomes = {
        run.id: Outcome(run.id, run.config["seed"], str(run.status), run.result, run.env_steps or 0)
        for run, _, _ in runs
    }
    if not parties:
        note("Every one of these runs is complete. `with steps=...` extends them.")
    worst = 0
    for party, stored_code in zip(parties, uses_stored, strict=True):
        spool = Spool.create(store.identity)
        try:
            code = resuming.footing(store, party, spool.folder, stored_code=stored_code)
            continuation = resuming.continuation(store, party, spool, code)
            options = Options(args.url, inline=args.inline, progress_on_stderr=args.json)
            launched = launch(party.job, options, continuation)
        finally:
            spool.close()
        outcomes |= {each.id: each for each in launched.outcomes if each.id is not None}
        if (worst := max(worst, launched.exit_status)) > 128:
            break
    print_outcomes(list(outcomes.values()), as_json=args.json)
    return worst


def _runs_stored_code(party: Party, args: Namespace) -> bool:
    name = f"run {id_ranges(run.summary.id for run in party.runs)}"
    if not args.yes and any(run.past and run.past.imported for run in party.runs):
        risk = f"Resuming {name}, which was imported, runs the code that its record names."
        confirm(f"{risk} Go on?", f"{risk} Add --yes if you trust it.")
    choice = args.code if party.changed_files else "current"
    if choice is None:
        listed = "".join(f"  {file}\n" for file in party.changed_files)
        change = f"The code has changed since {name} last ran:\n{listed}"
        answer = ask(
            f"{change}Go on with the [s]tored code, or the [c]urrent?",
            f"{change}Add --code stored to go on exactly as before, or --code current.",
        )
        choice = next((each for each in _CHOICES if answer and each.startswith(answer)), None)
    if choice is None:
        raise InputError("Neither was chosen, so nothing was done.")
    if args.inline and choice == "stored":
        raise InputError("Stored code needs a process of its own, so it cannot run --inline.")
    return choice == "stored"
