"""What `sweep` prints and writes at its end."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from analysis.sweeps import Sweep
from analysis.tables import write_csv
from experiment import folders
from experiment.config.layers import short_key
from experiment.sweep.conducting import Ending
from experiment.terminal import counted, id_ranges, note, print_json, print_table, say, shown
from mongo.store import shared_store
from mongo.sweeps import Trial
from observers.notifier import sender

_ROWS = 10


def report(ending: Ending, args: Namespace) -> int:
    """Returns the exit status."""
    result = result_of(ending, args)
    if args.json:
        print_json(result)
    return result["exit_status"]


def result_of(ending: Ending, args: Namespace) -> dict[str, Any]:
    """Writes the files, and prints for people unless JSON is asked for."""
    sweep = Sweep(shared_store(args.url), ending.sweep)
    problem = _problem(ending, sweep)
    importances = sweep.importances().to_dict()
    files = _write(sweep, Path(args.out or Path("sweeps", sweep.name)).expanduser())
    if not args.json:
        _print(sweep, importances, files)
    if problem:
        note(f"\n{problem}")
    if send := sender():
        send(f"the sweep {sweep.name} has ended", problem or _verdict(sweep))
    fresh = sweep.confirmation
    return {
        "name": sweep.name,
        "metric": sweep.metric,
        "goal": "maximize" if sweep.maximises else "minimize",
        "score": sweep.score and sweep.score.value,
        "interval": sweep.score and sweep.score[1:],
        "best": sweep.best and _described(sweep.best),
        "confirmation": fresh and _described(fresh),
        "trials": list(map(_described, sweep.trials)),
        "importances": importances,
        "files": files,
        "exit_status": 128 + ending.signal if ending.signal else int(problem is not None),
    }


def _problem(ending: Ending, sweep: Sweep) -> str | None:
    if ending.signal:
        return "The sweep is not finished. The same command continues it."
    if ending.gave_up:
        return f"The sweep has stopped: {ending.gave_up}\nThe same command continues it."
    if not any(trial.state == "COMPLETED" for trial in sweep.trials):
        return "No trial has completed."
    if sweep.confirmation and not sweep.score:
        return f"The winner did not hold up on fresh seeds. {sweep.confirmation.reason}"
    return None


def _described(trial: Trial) -> dict[str, Any]:
    kept = ("number", "state", "score", "scores", "parameters", "seeds", "run_ids", "command")
    return {name: getattr(trial, name) for name in (*kept, "reason")}


def _write(sweep: Sweep, folder: Path) -> dict[str, str]:
    files = {"table": folder / "trials.csv"} if sweep.trials else {}
    if files:
        folder.mkdir(parents=True, exist_ok=True)
        with folders.written_whole(files["table"]) as file:
            write_csv(sweep.table().reset_index(), file)
    if sweep.best:
        files |= {"config": folder / "best.yaml", "plot": folder / "sweep.png"}
        settings = {short_key(key): x for key, x in sweep.best.settings.items() if key != "seed"}
        with folders.written_whole(files["config"]) as file:
            YAML(pure=True).dump(settings, file)
        with folders.written_whole(files["plot"]) as file:
            sweep.plot().savefig(file, format="png", dpi=100)
    return {kind: str(path) for kind, path in files.items()}


def _print(sweep: Sweep, importances: dict[Any, float], files: dict[str, str]) -> None:
    ranked = sweep.ranked()
    say()
    print_table(
        ("trial", "state", "in search", *sweep.searched, "runs"),
        [
            (
                x.number,
                x.state,
                x.last_seen,
                *map(x.parameters.get, sweep.searched),
                id_ranges(x.run_ids),
            )
            for x in ranked[:_ROWS]
        ],
    )
    counts = Counter(trial.state for trial in ranked)
    states = ", ".join(f"{n:,} {state}" for state, n in counts.items())
    say(f"{counted(len(ranked), 'trial')}: {states}")
    if importances:
        say()
        print_table(("parameter", "importance"), [(k, f"{x:.0%}") for k, x in importances.items()])
    if sweep.best:
        say(f"\n{_verdict(sweep)}\nTo repeat it: {sweep.best.command}")
    if files:
        say(f"\nWrote {', '.join(files.values())}")


def _verdict(sweep: Sweep) -> str:
    if not sweep.best:
        return f"It had {counted(len(sweep.trials), 'trial')}."
    best = f"Trial {sweep.best.number} is the best"
    if not (sweep.score and sweep.confirmation):
        return f"{best}. It is not confirmed, so luck is part of its {shown(sweep.best.score)}."
    value, low, high = sweep.score
    fresh = sweep.confirmation
    interval = f", 95% interval [{low:.6g}, {high:.6g}]" if len(fresh.seeds) > 1 else ""
    several = sum(each.state == "COMPLETED" for each in sweep.trials) > 2
    others = f", and the median completed trial {shown(sweep.median)}" * several
    kind = counted(len(fresh.seeds), "fresh seed") + " in ROLLBOOK_SEED" * (
        not sweep.seeds_are_given
    )
    return (
        f"{best}: {sweep.metric} {value:.6g}{interval}, on {kind} "
        f"(run {id_ranges(fresh.run_ids)}).\n"
        f"In the search it had {shown(sweep.best.score)}{others}."
    )
