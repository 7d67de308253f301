"""Show one run: its state, learning curve, metrics, config, files and output."""

import shlex
import shutil
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from analysis.configs import flattened
from experiment.errors import InputError, suggestion
from experiment.terminal import print_json, print_table, say, shown
from mongo import reading
from mongo.opening import open_run
from mongo.reading import Details, Summary

if TYPE_CHECKING:
    from mongo.metrics import RunMetrics

EXAMPLES = ("show latest", "show 12 --metric loss/value")
_OUTPUT_LINES = 10


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", default="latest", metavar="RUN", help="an id, or latest")
    parser.add_argument("--metric", help="the curve to draw; by default the return")
    parser.add_argument("--output", action="store_true", help="print only what the run printed")


def run(args: Namespace) -> None:
    from mongo import metrics

    store, summary = open_run(args.url, args.run)
    details = reading.details(store, [summary.id])[summary.id]
    if args.output:
        (print_json if args.json else say)(details.output.removesuffix("\n"))
        return
    series = metrics.read(store, [summary.id]).get(summary.id, {})
    if args.metric and args.metric not in series:
        raise InputError(
            f"Run {summary.id} has no metric {args.metric}.{suggestion(args.metric, series)}"
        )
    last = {
        name: {
            "points": each.size,
            "step": each.steps[-1:].tolist()[0],
            "last": each.values[-1:].tolist()[0],
        }
        for name, each in sorted(series.items())
    }
    if args.json:
        code = details.codes[0]
        files = {
            "artifacts": list(details.artifacts),
            "sources": list(code.sources),
            "packages": code.packages,
        }
        rest = {
            name: value
            for name, value in details._asdict().items()
            if name not in ("codes", "meta")
        }
        print_json(
            summary._asdict() | rest | files | {"seed": summary.config.get("seed"), "metrics": last}
        )
        return
    print_table(
        (),
        [
            (name, value)
            for name, value in _facts(summary, details).items()
            if value not in (None, "", [])
        ],
    )
    _print_curve(series, args.metric)
    _section(
        ("metric", "points", "step", "last value"), [(n, *x.values()) for n, x in last.items()]
    )
    _section(("setting", "value"), list(flattened(summary.config).items()))
    if len(details.attempts) > 1:
        header = ("attempt", "from step", "started", "host", "code", "ended", "exit code")
        _section(
            header,
            [
                (
                    a.reason,
                    f"{a.from_step:,}",
                    a.start_time,
                    a.machine.get("hostname"),
                    a.code,
                    a.status,
                    a.exit_code,
                )
                for a in details.attempts
            ],
        )
    for heading, text in (
        ("Output", "\n".join(details.output.splitlines()[-_OUTPUT_LINES:])),
        ("Failure", details.fail_trace),
    ):
        if text:
            say(f"\n{heading}:\n{text.rstrip()}")


def _facts(run: Summary, details: Details) -> dict[str, Any]:
    commits = (
        f"{str(each.get('commit'))[:10]}{' with uncommitted changes' if each.get('dirty') else ''}"
        for each in details.repositories
    )
    code = details.codes[-1]
    return {
        "run": f"{run.id} ({run.name})",
        "status": run.status,
        "result": run.result,
        "random actions": run.random_return,
        "steps": None if run.env_steps is None else f"{run.env_steps:,}",
        "started": run.start_time,
        "time": None if run.seconds is None else timedelta(seconds=run.seconds),
        "host": ", ".join(map(shown, filter(None, [run.host, *details.host.get("devices", [])]))),
        "git": ", ".join(dict.fromkeys(commits)),
        "code": f"{len(code.sources)} source files, {len(code.packages)} packages",
        "artifacts": ", ".join(details.artifacts),
        "parents": ", ".join(map(str, run.parents)),
        "imported, with the id": details.id_in_archive,
        "sweep": details.meta.get("sweep"),
        "command": shlex.join(details.meta.get("program", {}).get("command", [])),
        "comment": details.comment,
    }


def _print_curve(series: RunMetrics, chosen: str | None) -> None:
    from experiment.commands.chart import chart

    numeric = [name for name, points in series.items() if points.values.dtype != object]
    preferred = [chosen] if chosen else ["train/return", "eval/return", *numeric]
    if name := next((each for each in preferred if each in numeric), None):
        width = min(max(shutil.get_terminal_size().columns - 12, 30), 100)
        say("\n".join([f"\n{name}", *chart(*series[name][:2], width)]))


def _section(header: tuple[str, ...], rows: list[Any]) -> None:
    if rows:
        say()
        print_table(header, rows)
