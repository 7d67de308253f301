"""Arguments and steps that several commands have."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiment import folders
from experiment.errors import InputError
from experiment.terminal import numbered, print_json, say

if TYPE_CHECKING:
    from analysis.runs import Runs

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


def whole(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number, not {text}")
    return int(text)


def amount(text: str) -> float:
    if not float(text) >= 0:
        raise ArgumentTypeError(f"must be 0 or more, not {text}")
    return float(text)


def output_path(name: str, suffixes: tuple[str, ...]) -> Path:
    """A file that the user wants written, checked before any work is done."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of: {', '.join(suffixes)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
    return path


def output_folder(name: str) -> Path:
    """A folder that the user wants filled. `write` makes it."""
    path = Path(name).expanduser()
    if not next(each for each in (path, *path.absolute().parents) if each.exists()).is_dir():
        raise InputError(f"Cannot write into {path}: it must be a folder.")
    return path


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    folders.write(path, data)


def overrides_of(words: list[str]) -> dict[str, Any]:
    """What follows `with`, as one flat map."""
    from experiment.config.layers import user_layers, values_of

    return values_of(user_layers(after_with(words)))


def load_runs(url: str | None, *selectors: str) -> Runs:
    """The runs that match any of the selectors, or all."""
    from analysis.runs import Runs
    from mongo.opening import open_runs

    found = [open_runs(url, selector) for selector in selectors or (None,)]
    return Runs(found[0][0], dict.fromkeys(run.id for _, runs in found for run in runs))


def unused_name(stem: str, suffix: str) -> str:
    """A file name that the user did not choose must not replace a file."""
    names = (each + suffix for each in numbered(stem))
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
