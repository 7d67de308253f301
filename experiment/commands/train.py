"""Train reinforcement-learning agents in JAX, and record every run in MongoDB."""

from argparse import ArgumentParser, Namespace

from experiment.commands.shared import add_settings, after_with
from experiment.commands.summary import print_outcomes
from experiment.config.layers import user_layers
from experiment.errors import InputError
from experiment.run.jobs import job_from
from experiment.run.launch import Options, launch

EXAMPLES = (
    "with env=Pendulum-v1 seeds=8 algo.lr=1e-3 group=base",
    "with my.yaml dev",
    "with warm_start=12 warm_start.parts=[actor]",
)


def configure(parser: ArgumentParser) -> None:
    add_settings(parser)
    parser.add_argument("-c", "--comment", help="store this remark with the runs")
    parser.add_argument("-n", "--name", help="the experiment's name; by default the algorithm's")
    for flags, meaning in (
        (("-q", "--queue"), "record the runs as QUEUED, for a worker"),
        (("-u", "--unobserved"), "record nothing"),
        (("-e", "--enforce_clean", "--enforce-clean"), "refuse to run uncommitted code"),
        (("-D", "--pdb"), "train inline, and open the debugger at an exception"),
        (("--inline",), "train in this process, for debuggers and profilers"),
    ):
        parser.add_argument(*flags, action="store_true", help=meaning)


def run(args: Namespace) -> int:
    if args.queue and args.unobserved:
        raise InputError("-q records runs and -u records nothing, so give only one of them.")
    job = job_from(user_layers(after_with(args.settings)), args.url, trains=not args.queue)
    options = Options(
        url=args.url,
        name=args.name,
        comment=args.comment,
        queue=args.queue,
        unobserved=args.unobserved,
        enforce_clean=args.enforce_clean,
        inline=args.inline,
        debug=args.pdb,
        progress_on_stderr=args.json,
    )
    outcomes, exit_status = launch(job, options)
    print_outcomes(outcomes, as_json=args.json)
    return exit_status
