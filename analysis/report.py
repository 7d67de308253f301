"""One HTML page on a selection of runs. It has no script and loads nothing."""

import base64
import html
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import pandas as pd
from matplotlib.figure import Figure

from analysis import configs
from analysis.comparison import compare
from analysis.plots import MAX_PANELS
from analysis.runs import Runs
from experiment.errors import InputError
from experiment.terminal import shown

_MAX_COMPARED = 20
_MAX_METRICS = 6
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem; }
table { border: 0; border-collapse: collapse; margin: 1rem 0; display: block; overflow-x: auto; }
th, td { border: 0; border-bottom: 1px solid #ddd; padding: .25rem .7rem; text-align: left; }
img { max-width: 100%; }
pre { background: #f5f5f5; padding: .7rem; overflow-x: auto; }
</style>
"""


def report(
    runs: Runs, title: str, metrics: Sequence[str] = (), by: Sequence[str] | None = None
) -> str:
    """Curves, a comparison of the groups, learning measures, failures, runs and settings."""
    made = f"{len(runs)} runs. Made {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
    top = f"<title>{html.escape(title)}</title><h1>{html.escape(title)}</h1><p>{made}</p>"
    sections = (f"<h2>{heading}</h2>{body}" for heading, body in _sections(runs, metrics, by))
    return "\n".join([_HEAD, top, *sections])


def _sections(
    runs: Runs, metrics: Sequence[str], by: Sequence[str] | None
) -> Iterator[tuple[str, str]]:
    summaries, known = runs.summaries(), runs.metric_names()
    flats = [configs.flattened(run.config) for run in summaries]
    usual = [name for name in ("eval/return", "train/return") if name in known]
    if names := metrics or usual or known[:_MAX_METRICS]:
        fitting = max(1, MAX_PANELS // len(set(map(configs.environment, flats))))
        caption = "<p>Means over seeds with 95% bands; dotted where some seeds have no value.</p>"
        yield "Curves", _image(runs.plot(names[:fitting], by), "Learning curves") + caption
    yield from _comparison(runs, flats, by)
    with suppress(InputError):  # Runs of other programs have no measured baseline.
        yield "Learning", _table(runs.learning().reset_index())
    failed = runs.with_ids(run.id for run in summaries if run.status == "FAILED")
    if traces := [
        f"<h3>Run {html.escape(str(r.id))}</h3><pre>{html.escape(r.fail_trace)}</pre>"
        for r in failed
    ]:
        yield "Failures", "".join(traces)
    table, differing = runs.table(), configs.varying(flats)
    columns = [
        "id",
        "status",
        "result",
        "env_steps",
        "seconds",
        *(k for k in differing if k in table),
    ]
    yield "Runs", _table(table[list(dict.fromkeys(columns))])
    shared = [(key, value) for key, value in flats[0].items() if key not in differing]
    yield (
        "Settings of every run",
        _table(pd.DataFrame(shared, columns=["setting", "value"], dtype=object)),
    )


def _comparison(
    runs: Runs, flats: list[configs.Flat], by: Sequence[str] | None
) -> Iterator[tuple[str, str]]:
    # A named group can span environments, whose tuned settings differ.
    named = all(flat.get("group") for flat in flats) and "group" in configs.varying(flats)
    groups = runs.groups(by or ("group" if named else None))
    if len(groups) > _MAX_COMPARED:
        yield (
            "Comparison",
            f"<p>{len(groups)} groups are too many to compare. Choose with --by.</p>",
        )
    elif len(groups) > 1:
        comparison = compare(groups)
        yield "Comparison", comparison._repr_html_()
        with suppress(InputError):  # The groups have no environment in common.
            yield "Performance profiles", _image(comparison.plot(), "Performance profiles")


def _table(frame: pd.DataFrame) -> str:
    cells = frame.astype(object).where(frame.notna(), None).map(shown)
    return cells.to_html(index=False, border=0)


def _image(figure: Figure, description: str) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=160)
    data, width = base64.b64encode(image.getvalue()).decode(), round(96 * figure.get_figwidth())
    return f'<img alt="{description}" width="{width}" src="data:image/png;base64,{data}">'
