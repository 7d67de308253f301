"""Choosing the runs that count in a comparison, and saying what the reader must know of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from analysis import configs
from analysis.configs import Flat
from experiment.terminal import id_ranges, shown
from mongo.reading import Summary


class Entry(NamedTuple):
    """A run in a comparison."""

    run: Summary
    flat: Flat
    score: object
    code: Hashable
    """Equal for runs of the same sources and packages."""
    environment: str


def counted(label: str, entries: Sequence[Entry]) -> tuple[list[Entry], list[str]]:
    """The finished runs with a score, each seed of a config once, and notes on the others."""
    left_out: dict[str, list[int]] = defaultdict(list)
    scored: dict[int, Entry] = {}
    for entry in entries:
        if entry.run.status != "COMPLETED":
            left_out[str(entry.run.status)].append(entry.run.id)
        elif not (isinstance(entry.score, int | float) and math.isfinite(entry.score)):
            left_out["no finite score"].append(entry.run.id)
        else:
            scored[entry.run.id] = entry
    kept = configs.each_trial_once({run_id: entry.flat for run_id, entry in scored.items()})
    if repeats := sorted(scored.keys() - set(kept)):
        left_out["seed repeated by a longer or later run"] = repeats
    notes = [
        f"{label}: {len(ids)} of {len(entries)} runs left out, {reason} ({id_ranges(ids)})."
        for reason, ids in left_out.items()
    ]
    return [scored[run_id] for run_id in kept], notes


def pooling_notes(sides: Mapping[str, Sequence[Entry]]) -> Iterator[str]:
    """Differences within a side, and of budget or code between sides, in each environment."""
    environments = dict.fromkeys(entry.environment for side in sides.values() for entry in side)
    for environment in environments:
        here = {k: [e for e in side if e.environment == environment] for k, side in sides.items()}
        where = f" on {environment}" if len(environments) > 1 else ""
        for label, entries in here.items():
            yield from (f"{label}{where} pools {mix}." for mix in _mixes(entries))
        budgets = {label: _values(side, "steps") for label, side in here.items() if side}
        if len(set(budgets.values())) > 1:
            listed = "; ".join(f"{label} {steps}" for label, steps in budgets.items())
            yield f"The budgets of steps differ{where}: {listed}."
        if len({frozenset(entry.code for entry in side) for side in here.values() if side}) > 1:
            first, other = _with_other_code([entry for side in here.values() for entry in side])
            yield f"The groups ran different code{where}: see `diff {first} {other}`."


def _mixes(entries: Sequence[Entry]) -> Iterator[str]:
    for key in configs.varying_in_substance([entry.flat for entry in entries]):
        kind = "different budgets of steps" if key == "steps" else f"different values of {key}"
        yield f"{kind}: {_values(entries, key)}"
    if len({entry.code for entry in entries}) > 1:
        first, other = _with_other_code(entries)
        yield f"runs of different code: see `diff {first} {other}`"
    seeds = Counter(configs.identity(e.flat["seed"]) for e in entries if "seed" in e.flat)
    if max(seeds.values(), default=0) > 1:
        yield "runs that share a seed, and so are not independent"


def _values(entries: Sequence[Entry], key: str) -> str:
    values = sorted(configs.distinct((entry.flat for entry in entries), key), key=configs.order)
    return ", ".join(map(shown, values[:8])) + (", ..." if len(values) > 8 else "")


def _with_other_code(entries: Sequence[Entry]) -> tuple[int, int]:
    return entries[0].run.id, next(e.run.id for e in entries if e.code != entries[0].code)
