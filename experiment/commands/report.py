"""Write one self-contained HTML page with curves, a comparison, failures and settings."""

from argparse import ArgumentParser, Namespace

from experiment import folders
from experiment.commands import shared

EXAMPLES = ("report base tuned --out report.html",)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUNS", help=shared.RUNS_HELP)
    shared.add_curve_options(parser)
    parser.add_argument("-o", "--out", metavar="FILE", help="by default a new report*.html")
    parser.add_argument("--title", help="by default the selection")


def run(args: Namespace) -> None:
    from analysis.report import report

    path = shared.output_path(args.out or shared.unused_name("report", ".html"), (".html", ".htm"))
    title = args.title or ", ".join(args.runs) or "All runs"
    page = report(shared.load_runs(args.url, *args.runs), title, args.metric, args.by)
    folders.write(path, page.encode(errors="replace"))
    shared.report_file(path, as_json=args.json)
