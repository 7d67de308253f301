"""Say whether each later group of runs scores higher or lower than the first, with an interval.

Given one selector, it compares the groups within it. Notes name every run that was left out.
"""

from argparse import ArgumentParser, Namespace

from experiment.commands.shared import RUNS_HELP, add_grouping, load_runs
from experiment.errors import InputError
from experiment.terminal import print_json, say

EXAMPLES = (
    "compare base tuned",
    "compare 1-8 9-16 --metric train/return",
    "compare lrs --by algo.lr",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUNS", help=RUNS_HELP)
    parser.add_argument("--metric", help="score by this metric's last value, not by the result")
    parser.add_argument("--confidence", type=float, default=0.95, help="by default 0.95")
    add_grouping(parser)


def run(args: Namespace) -> None:
    from analysis.comparison import compare

    selected = [{selector: load_runs(args.url, selector)} for selector in args.runs]
    if len(selected) == 1:
        selected = [selected[0][args.runs[0]].groups(args.by)]
    elif args.by:
        raise InputError("--by splits one selection of runs, so give it only one.")
    comparison = compare(*selected, metric=args.metric, confidence=args.confidence)
    if args.json:
        print_json(comparison.as_dict())
    else:
        say(repr(comparison))
