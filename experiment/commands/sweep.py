"""Search over settings, as a Weights & Biases sweep file describes. `with` sets the base config.

The winner is run again on fresh seeds, and that is its score. The same command continues a sweep.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import psutil

from experiment.commands import crews
from experiment.commands.shared import (
    add_settings,
    after_with,
    output_folder,
    positive,
    whole,
)
from experiment.config.layers import Layer, user_layers, values_of
from experiment.errors import InputError
from experiment.run.cores import cores
from experiment.sweep import definition, space
from experiment.sweep.definition import MAX_TRIALS, Definition
from experiment.sweep.local_crew import LocalCrew
from experiment.sweep.subject import Settings, Subject, seeds_of
from experiment.terminal import note

if TYPE_CHECKING:
    from experiment.sweep.conducting import Ending

EXAMPLES = (
    "sweep lr.yaml with env=Acrobot-v1 seeds=3",
    "sweep lr.yaml --trials 100 --workers 4",
    "sweep lr.yaml --ray auto --gpus 1",
)
_LEAST_CONFIRMATION = 5
_BYTES_PER_WORKER = 2**30


class Request(NamedTuple):
    definition: Definition
    name: str
    base: Settings
    subject: Subject
    seeds: int
    """In each trial."""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="YAML or JSON")
    add_settings(parser)
    parser.add_argument("-n", "--name", help="by default the file's `name`, or else its own name")
    parser.add_argument(
        "--trials", type=positive, metavar="N", help="in all, in the place of run_cap"
    )
    parser.add_argument(
        "--confirm",
        type=whole,
        metavar="N",
        help=f"fresh seeds for the winner; by default `seeds`, and at least {_LEAST_CONFIRMATION}",
    )
    parser.add_argument("--out", metavar="FOLDER", help="for the results; by default sweeps/NAME")
    crews.add_crew_options(parser, "as many as fill the cores; one for an outside program")


def run(args: Namespace) -> int:
    ending = searched(args)
    from experiment.commands.sweep_report import report

    return report(ending, args)


@contextmanager
def requested(args: Namespace) -> Iterator[Request]:
    """What the arguments ask for. The subject has still to be checked."""
    crews.check_crew_options(args)
    if (args.trials or 0) > MAX_TRIALS or (args.confirm or 0) > 10_000:
        raise InputError(f"--trials is at most {MAX_TRIALS:,}, and --confirm 10,000.")
    output_folder(args.out or "sweeps")
    path = Path(args.file).expanduser()
    wanted, layers = definition.read(path), user_layers(after_with(args.settings))
    if wanted.method == "grid":
        space.cells(wanted.of_trial)
    group = values_of(layers).get("group")
    layers = [Layer(o, {k: x for k, x in values.items() if k != "group"}) for o, values in layers]
    base = values_of(layers)
    if wanted.seeds and {*layers[-1].values, *wanted.of_trial} & {"seed", "seeds"}:
        raise InputError("The file lists the values of seed, so seed and seeds cannot be set too.")
    with closing(_subject(wanted, layers, args.url)) as subject:
        example = subject.settings({name: x.at(0.5) for name, x in wanted.of_trial.items()})
        name = str(args.name or group or wanted.name or path.stem)
        yield Request(wanted, name, base, subject, len(wanted.seeds or seeds_of(example)))


def searched(args: Namespace) -> Ending:
    with ExitStack() as stack:
        wanted, name, base, subject, seeds = stack.enter_context(requested(args))
        cap, outside = args.trials or wanted.run_cap, wanted.is_outside
        if not args.ray:
            size = (
                (1 if outside else _fitting(seeds, cap)) if args.workers is None else args.workers
            )
            crew = stack.enter_context(closing(LocalCrew(size, warms_up=not outside)))
        # The other processes import JAX meanwhile.
        from experiment.sweep import conducting
        from experiment.sweep.driver import Plan
        from observers.notifier import sender

        sender()
        subject.check()
        fresh = max(seeds, _LEAST_CONFIRMATION) if args.confirm is None else args.confirm
        plan = Plan(wanted, subject, cap, fresh, args.url)
        key, sweep = conducting.described(plan, name, base)
        _remark(wanted)
        placed = (
            stack.enter_context(closing(crews.on_ray(args, 1, ships_folder=outside)))
            if args.ray
            else crew
        )
        return conducting.conduct(plan, key, sweep, placed)


def _subject(wanted: Definition, layers: list[Layer], url: str | None) -> Subject:
    if wanted.is_outside:
        from experiment.sweep.outside_subject import Outside

        return Outside(wanted, layers, url)
    from experiment.sweep.own_subject import Training

    return Training(wanted, layers, url)


def _fitting(seeds: int, cap: int | None) -> int:
    by_memory = psutil.virtual_memory().available // _BYTES_PER_WORKER
    return max(1, min(-(-cores() // seeds), by_memory, cap or MAX_TRIALS))


def _remark(wanted: Definition) -> None:
    metric = wanted.metric
    if metric and "goal" not in metric.model_fields_set:
        note(f"metric has no goal, so {metric.name} is minimised, as Weights & Biases would.")
    if wanted.seeds:
        note(f"Each trial is the mean over all {len(wanted.seeds)} values of seed.")
    if wanted.entity or wanted.project:
        note("entity and project are stored as labels. Nothing is sent to Weights & Biases.")
