"""List runs, with the settings in which they differ. DEAD means that the process is gone."""

from argparse import ArgumentParser, Namespace
from datetime import timedelta
from typing import Any

from analysis import configs
from experiment.commands.shared import RUNS_HELP, positive
from experiment.terminal import note, print_json, print_table, program, say, shown
from mongo import reading
from mongo.opening import open_store
from mongo.reading import Summary
from mongo.store import is_untouched

EXAMPLES = ("ls", "ls base --sort=-result", "ls algo.lr=1e-3,status=COMPLETED", "ls status=DEAD")
_DEFAULT_LIMIT = 50
_MAX_SETTINGS = 3
_MAX_CELL = 40


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="?", metavar="RUNS", help=RUNS_HELP)
    parser.add_argument("--sort", metavar="KEY", help="a column or setting; --sort=-KEY descends")
    parser.add_argument("--reverse", action="store_true", help="descend")
    parser.add_argument(
        "--limit",
        type=positive,
        help=f"the newest runs, or the first in sorted order; {_DEFAULT_LIMIT} in a table",
    )
    parser.add_argument("--all", action="store_true", help="no limit")


def run(args: Namespace) -> None:
    limit = args.limit or (0 if args.all or args.json else _DEFAULT_LIMIT)
    newest = limit + 1 if limit and not args.sort else 0
    empty = is_untouched(args.url)
    runs = [] if empty else reading.find(open_store(args.url), args.runs, newest=newest)
    rows = [_row(run) for run in runs]
    if args.sort and rows:
        shown_rows = _sorted(rows, args.sort, reverse=args.reverse)[: limit or None]
    else:
        shown_rows = rows[-limit:][:: -1 if args.reverse else 1]
    if args.json:
        print_json(shown_rows)
    elif not rows:
        say(
            "No run matches."
            if args.runs and not empty
            else f"No runs yet. Start one with: {program()}"
        )
    else:
        _print(shown_rows)
        if len(shown_rows) < len(rows):
            note(f"There are more than these {limit}. --all lists them.")


def _row(run: Summary) -> dict[str, Any]:
    flat = configs.flattened(run.config)
    return {
        "id": run.id,
        "status": run.status,
        "name": run.name,
        "group": flat.get("group"),
        "algo": flat.get("algo.name", flat.get("algo")),
        "env": flat.get("env.name", flat.get("env")),
        "seed": flat.get("seed"),
        "env_steps": run.env_steps,
        "result": run.result,
        "start_time": run.start_time,
        "seconds": run.seconds,
        "config": run.config,
    }


def _sorted(rows: list[dict[str, Any]], key: str, *, reverse: bool) -> list[dict[str, Any]]:
    """Runs without a value come last in either direction."""
    reverse, key = reverse or key.startswith("-"), key.removeprefix("-")
    key = {"started": "start_time", "time": "seconds"}.get(key, key)
    flats = [configs.flattened(row["config"]) | row for row in rows]
    key = configs.full_key(key, dict.fromkeys(name for flat in flats for name in flat))
    keyed = [(configs.order(flat.get(key)), row) for flat, row in zip(flats, rows, strict=True)]
    keyed.sort(key=lambda each: each[0], reverse=reverse)
    keyed.sort(key=lambda each: each[0] == configs.order(None))
    return [row for _, row in keyed]


def _print(rows: list[dict[str, Any]]) -> None:
    flats = [configs.flattened(row["config"]) for row in rows]
    columns: dict[str, list[Any]] = {
        key: [row[key] for row in rows]
        for key in ("id", "status", "name", "group", "algo", "env", "seed")
    }
    if columns["name"] == columns["algo"]:
        del columns["name"]
    columns |= {key: [flat.get(key) for flat in flats] for key in _telling_settings(rows, flats)}
    columns |= {
        "steps": [None if row["env_steps"] is None else f"{row['env_steps']:,}" for row in rows],
        "result": [row["result"] for row in rows],
        "started": [row["start_time"] for row in rows],
        "time": [
            None if row["seconds"] is None else timedelta(seconds=row["seconds"]) for row in rows
        ],
    }
    columns = {key: cells for key, cells in columns.items() if any(x is not None for x in cells)}
    print_table(
        list(columns), zip(*(map(_short, cells) for cells in columns.values()), strict=True)
    )


def _telling_settings(rows: list[dict[str, Any]], flats: list[configs.Flat]) -> list[str]:
    """The first few that differ between runs of one algorithm and environment."""
    kinds: dict[str, list[configs.Flat]] = {}
    for row, flat in zip(rows, flats, strict=True):
        kinds.setdefault(shown([row["algo"], row["env"]]), []).append(flat)
    keys = dict.fromkeys(
        key for kind in kinds.values() for key in configs.varying_in_substance(kind)
    )
    return [key for key in keys if key not in (*rows[0], "steps")][:_MAX_SETTINGS]


def _short(value: Any) -> str:
    text = shown(value)
    return text if len(text) <= _MAX_CELL else f"{text[: _MAX_CELL - 1]}…"
