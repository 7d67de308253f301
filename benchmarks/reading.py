"""Time `analysis` beside incense, on our records and on a database as stock Sacred leaves it.

python benchmarks/reading.py [--runs 1000]
"""

import argparse
import json
import os
import resource
import sys
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import psutil
from harness import print_header, print_machine, print_row, private_home, timed

import analysis
from analysis.notebooks import import_incense
from mongo import creating, series, views
from mongo.records import Attempt, Code, Launch
from mongo.series import Points
from mongo.store import Store

METRICS, POINTS, TABLE_RUNS = 20, 500, 30_000


def fill_runs(store: Store, count: int, *, ours: bool) -> None:
    from experiment.config.resolve import resolve

    now, config = datetime.now(UTC), resolve([]).config.recorded()
    code = Code({f"experiment/file{n}.py": bytes(n) for n in range(85)}, {}, ["jax==1"] * 40)
    run = creating.new_run(Launch({"name": "ppo"}, code, "train", {}, {}, now, False), "owner")
    run["rollbook"]["attempts"] = [Attempt("a", 0, now, "start", "current", {})._asdict()]
    run |= {"status": "COMPLETED", "result": 1.0, "stop_time": now + timedelta(seconds=9)}
    if ours:
        creating.prepare(store)
    else:
        del run["rollbook"]
    store.db.runs.insert_many(
        run | {"_id": n, "config": config | {"seed": n}} for n in range(1, count + 1)
    )


def fill_metrics(ours: Store, stock: Store, count: int, kind: str = "float32") -> None:
    """The same numbers in both. Stock Sacred's database has no index on them."""
    rng, steps = np.random.default_rng(0), np.arange(1, POINTS + 1) * 512
    times = np.datetime64("2027-01-01", "ms") + steps
    for run_id in range(1, count + 1):
        drawn = {
            f"metric{n:02}": Points(steps, rng.random(POINTS, kind).astype(float), times)
            for n in range(METRICS)
        }
        chunks = (c for name, points in drawn.items() for c in series.packed(name, "a", 0, points))
        ours.db.metric_chunks.insert_many({"run_id": run_id, **chunk} for chunk in chunks)
        views.refresh(ours, {run_id: 1})
        stock.db.metrics.insert_many(ours.db.metrics.find({"run_id": run_id}, {"attempts": 0}))


def with_incense(url: str) -> pd.DataFrame:
    incense = import_incense()
    experiments = incense.ExperimentLoader(url, Store(url).db.name, unpickle=False).find_all()
    frames = {each.id: pd.DataFrame(each.metrics) for each in experiments}
    return pd.concat(frames, names=["run_id"]).reset_index()


READERS = {
    "analysis": lambda url: analysis.load(url=url).metrics(),
    "incense": with_incense,
    "table": lambda url: analysis.load(url=url).table(),
}


def read(reader: str, url: str) -> None:
    """In a process of its own, after its imports, so that the peak memory is the reader's."""
    import_incense() if reader == "incense" else __import__("analysis.runs")
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    frame = READERS[reader](url)
    seconds = time.perf_counter() - started
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    numbers = frame.select_dtypes("number").sort_index(axis=1)
    checksum = int(pd.util.hash_pandas_object(numbers, index=False).sum())
    memory = grown / frame.memory_usage().sum()
    print(json.dumps({"seconds": seconds, "memory": memory, "checksum": checksum}))


def best(reader: str, store: Store, tries: int) -> dict:
    results = (
        timed([sys.executable, __file__, "--read", reader], READ_URL=store.url).result
        for _ in range(tries)
    )
    return min(results, key=lambda result: result["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument(
        "--values",
        choices=("float32", "float64"),
        default="float32",
        help="training measures float32",
    )
    parser.add_argument("--read", help=argparse.SUPPRESS)
    parser.add_argument("--fill", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.read:
        return read(args.read, os.environ["READ_URL"])
    if args.fill:
        ours, stock, wide = stores()
        fill_runs(ours, args.runs, ours=True)
        fill_runs(stock, args.runs, ours=False)
        fill_metrics(ours, stock, args.runs, args.values)
        fill_runs(wide, TABLE_RUNS, ours=True)
        return print("null")
    print_machine()
    with private_home():
        # In another process, since a child's peak memory starts at its parent's.
        timed([sys.executable, __file__, "--fill", *sys.argv[1:]])
        ours, stock, wide = stores()
        print_header("Database", "analysis, s", "incense, s", "Ratio", "Equal", "Peak / frame")
        for name, store in (("Rollbook's", ours), ("Stock Sacred's", stock)):
            mine, theirs = best("analysis", store, 3), best("incense", store, 1)
            ratio, equal = (
                theirs["seconds"] / mine["seconds"],
                mine["checksum"] == theirs["checksum"],
            )
            print_row(
                name,
                f"{mine['seconds']:.2f}",
                f"{theirs['seconds']:.1f}",
                f"{ratio:.0f}×",
                equal,
                f"{mine['memory']:.1f}",
            )
        print(f"\ntable() of {TABLE_RUNS:,} runs: {best('table', wide, 3)['seconds']:.2f} s")
    return None


def stores() -> list[Store]:
    url = Store().url
    return [Store(url.replace("/rollbook?", f"/{name}?")) for name in ("ours", "stock", "wide")]


if __name__ == "__main__":
    main()
