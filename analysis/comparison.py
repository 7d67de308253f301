"""Whether groups of runs differ, with an interval and with every caveat."""

import html
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from analysis import cautions, configs, differences, frames, statistics
from analysis.cautions import Entry
from analysis.runs import Runs, load
from analysis.statistics import Estimate, Floats
from experiment.errors import InputError
from experiment.terminal import aligned_lines, id_ranges, shown
from mongo.selectors import Selector

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type ByEnvironment = dict[str, Floats]


class Score(NamedTuple):
    """One group's scores in one environment."""

    group: str
    environment: str
    run_ids: list[int]
    mean: float
    iqm: Estimate


class Verdict(NamedTuple):
    """One group against the first."""

    group: str
    baseline: str
    verdict: str
    """higher, lower, no clear difference, too few seeds, or not comparable."""
    difference: Estimate | None
    probability_of_improvement: Estimate | None
    environments: list[str]
    text: str


@dataclass(frozen=True, repr=False)
class Comparison:
    """Intervals of differences hold all together with the stated confidence."""

    metric: str
    confidence: float
    differences: dict[str, dict[str, list[Any]]]
    """For each config key that differs, each group's values."""
    scores: list[Score]
    verdicts: list[Verdict]
    notes: list[str]
    """Runs that were left out, and anything that was pooled although it differs."""
    normalised: dict[str, ByEnvironment]
    """By group, scores scaled in each environment from the lowest of all seeds to the highest."""

    def table(self) -> pd.DataFrame:
        rows = [(s.group, s.environment, len(s.run_ids), s.mean, *s.iqm) for s in self.scores]
        columns = ["group", "environment", "seeds", "mean", "iqm", "iqm_low", "iqm_high"]
        return pd.DataFrame(rows, columns=columns)

    def plot(self) -> Figure:
        """Performance profiles over the environments that all groups have."""
        from analysis.plots import profiles

        return profiles(self.normalised, self.confidence)

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "normalised"}

    def __repr__(self) -> str:
        tables = ("\n".join(aligned_lines(*table)) for table in self._tables())
        sentences = [each.text for each in self.verdicts] + [f"Note: {note}" for note in self.notes]
        return "\n\n".join([*tables, "\n".join(sentences)])

    def _repr_html_(self) -> str:
        tables = [
            pd.DataFrame([list(map(shown, row)) for row in rows], columns=header).to_html(
                index=False
            )
            for header, rows in self._tables()
        ]
        verdicts = "".join(f"<p><b>{html.escape(each.text)}</b></p>" for each in self.verdicts)
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        return f"{''.join(tables)}{verdicts}<ul>{notes}</ul>"

    def _tables(self) -> list[tuple[list[str], list[list[Any]]]]:
        settings = [
            [key, *(", ".join(map(shown, values[:8])) for values in by_group.values())]
            for key, by_group in self.differences.items()
        ]
        scores: list[list[Any]] = [
            [s.group, s.environment, len(s.run_ids), s.mean, s.iqm.value, _span(s.iqm)]
            for s in self.scores
        ]
        header = ["group", "environment", "seeds", f"mean {self.metric}", "IQM", "its interval"]
        tables = [(["setting", *self.normalised], settings), (header, scores)]
        return [table for table in tables if table[1]]


def compare(
    *groups: Selector | Runs | Mapping[str, Runs],
    metric: str | None = None,
    confidence: float = 0.95,
    url: str | None = None,
) -> Comparison:
    """Compare each later group with the first, on the runs' results or a metric's last values.

    A group is a selector or `Runs`. A mapping from names to `Runs` stands for all of its groups.
    """
    named = _named(groups, url)
    if not 0.5 <= confidence < 1:
        raise InputError("The confidence must be at least 0.5 and below 1, such as 0.95.")
    everyone, notes = _without_shared(
        named, {k: _entries(runs, metric) for k, runs in named.items()}
    )
    sides = {}
    for label, entries in everyone.items():
        sides[label], left_out = cautions.counted(label, entries)
        notes += left_out
    notes += cautions.pooling_notes(sides)
    raw = {label: _by_environment(entries) for label, entries in sides.items()}
    normalised = _normalised(raw)
    baseline, *others = sides
    verdicts = []
    for label in others:
        shared = [each for each in raw[label] if each in raw[baseline]]
        for each in sorted(raw[label].keys() ^ raw[baseline].keys()):
            notes.append(
                f"Only one of {baseline} and {label} has scores on {each}, so it is left out."
            )
        unfinished = sum(
            e.run.status != "COMPLETED" for k in (label, baseline) for e in everyone[k]
        )
        level = 1 - (1 - confidence) / len(others)
        scores = normalised if len(shared) > 1 else raw
        verdicts.append(_verdict(label, baseline, scores, shared, level, unfinished))
    settings = _differing({label: sides[label] or everyone[label] for label in sides})
    scored = [each for label, side in sides.items() for each in _scores(label, side, confidence)]
    return Comparison(metric or "result", confidence, settings, scored, verdicts, notes, normalised)


def _named(groups: Sequence[Any], url: str | None) -> dict[str, Runs]:
    named: dict[str, Runs] = {}
    for group in groups:
        for label, runs in group.items() if isinstance(group, Mapping) else [(None, group)]:
            runs = runs if isinstance(runs, Runs) else load(runs, url)
            label = label or (group if isinstance(group, str) else f"runs {id_ranges(runs.ids)}")
            if not runs:
                raise InputError(f"No run matches {label}.")
            if label in named:
                raise InputError(f"{label} is named twice. A group cannot be compared with itself.")
            named[label] = runs
    if len(named) < 2:
        raise InputError("A comparison needs two or more groups of runs.")
    return named


def _entries(runs: Runs, metric: str | None) -> list[Entry]:
    summaries, codes = runs.summaries(), differences.code_identities(runs.store, runs.ids)
    scores = {run.id: run.result for run in summaries}
    if metric:
        scores = {i: frames.curve(each[metric])[1][-1] for i, each in runs.series(metric).items()}
    flats = (configs.flattened(run.config) for run in summaries)
    return [
        Entry(run, flat, scores.get(run.id), codes.get(run.id), configs.environment(flat))
        for run, flat in zip(summaries, flats, strict=True)
    ]


def _without_shared(
    named: Mapping[str, Runs], sides: dict[str, list[Entry]]
) -> tuple[dict[str, list[Entry]], list[str]]:
    """A run that is in several groups counts in the smallest, as in `compare all some`."""
    taken: set[tuple[str, int]] = set()
    notes = []
    for label in sorted(sides, key=lambda label: len(sides[label])):
        keys = {(named[label].store.identity, entry.run.id): entry for entry in sides[label]}
        if shared := [run_id for _, run_id in keys.keys() & taken]:
            notes.append(
                f"{label}: runs {id_ranges(shared)} left out, since another group has them."
            )
        sides[label] = [entry for key, entry in keys.items() if key not in taken]
        taken |= keys.keys()
    return sides, notes


def _by_environment(entries: Sequence[Entry]) -> ByEnvironment:
    names = Counter(entry.environment for entry in entries)
    return {n: np.array([e.score for e in entries if e.environment == n], float) for n in names}


def _normalised(raw: Mapping[str, ByEnvironment]) -> dict[str, ByEnvironment]:
    def scaled(environment: str, scores: Floats) -> Floats:
        pooled = np.concatenate([side[environment] for side in raw.values() if environment in side])
        return (scores - pooled.min()) / (np.ptp(pooled) or 1.0)

    return {label: {k: scaled(k, x) for k, x in side.items()} for label, side in raw.items()}


def _scores(label: str, entries: Sequence[Entry], confidence: float) -> list[Score]:
    return [
        Score(
            label,
            environment,
            [entry.run.id for entry in entries if entry.environment == environment],
            float(scores.mean()),
            statistics.bootstrap_interval(scores, confidence=confidence),
        )
        for environment, scores in _by_environment(entries).items()
    ]


def _differing(sides: Mapping[str, Sequence[Entry]]) -> dict[str, dict[str, list[Any]]]:
    flats = {label: [e.flat for e in side] for label, side in sides.items()}
    values = {
        key: {
            label: sorted(configs.distinct(side, key), key=configs.order)
            for label, side in flats.items()
        }
        for key in configs.varying_in_substance([flat for side in flats.values() for flat in side])
    }
    return {key: each for key, each in values.items() if len(set(map(repr, each.values()))) > 1}


def _verdict(
    label: str,
    baseline: str,
    scores: Mapping[str, ByEnvironment],
    environments: list[str],
    confidence: float,
    unfinished: int,
) -> Verdict:
    if not environments:
        text = f"{label} and {baseline} are not comparable: no environment has scores of both."
        return Verdict(label, baseline, "not comparable", None, None, [], text)
    ours, theirs = (
        {name: scores[side][name] for name in environments} for side in (label, baseline)
    )
    shift = statistics.shift(ours, theirs, confidence)
    chance = statistics.probability_of_improvement(ours, theirs, confidence)
    if math.isinf(shift.low):
        verdict, claim = "too few seeds", f"There are too few seeds to tell {label} from {baseline}"
    elif shift.low > 0 or shift.high < 0:
        verdict = "higher" if shift.low > 0 else "lower"
        claim = f"{label} scores {verdict} than {baseline}"
    else:
        verdict, claim = (
            "no clear difference",
            f"No clear difference between {label} and {baseline}",
        )
    among = f", without the {unfinished} that failed or did not finish" if unfinished else ""
    unit = (
        f" of the range of scores in {len(environments)} environments" if environments[1:] else ""
    )
    text = (
        f"{claim}{among}: {shift.value:+.4g}{unit}, {100 * confidence:.4g}% interval "
        f"{_span(shift)}. Its probability of improvement is {chance.value:.2f}."
    )
    return Verdict(label, baseline, verdict, shift, chance, environments, text)


def _span(estimate: Estimate) -> str:
    return "-" if math.isnan(estimate.low) else f"[{estimate.low:.4g}, {estimate.high:.4g}]"
