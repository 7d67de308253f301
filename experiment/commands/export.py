"""Write runs to a file.

.csv or .parquet gives a table with a row per run, or with --metrics a row per run and step.
.zip gives an archive of the whole runs, which `import` loads into another database.
"""

from argparse import ArgumentParser, Namespace

from experiment import folders
from experiment.commands import shared
from experiment.errors import InputError

EXAMPLES = (
    "export base --out runs.csv",
    "export base --metrics --out curves.parquet",
    "export 12-20 --out runs.zip",
)
_ARCHIVES = (".zip", ".rollbook")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUNS", help=shared.RUNS_HELP)
    parser.add_argument("-o", "--out", metavar="FILE", required=True)
    parser.add_argument("--metrics", action="store_true", help="a table of all metrics")
    parser.add_argument(
        "--metric", action="append", default=[], help="a table of this metric; may be repeated"
    )


def run(args: Namespace) -> None:
    from analysis import tables
    from mongo import archive

    path = shared.output_path(args.out, (".csv", ".parquet", *_ARCHIVES))
    kind, wants_metrics = path.suffix.lower(), args.metrics or args.metric
    if kind in _ARCHIVES and wants_metrics:
        raise InputError("An archive holds every metric. To choose some, write .csv or .parquet.")
    runs = shared.load_runs(args.url, *args.runs)
    with folders.written_whole(path) as file:
        if kind in _ARCHIVES:
            archive.write(runs.store, runs.ids, file)
        else:
            write = tables.write_csv if kind == ".csv" else tables.write_parquet
            write(runs.metrics(*args.metric) if wants_metrics else runs.table(), file)
    shared.report_file(path, as_json=args.json)
