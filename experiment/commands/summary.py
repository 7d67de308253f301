"""What `train` and `resume` print at the end."""

import statistics
from collections.abc import Sequence

from experiment.run.launch import Outcome
from experiment.terminal import id_ranges, note, print_json, print_table, program, say


def print_outcomes(outcomes: Sequence[Outcome], *, as_json: bool, next_steps: bool = True) -> None:
    seeds_by_reason: dict[str, list[int]] = {}
    for outcome in outcomes:
        if outcome.reason:
            seeds_by_reason.setdefault(outcome.reason.rstrip(), []).append(outcome.seed)
    for reason, seeds in seeds_by_reason.items():
        note(f"Seed {id_ranges(seeds)}: {reason}")
    if as_json:
        print_json(outcomes)
        return
    say()
    rows = [(run.id, run.seed, run.status, f"{run.env_steps:,}", run.result) for run in outcomes]
    print_table(("id", "seed", "status", "steps", "eval/return"), rows)
    results = [run.result for run in outcomes if run.result is not None]
    # Runs that repeat a seed are of different configs.
    if len(results) > 1 and len({run.seed for run in outcomes}) == len(outcomes):
        mean, deviation = statistics.fmean(results), statistics.stdev(results)
        say(f"\nMean of {len(results)} seeds: {mean:.6g}, standard deviation {deviation:.3g}")
    _print_next_steps([run for run in outcomes if run.id is not None and next_steps])


def _print_next_steps(outcomes: Sequence[Outcome]) -> None:
    if not outcomes:
        return
    run_ids = [run.id or 0 for run in outcomes]
    steps = [("show", run_ids[:1]), ("plot", run_ids), ("board", [])]
    if unfinished := [run.id or 0 for run in outcomes if run.status in ("INTERRUPTED", "QUEUED")]:
        steps = [("resume", unfinished), steps[0]]
    if any(run.status == "QUEUED" for run in outcomes):
        steps[0] = ("worker", [])
    say("\nNext:")
    for command, ids in steps:
        say(f"  {program()} {command} {id_ranges(ids)}".rstrip())
