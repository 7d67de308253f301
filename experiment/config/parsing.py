"""Reading values as people type them, on a command line or in a file."""

import ast
import json
import warnings
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from experiment.errors import InputError

MAX_BYTES = 256 * 1024
FILE_SUFFIXES = (".yaml", ".yml", ".json")
_WORDS = {"true": True, "false": False, "null": None, "none": None}


class _NotALiteralError(Exception):
    pass


def parse_value(text: str) -> Any:
    """A Python or JSON literal, in which a bare word is text. Anything else is text as a whole."""
    text = text.strip()
    if text.isascii() and text.isdigit() and len(text) < 100:
        return int(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _literal(ast.parse(text, mode="eval").body)
    except InputError:
        raise
    except _NotALiteralError, SyntaxError, ValueError, MemoryError, RecursionError:
        return text


def as_text(value: Any) -> str:
    """The plainest text that `parse_value` reads as `value`."""
    if isinstance(value, str):
        with suppress(InputError):
            if parse_value(value) == value:
                return value
    if isinstance(value, float) and value.is_integer() and abs(value) >= 1e4:
        return f"{Decimal(repr(value)).normalize():e}".replace("+", "")
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Name(id=word):
            return _WORDS.get(word.lower(), word)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float() as number)):
            return -number if isinstance(sign, ast.USub) else number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_literal, items))
        case ast.Dict(keys=keys, values=values):
            names = [key.id if isinstance(key, ast.Name) else str(_literal(key)) for key in keys]
            return _mapping(list(zip(names, map(_literal, values), strict=True)))
    raise _NotALiteralError


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"The key {key} is given twice.")
        mapping[key] = value
    return mapping


def read_file(path: Path) -> dict[str, Any]:
    """The settings in a YAML 1.2 or JSON file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than a config file may be, {MAX_BYTES // 1024} KiB.")
    try:
        settings = _from_json(data) if path.suffix.lower() == ".json" else _from_yaml(data)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"{path}: {str(error).rstrip('.')}.") from None
    if not isinstance(settings, dict | None):
        raise InputError(f"{path} must hold keys and their values, as in `steps: 1e6`.")
    return settings or {}


def _from_json(data: bytes) -> Any:
    return json.loads(data, object_pairs_hook=_mapping)


def _from_yaml(data: bytes) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = 32
    # A date is more likely a group's name than a point in time.
    yaml.Constructor = type("Constructor", (yaml.Constructor,), {})
    yaml.Constructor.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    try:
        return yaml.load(data)
    except MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = str(error.problem or error.context)
        too_deep = problem.startswith("maximum depth")
        raise ValueError(place + ("it is nested too deeply" if too_deep else problem)) from None
    except (YAMLError, TypeError) as error:
        raise ValueError(str(error).partition("\n")[0]) from None
