"""Load an archive from `export` under new ids. Runs that are here already are left as they are."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from experiment.terminal import id_ranges, note, print_json, print_table
from mongo.opening import open_store

EXAMPLES = ("import runs.zip",)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)


def run(args: Namespace) -> None:
    from mongo import importing
    from mongo.archive import Archive

    with Archive(args.file) as archive:
        runs = importing.checked_runs(archive)
        imported = importing.import_runs(open_store(args.url), archive, runs)
    here = {run.old_id for run in imported}
    if absent := {each for run in runs for each in importing.parents_of(run)} - here:
        note(f"Run {id_ranges(absent)} of the old database is a parent that was left behind.")
    if args.json:
        print_json(imported)
    else:
        rows = [
            (each.old_id, each.id, "imported" if each.is_new else "already here")
            for each in imported
        ]
        print_table(("id in the archive", "id here", ""), rows)
