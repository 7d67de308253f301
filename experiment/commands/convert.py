"""Turn saved Showdown battles into training rows, one for each decision of either player.

A battle is JSON with an inputLog, as `versus --save` and Showdown's server write it. Each gives one
.npz file. Battles that have one already are skipped.
"""

import hashlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from experiment.commands import shared
from experiment.errors import InputError, import_extra
from experiment.run.cores import cores
from experiment.terminal import counted, note, print_json, say

EXAMPLES = ("convert battles --out rows",)
_BATCH = 64


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("battles", nargs="+", metavar="PATH", help="a .json file, or a folder")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="for the .npz files")


def run(args: Namespace) -> None:
    rows = import_extra("experiment.showdown.rows", "showdown")
    from experiment.rl.envs.workers import Team

    paths, out = _battles(args.battles), shared.output_folder(args.out)
    converted, failed = 0, {}
    waiting = _waiting(paths, out, rows.MAX_BYTES)
    with closing(Team.of(rows.Converter, min(cores(), 1 + len(paths) // _BATCH))) as team:
        while batch := list(islice(waiting, _BATCH)):
            results = team.call("converted", (), ([data for *_, data in batch],))
            for (path, target, _), result in zip(batch, results, strict=True):
                if isinstance(result, str):
                    failed[str(path)] = result
                    note(f"{path}: {result}")
                    continue
                shared.write(target, result)
                converted += 1
    skipped = len(paths) - converted - len(failed)
    if args.json:
        print_json({"converted": converted, "skipped": skipped, "failed": failed})
    else:
        say(f"Converted {counted(converted, 'battle')} into {out}; {skipped:,} were done already.")
    if failed:
        raise InputError(f"{counted(len(failed), 'file')} could not be converted.")


def _battles(given: list[str]) -> list[Path]:
    found: list[Path] = []
    for path in (Path(each).expanduser() for each in given):
        inside = sorted(filter(Path.is_file, path.rglob("*.json"))) if path.is_dir() else [path]
        if not (path.exists() and inside):
            raise InputError(f"There is no saved battle at {path}.")
        found += inside
    return list(dict.fromkeys(found))


def _waiting(paths: list[Path], out: Path, most_bytes: int) -> Iterator[tuple[Path, Path, bytes]]:
    """A hash in the name tells apart battles of one name, and a battle that has changed."""
    for path in paths:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
        target = out / f"{path.stem}-{hashlib.sha256(data).hexdigest()[:10]}.npz"
        if not target.exists():
            yield path, target, data
