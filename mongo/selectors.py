"""The one grammar for naming runs: `12`, `12-20`, `latest`, a group, or conditions."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

from experiment.errors import InputError, suggestion
from mongo.store import Document

type Selector = str | int | Iterable[int] | None

MAX_LENGTH = 100_000
_IDS = re.compile(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?")
_CONDITION = re.compile(r"(\w[\w-]*(?:\.[\w-]+)*)\s*(!=|<=|>=|==|=|<|>)\s*(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_ORDER = {"<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte"}
_FIELDS = {
    "id": "_id",
    "status": "status",
    "result": "result",
    "name": "experiment.name",
    "host": "host.hostname",
    "sweep": "meta.sweep",
    "launch": "rollbook.launch",
}
_STATUSES = (
    *("COMPLETED", "RUNNING", "DEAD", "QUEUED", "INTERRUPTED", "FAILED"),
    *("TIMEOUT", "IMPORTING", "REMOVING"),
)
GROUP = "config.group"


class Query(NamedTuple):
    filter: Document
    latest: bool = False
    """Only the newest of the runs that match."""
    named_ids: tuple[int, ...] = ()
    """Ids that were named one by one, and so must exist."""
    named_groups: tuple[str, ...] = ()
    named_settings: tuple[str, ...] = ()
    """Some run must have each. Otherwise a slip in `key!=value` would select every run."""


def could_be_group(selector: Selector) -> bool:
    """Whether a group of exactly this name takes precedence. Ids and `latest` never yield."""
    if not isinstance(selector, str):
        return False
    return not _IDS.fullmatch(selector.strip()) and selector.strip().lower() not in ("", "latest")


def parse(selector: Selector, dead_ids: Callable[[], list[int]] = list) -> Query:
    """Ids, ranges and groups add runs; conditions then keep those that meet them all."""
    if selector is None:
        return Query({})
    if not isinstance(selector, str):
        ids = _ids([selector] if not isinstance(selector, Iterable) else selector)
        return Query({"_id": {"$in": ids}}, named_ids=() if isinstance(selector, range) else ids)
    if len(selector) > MAX_LENGTH or not selector.strip(", \t\r\n"):
        raise InputError(f"A selector must have 1 to {MAX_LENGTH:,} characters.")
    named, groups, ranges, conditions, latest = [], [], [], [], False
    settings: list[str] = []
    for term in _terms(selector):
        if term.lower() == "latest":
            latest = True
        elif (span := _IDS.fullmatch(term)) and span[2]:
            ranges.append(_range(int(span[1]), int(span[2])))
        elif span:
            named.append(int(span[1]))
        elif condition := _CONDITION.fullmatch(term):
            settings += (
                [] if condition[1].lower() in _FIELDS else [condition[1].removeprefix("config.")]
            )
            conditions.append(_condition(condition[1], condition[2], condition[3], dead_ids))
        else:
            groups.append(term)
    if named or groups or ranges:
        conditions.append({"$or": [{"_id": {"$in": named}}, {GROUP: {"$in": groups}}, *ranges]})
    return Query(
        {"$and": conditions} if conditions else {},
        latest,
        tuple(named),
        tuple(groups),
        tuple(settings),
    )


def _ids(values: Iterable[Any]) -> tuple[int, ...]:
    ids = list(values)
    for value in ids:
        if isinstance(value, bool) or not isinstance(value, Integral) or abs(int(value)) >= 2**63:
            raise InputError(f"Select runs with text, an id or a list of ids, not with {value!r}.")
    return tuple(map(int, ids))


def _terms(selector: str) -> list[str]:
    """Split at commas, but not inside brackets as in `net.hidden=[64,64]`."""
    terms, depth, start = [], 0, 0
    for at, character in enumerate(selector):
        depth = max(0, depth + (character in "([") - (character in ")]"))
        if character == "," and depth == 0:
            terms.append(selector[start:at])
            start = at + 1
    return [term.strip() for term in [*terms, selector[start:]] if term.strip()]


def _range(first: int, last: int) -> Document:
    if first > last:
        raise InputError(f"The range {first}-{last} runs backwards.")
    return {"_id": {"$gte": first, "$lte": last}}


def _condition(key: str, operator: str, text: str, dead_ids: Callable[[], list[int]]) -> Document:
    field = _FIELDS.get(key.lower()) or f"config.{key.removeprefix('config.')}"
    if operator in _ORDER:
        if not _NUMBER.fullmatch(text):
            raise InputError(f"{key}{operator}{text}: {operator} compares with a number.")
        return {field: {_ORDER[operator]: _number(text)}}
    if field == "status" and text.upper() not in _STATUSES:
        raise InputError(f"There is no status {text}.{suggestion(text, _STATUSES)}")
    if key in ("algo", "env", "algo.name", "env.name"):
        # A bare id matches the full name, as it does when training.
        name = re.compile(f"(^|/){re.escape(text)}$", re.IGNORECASE)
        section = f"config.{key.removesuffix('.name')}"
        options: list[Document] = [{section: name}, {f"{section}.name": name}]
    elif field == "status" and text.upper() in ("DEAD", "RUNNING"):
        among_dead = "$in" if text.upper() == "DEAD" else "$nin"
        options = [{"status": "RUNNING", "_id": {among_dead: dead_ids()}}]
    else:
        options = [{field: {"$in": [text.upper()] if field == "status" else _readings(text)}}]
    return {"$nor" if operator == "!=" else "$or": options}


def _readings(text: str) -> list[Any]:
    """The text itself, and the plain value that it spells. Never a mapping: that is a query."""
    words = {"true": True, "false": False, "null": None, "none": None}
    if text.lower() in words:
        return [text, words[text.lower()]]
    if _NUMBER.fullmatch(text):
        return [text, _number(text)]
    if text.startswith(("[", '"')) and "{" not in text and text.count("[") < 20:
        with suppress(ValueError):
            return [text, json.loads(text, parse_int=_number)]
    if schedule := re.fullmatch(r"([A-Za-z]+)\s*(\([-+\d.eE,\s\[\]]{1,2000}\))", text):
        parts = re.findall(r"[-+\d.eE]+|\S", schedule[2])
        return [text, re.compile(f"^{schedule[1].lower()}{' ?'.join(map(_spellings, parts))}$")]
    return [text]


def _spellings(part: str) -> str:
    """How a part of a schedule may be recorded: 1e-3 as 0.001, and 0 as 0 or 0.0."""
    if not _NUMBER.fullmatch(part):
        return re.escape(part)
    number = float(part)
    return (
        f"({re.escape(repr(number))}|{number:.0f})"
        if number.is_integer()
        else re.escape(repr(number))
    )


def _number(text: str) -> float:
    return int(text) if len(text) < 19 and text.lstrip("+-").isdigit() else float(text)
