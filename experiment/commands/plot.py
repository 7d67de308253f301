"""Draw each group's mean learning curve, with its 95% band, into a PNG, PDF or SVG file."""

from argparse import ArgumentParser, Namespace

from experiment import folders
from experiment.commands import shared

EXAMPLES = ("plot base", "plot lrs --by algo.lr --metric train/return --out figure.pdf")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUNS", help=shared.RUNS_HELP)
    shared.add_curve_options(parser)
    parser.add_argument("-o", "--out", metavar="FILE", help="by default a new plot*.png")
    parser.add_argument(
        "--points",
        type=shared.positive,
        default=200,
        help="average each curve into at most this many points",
    )


def run(args: Namespace) -> None:
    import matplotlib

    path = shared.output_path(
        args.out or shared.unused_name("plot", ".png"), (".png", ".pdf", ".svg")
    )
    figure = shared.load_runs(args.url, *args.runs).plot(
        args.metric or "eval/return", args.by, args.points
    )
    # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42}), folders.written_whole(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
    shared.report_file(path, as_json=args.json)
