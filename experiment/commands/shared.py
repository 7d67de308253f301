"""Arguments and steps that several commands have."""

import itertools
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiment import folders
from experiment.errors import InputError
from experiment.terminal import print_json, say

if TYPE_CHECKING:
    from analysis.runs import Runs
    from experiment.config.layers import Layer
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
    from mongo.store import shared_store

    store = shared_store(url)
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


def overrides_of(words: list[str]) -> dict[str, Any]:
    """What follows `with`, as one flat map."""
    from experiment.config.layers import merged, user_layers

    return {key: value for key, (value, _) in merged(user_layers(after_with(words))).items()}


def load_runs(url: str | None, *selectors: str) -> "Runs":
    """The runs that match any of the selectors, or all."""
    from analysis.runs import Runs

    found = [open_runs(url, selector) for selector in selectors or (None,)]
    return Runs(found[0][0], dict.fromkeys(run.id for _, runs in found for run in runs))


def unused_name(stem: str, suffix: str) -> str:
    """A file name that the user did not choose must not replace a file."""
    names = (f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def add_curve_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--metric", action="append", default=[], help="a metric to draw; may be repeated"
    )
    add_grouping(parser)


def add_grouping(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        type=lambda text: [key.strip() for key in text.split(",")],
        metavar="KEYS",
        help="group by these settings, with commas between; by default by all but the seed",
    )


def report_file(path: Path, *, as_json: bool) -> None:
    if as_json:
        print_json({"file": str(path)})
    else:
        say(f"Wrote {path}")


def with_parent(layers: list["Layer"], url: str | None) -> tuple[list["Layer"], bytes | None]:
    """For a warm start: pin the parent to its id, and fetch its policy."""
    from experiment.config.layers import Layer, merged

    settings = {key: value for key, (value, _) in merged(layers).items()}
    if settings.get("warm_start.run") is None:
        return layers, None
    from experiment.run.parents import policy_of

    store, parent = open_run(url, str(settings["warm_start.run"]))
    policy = policy_of(store, parent.id, settings.get("warm_start.policy", "last"))
    # Weights of the same shapes compute something else under another activation.
    inherited = Layer("parent run", {"net.activation": parent.config["net"]["activation"]})
    return [inherited, *layers, Layer("command line", {"warm_start.run": parent.id})], policy
