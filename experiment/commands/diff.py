"""Show how two runs differ in config, packages and sources."""

from argparse import ArgumentParser, Namespace

from analysis.differences import difference
from experiment.terminal import print_json, print_table, say
from mongo.opening import open_run

EXAMPLES = ("diff 12 latest",)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs=2, metavar="RUN", help="an id, or latest")


def run(args: Namespace) -> None:
    (store, first), (_, second) = (open_run(args.url, each) for each in args.runs)
    found = difference(store, first, second)
    if args.json:
        print_json(found)
        return
    for kind, pairs in (("setting", found.config), ("package", found.packages)):
        if pairs:
            # In full, since the difference may lie in the last digit.
            rows = [
                (key, *(repr(x) if isinstance(x, float) else x for x in pair))
                for key, pair in pairs.items()
            ]
            print_table((kind, f"run {first.id}", f"run {second.id}"), rows)
            say()
    for patch in found.sources.values():
        say(f"{patch}\n")
    if same := [name for name, each in found._asdict().items() if not each]:
        say(f"The same in both: {', '.join(same)}.")
