"""An outside program's argument list, from W&B's macros."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from experiment.config.layers import nested
from experiment.errors import InputError, suggestion
from experiment.sweep.definition import Definition, Flag

DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
_MACRO = re.compile(r"\$\{([^{}]*)\}")
_LISTS = ("args", "args_no_boolean_flags", "args_no_hyphens", "args_no_equals")
_WITHOUT_ARGUMENTS = ("env", "interpreter", "program")
_NAMES = (*_WITHOUT_ARGUMENTS, *_LISTS, "args_json", "args_json_file")
Word = str | dict[str, Any]
"""Plain text, or what only the machine that runs the command can fill in."""


def check(definition: Definition) -> None:
    command = definition.command or DEFAULT_COMMAND
    for key, words in (("command", command), ("prepare", definition.prepare or ())):
        known = _NAMES if key == "command" else _WITHOUT_ARGUMENTS
        for word in words:
            for name in _MACRO.findall(word):
                if name not in known and not name.startswith("envvar:"):
                    raise InputError(f"{key} has no macro ${{{name}}}.{suggestion(name, known)}")
                if name in _LISTS and word != f"${{{name}}}":
                    raise InputError(f"${{{name}}} must be an entry of its own in {key}.")
                if name == "program" and not definition.program:
                    raise InputError(f"{key} has ${{program}}, but there is no program.")
    if not any(name.startswith("args") for word in command for name in _MACRO.findall(word)):
        raise InputError("command has no macro such as ${args}, so it would get no parameters.")


def arguments(
    definition: Definition, template: Sequence[str], settings: Mapping[str, Any]
) -> list[list[Word]]:
    """Each argument in parts. A parameter's value is never searched for macros."""
    known: dict[str, Word] = {
        "env": "/usr/bin/env",
        "program": definition.program or "",
        "args_json": json.dumps(nested(settings)),
        "args_json_file": {"json_file": json.dumps(nested(settings))},
    }
    words: list[list[Word]] = []
    for word in template:
        if (whole := _MACRO.fullmatch(word)) and whole[1] in _LISTS:
            words += ([each] for each in _flags(whole[1], settings, definition.flags))
        else:
            parts = enumerate(_MACRO.split(word))
            words.append([known.get(x, {"macro": x}) if n % 2 else x for n, x in parts if x])
    return words


def _flags(macro: str, settings: Mapping[str, Any], flags: Mapping[str, Flag]) -> Iterator[str]:
    for key, value in settings.items():
        own = flags.get(key, Flag())
        flag = own.flag or (key if macro == "args_no_hyphens" else f"--{key}")
        bare = own.boolean == "bare" if own.boolean else macro == "args_no_boolean_flags"
        text = json.dumps(value) if isinstance(value, list | dict) else str(value)
        if isinstance(value, bool) and bare:
            yield from [flag] * value
        elif value is not None:
            yield from (flag, text) if macro == "args_no_equals" else (f"{flag}={text}",)


def shown(words: Sequence[Sequence[Word]]) -> list[str]:
    """For people, and without the values of environment variables."""

    def text(part: Word) -> str:
        if isinstance(part, str):
            return part
        name = part.get("macro", "args_json_file")
        return "python" if name == "interpreter" else f"${{{name.removeprefix('envvar:')}}}"

    return ["".join(map(text, word)) for word in words if word != ["/usr/bin/env"]]


def variables(words: Sequence[Sequence[Word]]) -> list[str]:
    """The values of the environment variables that the command is given."""
    names = (part.get("macro", "") for word in words for part in word if isinstance(part, dict))
    return [os.environ[name.removeprefix("envvar:")] for name in names if ":" in name]


def filled(words: Sequence[Sequence[Word]], scratch: Path) -> list[str]:
    """The arguments for this machine. Any file is written into `scratch`."""

    def text(part: Word) -> str:
        if isinstance(part, str):
            return part
        if "json_file" in part:
            (file := scratch / "arguments.json").write_text(part["json_file"])
            return str(file)
        if part["macro"] == "interpreter":
            return sys.executable
        if (name := part["macro"].removeprefix("envvar:")) not in os.environ:
            raise InputError(
                f"The command needs the environment variable {name}, which is not set."
            )
        return os.environ[name]

    return ["".join(map(text, word)) for word in words]
