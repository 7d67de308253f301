"""Time the commands and `analysis` on 10 runs, on 30,000, and on one of 100 million steps.

python benchmarks/commands.py [WORD ...]     # only the rows that hold one of these words

One short run is trained. The records are copies of it, with other settings and made-up curves.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

import numpy as np
from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed

import analysis
from mongo import creating, series
from mongo.series import Points
from mongo.store import Store

PATIENCE_SECONDS = 90
SIZES = {"10 runs": (10, 10, 3), "30,000 runs": (30_000, 10, 3), "100M steps": (1, 195_313, 16)}
"""Runs, points in each metric, and metrics. PPO logs 195,313 points in 100 million steps."""
COMMANDS = (
    *("ls", "ls --all", "ls --sort=-result", "show 1", "diff 1 latest", "compare a b"),
    *("plot --by group --out a.png", "report --by group --out a.html", "export --out a.csv"),
    *(
        "export --metrics --out b.csv",
        "export --metrics --out a.parquet",
        "export 1-1000 --out a.zip",
    ),
    *("import a.zip", "rm --yes status=COMPLETED"),
)
CALLS = {
    "runs.table()": lambda runs: runs.table(),
    "runs.metrics()": lambda runs: runs.metrics(),
    "runs.curves(...)": lambda runs: runs.curves("eval/return"),
    "runs.groups()": lambda runs: runs.groups(),
    "runs.learning()": lambda runs: runs.learning(),
    "for run in runs": lambda runs: [run.config for run in runs],
}


def varied(config: dict, n: int) -> dict:
    """Five seeds of each learning rate, which are dealt out over ten groups."""
    algo = config["algo"] | {"lr": 1e-3 / (1 + n // 5)}
    return config | {"seed": n % 5, "group": "abcdefghij"[n // 5 % 10], "algo": algo}


def fill(store: Store, model: Store, runs: int, points: int, metrics: int) -> None:
    creating.prepare(store)
    for name in ("fs.files", "fs.chunks"):
        store.db[name].insert_many(model.db[name].find())
    run, draws = model.db.runs.find_one(), np.random.default_rng(0)
    run["rollbook"] |= {"checkpoints": [], "env_steps": 512 * points}
    store.db.runs.insert_many(
        run
        | {"_id": n + 1, "result": draws.random(), "artifacts": []}
        | {"config": varied(run["config"], n) | {"steps": 512 * points}}
        for n in range(runs)
    )
    steps, attempt = np.arange(1, points + 1) * 512, run["rollbook"]["attempts"][0]["id"]
    names = [
        "eval/return",
        "train/return",
        "train/updates",
        *(f"loss/{n}" for n in range(metrics)),
    ][:metrics]
    store.db.metric_chunks.insert_many(
        {"run_id": n + 1, **chunk}
        for n in range(runs)
        for name in names
        for chunk in series.packed(
            name,
            attempt,
            0,
            Points(steps, draws.random(points, "f").astype(float), steps.astype("<M8[ms]")),
        )
    )


def command_seconds(words: list[str], url: str) -> str:
    started = time.perf_counter()
    try:
        done = subprocess.run(
            [*ROLLBOOK, *words],
            env=os.environ | {"ROLLBOOK_MONGO_URL": url},
            capture_output=True,
            timeout=PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"> {PATIENCE_SECONDS}"
    return "-" if done.returncode else f"{time.perf_counter() - started:.1f}"


def call_seconds(name: str, url: str) -> str:
    started = time.perf_counter()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(PATIENCE_SECONDS)
    try:
        CALLS[name](analysis.load(url=url))
    except KeyboardInterrupt:
        return f"> {PATIENCE_SECONDS}"
    signal.alarm(0)
    return f"{time.perf_counter() - started:.2f}"


def main() -> None:
    def wanted(row: str) -> bool:
        return any(word in row for word in sys.argv[1:] or [""])

    print_machine()
    with private_home() as home, contextlib.chdir(home):
        timed([*ROLLBOOK, "--json", "with", "dev"])
        model, urls = Store(), []
        for n, size in enumerate(SIZES.values()):
            urls.append(model.url.replace("/rollbook?", f"/size{n}?"))
            fill(Store(urls[-1]), model, *size)
        print_header("Seconds", *SIZES)
        for name in filter(wanted, CALLS):
            call_seconds(name, urls[0])  # For the imports.
            print_row(f"`{name}`", *(call_seconds(name, url) for url in urls))
        for row in filter(wanted, COMMANDS):
            cells = []
            for n, url in enumerate(urls):
                target = url.replace("/size", "/empty") if row.startswith("import") else url
                cells.append(command_seconds(row.replace("a.zip", f"{n}.zip").split(), target))
            print_row(f"`{row}`", *cells)


if __name__ == "__main__":
    main()
