"""Arguments and steps that several commands have."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import TYPE_CHECKING

from experiment import folders
from experiment.errors import InputError

if TYPE_CHECKING:
    from mongo.reading import Summary
    from mongo.store import Store

RUNS_HELP = "12, 12-20, latest, a group, or conditions such as algo.lr=1e-3,status=COMPLETED"


def add_settings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="with SETTING",
        help="key=value, a YAML or JSON file, or a preset",
    )


def after_with(words: list[str]) -> list[str]:
    if words and words[0] != "with":
        raise InputError(f"Settings come after `with`, as in: with {words[0]}")
    return words[1:]


def positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text}")
    return int(text)


def output_path(name: str, suffixes: tuple[str, ...]) -> Path:
    """A file that the user wants written, checked before any work is done."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of: {', '.join(suffixes)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
    return path


def open_store(url: str | None) -> "Store":
    """The database, after sending it anything that waits for it on this machine."""
    from mongo.store import Store

    store = Store(url)
    if any(folders.unsent().glob("*/")):
        from mongo.spool import send_abandoned

        send_abandoned(store)
    return store


def open_runs(url: str | None, selector: str | None) -> tuple["Store", list["Summary"]]:
    """The database and the selected runs, of which there is at least one."""
    from mongo import reading
    from mongo.store import is_untouched

    if is_untouched(url):
        raise InputError("There are no runs yet.")
    store = open_store(url)
    if runs := reading.find(store, selector):
        return store, runs
    raise InputError(f"No run matches {selector}." if selector else "There are no runs yet.")


def open_run(url: str | None, selector: str) -> tuple["Store", "Summary"]:
    store, runs = open_runs(url, selector)
    if len(runs) > 1:
        raise InputError(f"{selector} is {len(runs)} runs. Name one, such as {runs[-1].id}.")
    return store, runs[0]
