"""From a command line to a command. A command's module is imported only when it is called."""

import argparse
import importlib
from types import ModuleType
from typing import NoReturn

from experiment.errors import InputError, suggestion
from experiment.terminal import program

COMMANDS = {
    "train": "Train and record; this is what runs if no command is named",
    "print_config": "Show each setting, its meaning and where its value came from",
    "list": "List algorithms, environments or presets",
    "resume": "Continue or extend runs from their checkpoints",
    "stop": "Have live runs save a checkpoint and end",
    "reproduce": "Run a record's stored code again, and compare the metrics",
    "evaluate": "Measure a run's policy, or film it",
    "check": "Test your own environment, agent or network",
    "versus": "Play policies and scripted players against each other",
    "ladder": "Play rated Showdown battles on a local ladder, or on another server's",
    "convert": "Turn saved Showdown battles into training rows",
    "sweep": "Search over settings, as a Weights & Biases sweep file describes",
    "worker": "Run what is queued, and take over the runs of dead workers",
    "batch": "Run a file's jobs in order, and skip those that are done",
    "ls": "List runs",
    "show": "Show one run and its learning curve",
    "diff": "Show how two runs differ in config, sources and packages",
    "compare": "Say whether groups of runs differ, with an interval",
    "plot": "Draw learning curves with bands",
    "report": "Write one self-contained HTML page",
    "export": "Write a table, or an archive of whole runs",
    "import": "Load an archive of runs",
    "rm": "Delete runs and their files",
    "board": "Browse the runs in Omniboard",
    "sync": "Send records that wait on this machine",
    "db": "Start, stop or find the embedded MongoDB",
}
_OPTIONS_WITH_VALUES = ("-m", "--mongo_db", "--mongo-db", "-c", "--comment", "-n", "--name")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parsed(arguments: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    """The command's module, and its arguments."""
    name = _take_command(arguments)
    command = module_of(name or "train")
    examples = "".join(f"  {program()} {example}\n" for example in command.EXAMPLES)
    listing = "".join(f"  {each:14}{summary}\n" for each, summary in COMMANDS.items())
    parser = _Parser(
        prog=f"{program()} {name or ''}".strip(),
        description=command.__doc__,
        epilog=f"examples:\n{examples}" + ("" if name else f"\ncommands:\n{listing}"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.configure(parser)
    parser.add_argument(
        *_OPTIONS_WITH_VALUES[:3],
        dest="url",
        metavar="URL",
        help="use this MongoDB, given as a URL or as [host:port:]name",
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON value")
    return command, parser.parse_intermixed_args(arguments)


def module_of(command: str) -> ModuleType:
    name = f"{command}_" if command in ("import", "list") else command
    return importlib.import_module(f"experiment.commands.{name}")


def _take_command(arguments: list[str]) -> str | None:
    """Remove the command from the arguments. Options may come before it, as with Sacred."""
    for position, word in enumerate(arguments):
        if word.startswith("-") or (position and arguments[position - 1] in _OPTIONS_WITH_VALUES):
            continue
        if word in COMMANDS:
            return arguments.pop(position)
        if word == "help":
            arguments[position] = "--help"
        elif word == "with":
            break
        elif "=" in word:
            raise InputError(f"Settings come after `with`, as in: {program()} with {word}")
        else:
            near = suggestion(word, [*COMMANDS, "with"]) or f" See `{program()} --help`."
            raise InputError(f"There is no command {word}.{near}")
    return None
