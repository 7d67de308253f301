"""Reading metrics from an outside program's output."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

MAX_METRICS = 1_000
MAX_LINE_CHARACTERS = 2**20
_STEP_KEYS = ("step", "_step")


class MetricLines:
    """Finds the JSON objects that follow a prefix in a program's output."""

    def __init__(self, prefix: str) -> None:
        self.last: dict[str, float] = {}
        self.problems: Counter[str] = Counter()
        self._prefix, self._partial, self._step = prefix, "", 0

    def read(self, text: str) -> Iterator[tuple[int, dict[str, float], dict[str, Any]]]:
        """For each such line that `text` completes: its step, its numbers, and its other values."""
        *lines, partial = (self._partial + text).replace("\r", "\n").split("\n")
        self._partial = partial[-MAX_LINE_CHARACTERS:]
        for line in lines:
            if self._prefix in line and (values := self._values(line)):
                given = [values.pop(key) for key in _STEP_KEYS if _is_step(values.get(key))]
                self._step = int(given[0]) if given else self._step + 1
                numbers = {k: _number(x) for k, x in values.items() if self._is_metric(k, x)}
                self.last |= numbers
                yield self._step, numbers, {k: x for k, x in values.items() if isinstance(x, str)}

    def _values(self, line: str) -> dict[str, Any]:
        after = line.partition(self._prefix)[2].lstrip()
        try:
            if isinstance(found := json.JSONDecoder(parse_int=float).raw_decode(after)[0], dict):
                return dict(_flat(found))
        except ValueError, RecursionError:
            pass
        self.problems[f"no JSON object follows {self._prefix}"] += 1
        # Python prints nan in a way that is no JSON, and no earlier value may stand for it.
        return {name: None for name in self.last if json.dumps(name) in after}

    def _is_metric(self, name: str, value: Any) -> bool:
        if name not in self.last and len(self.last) >= MAX_METRICS:
            self.problems[f"a run may have {MAX_METRICS:,} metrics at most"] += 1
            return False
        return isinstance(value, int | float) or name in self.last


def _number(value: Any) -> float:
    """A metric that was a number, and now is null or text, has diverged."""
    return float(value) if isinstance(value, int | float) else math.nan


def _is_step(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer() and 0 <= value < 2**53


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif key.isprintable():
            yield prefix + key, value
