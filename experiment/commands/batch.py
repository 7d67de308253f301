"""Run a file's jobs in order: training, sweeps and evaluations. A rerun skips those that are done.

jobs:
  - name: base
    command: with env=Acrobot-v1 seeds=4
  - name: test
    command: evaluate base --episodes 200
"""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

from experiment.commands.batch_jobs import KINDS, BatchJob, Done
from experiment.commands.parsing import parsed
from experiment.config.layers import check_size
from experiment.config.parsing import read_file
from experiment.errors import InputError, ServiceError, simulators_explained, suggestion
from experiment.run.processes import Standby
from experiment.terminal import id_ranges, note, print_json, print_table, say

EXAMPLES = ("batch night.yaml", "batch night.yaml --check")
_PROGRAMS = (["python", "-m", "experiment"], ["rollbook"])


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="YAML or JSON")
    parser.add_argument("--check", action="store_true", help="only check the jobs")


def run(args: Namespace) -> int:
    jobs: dict[str, BatchJob] = {}
    results: dict[str, Done] = {}
    with closing(Standby(trains=False)) as checker:
        for name, words in _entries(Path(args.file).expanduser()).items():
            try:
                jobs[name] = _job(name, words, args.url, dict(jobs), checker)
                jobs[name].check()
            except InputError as error:
                raise InputError(f"{args.file}, job {name}: {error}") from None
        for position, (name, job) in enumerate({} if args.check else jobs.items(), 1):
            note(f"\nJob {position} of {len(jobs)}: {name}")
            results[name] = _done(job, as_json=args.json)
            if results[name].exit_status > 128:
                break
    _print(jobs, results, args)
    return max((each.exit_status for each in results.values()), default=0)


def _entries(path: Path) -> dict[str, list[str]]:
    content = read_file(path)
    check_size(str(path), [content])
    _refuse_others(content, ["jobs"], str(path))
    if not (isinstance(listed := content.get("jobs"), list) and listed):
        raise InputError(f"{path} needs jobs: a list, of which each has a name and a command.")
    entries: dict[str, list[str]] = {}
    for position, entry in enumerate(listed, 1):
        place = f"{path}, job {position}"
        _refuse_others(entry if isinstance(entry, dict) else {}, ["name", "command"], place)
        if not (
            isinstance(entry, dict)
            and entry.get("command")
            and isinstance(entry.get("name"), str | int)
        ):
            raise InputError(f"{place} needs a name and a command.")
        if (name := str(entry["name"])) in entries:
            raise InputError(f"{path} has two jobs named {name}.")
        entries[name] = _words(entry["command"], place)
    return entries


def _refuse_others(given: dict[str, Any], known: list[str], place: str) -> None:
    for key in given.keys() - known:
        raise InputError(f"{place}: there is no key {key}.{suggestion(str(key), known)}")


def _words(command: Any, place: str) -> list[str]:
    """No shell is used: text is only split as one would split it."""
    try:
        words = list(map(str, command)) if isinstance(command, list) else shlex.split(str(command))
    except ValueError as error:
        raise InputError(f"{place}: {error}.") from None
    return next((words[len(each) :] for each in _PROGRAMS if words[: len(each)] == each), words)


def _job(
    name: str, words: list[str], url: str | None, earlier: dict[str, BatchJob], checker: Standby
) -> BatchJob:
    if {"-h", "--help", "help"} & set(words):
        raise InputError("A job cannot ask for help.")
    command, args = parsed(words)
    kind = command.__name__.rpartition(".")[2]
    if kind not in KINDS:
        raise InputError(f"A job trains, sweeps or evaluates, and cannot be {kind.rstrip('_')}.")
    if args.url or args.json:
        raise InputError("Give -m and --json to batch itself.")
    args.url = url
    return KINDS[kind](name, args, earlier, checker)


def _done(job: BatchJob, *, as_json: bool) -> Done:
    """A job that fails does not hold up the others."""
    try:
        with redirect_stdout(sys.stderr if as_json else sys.stdout), simulators_explained():
            return job.run()
    except (InputError, ServiceError) as error:
        note(f"Error: {error}")
        return Done(exit_status=1, reason=str(error))


def _print(jobs: dict[str, BatchJob], results: dict[str, Done], args: Namespace) -> None:
    rows = []
    for name, job in jobs.items():
        done = results.get(name, Done())
        status = done.status if name in results else "CHECKED" if args.check else "NOT STARTED"
        facts = {"result": done.result, "reason": done.reason}
        rows.append({"name": name, "status": status, "run_ids": job.run_ids, **facts})
    if args.json:
        print_json(rows)
        return
    say()
    cells = [
        (x["name"], x["status"], id_ranges(jobs[str(x["name"])].run_ids), x["result"]) for x in rows
    ]
    print_table(("job", "status", "runs", "result"), cells)
