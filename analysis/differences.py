"""How runs differ in config, sources and packages."""

import difflib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from analysis import configs
from mongo import files, reading
from mongo.reading import Summary
from mongo.store import Store

# What else of ours a launch has imported, as for a sweep, changes nothing that it computes.
_OURS = ("analysis/", "experiment/", "mongo/", "observers/")
_TRAINING = (
    *(f"experiment/{name}/" for name in ("config", "rl", "showdown")),
    *(f"experiment/run/{x}.py" for x in ("cohort", "lanes", "programs", "timetable", "workload")),
)
_NUMERICAL = ("jax", "jaxlib", "flax", "optax", "gymnax", "numpy")


class Difference(NamedTuple):
    """Pairs of values by key or package, in which None means absent, and a patch by source file."""

    config: dict[str, tuple[Any, Any]]
    sources: dict[str, str]
    packages: dict[str, tuple[Any, Any]]


def difference(store: Store, first: Summary, second: Summary) -> Difference:
    """Compare the configs, and the code that each run last executed."""
    details = reading.details(store, [first.id, second.id], output=False)
    old, new = (details[run.id].codes[-1] for run in (first, second))
    stored = files.get(store, {*old.sources.values(), *new.sources.values()})
    texts = [
        {
            name: stored[i].data.decode(errors="replace")
            for name, i in code.sources.items()
            if i in stored
        }
        for code in (old, new)
    ]
    patches = {
        name: _patch(f"{first.id}/{name}", before, f"{second.id}/{name}", after)
        for name, (before, after) in changed(*texts).items()
    }
    flats = (configs.flattened(run.config) for run in (first, second))
    return Difference(changed(*flats), patches, changed(old.packages, new.packages))


def changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    return {key: (old.get(key), new.get(key)) for key in configs.varying([dict(old), dict(new)])}


def _patch(old_name: str, old: str | None, new_name: str, new: str | None) -> str:
    if old is None or new is None:
        return f"Only in {old_name if new is None else new_name}"
    lines = difflib.unified_diff(
        old.splitlines(), new.splitlines(), old_name, new_name, lineterm=""
    )
    return "\n".join(lines) or f"{old_name} and {new_name} differ only in their line ends"


def code_identities(store: Store, run_ids: Sequence[int]) -> dict[int, Hashable]:
    """For each run, a value that is equal for runs that were trained by the same code."""
    groups = reading.by_code(store, run_ids)
    named = (i for _, each in groups for code in each.codes for i in code.sources.values())
    content = files.fingerprints(store, named)

    def identity(code: reading.StoredCode, ours: bool) -> Hashable:
        sources = {n: i for n, i in code.sources.items() if not ours or _trains(n)}
        packages = {n: v for n, v in code.packages.items() if not ours or n in _NUMERICAL}
        return frozenset((n, content.get(i)) for n, i in sources.items()), frozenset(
            packages.items()
        )

    found: dict[int, Hashable] = {}
    for ids, each in groups:
        codes = frozenset(identity(code, bool(each.attempts)) for code in each.codes)
        found |= dict.fromkeys(ids, codes)
    return found


def _trains(name: str) -> bool:
    return name.startswith(_TRAINING) or not name.startswith(_OURS)
