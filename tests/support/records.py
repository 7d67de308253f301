"""Records with chosen numbers in them, written through the real write path or as Sacred does."""

import secrets
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from experiment.config.layers import nested
from mongo.delivery import deliver
from mongo.outbox import Outbox
from mongo.records import Attempt, Code, Ending, Launch
from mongo.series import Points


def points(values, steps=None):
    steps = np.arange(1, len(values) + 1) if steps is None else np.array(steps)
    return Points(steps, np.array(values, float), np.zeros(len(values), "<M8[ms]"))


def attempt(name, from_step=0):
    return Attempt(name, from_step, datetime.now(UTC), "start", "current", {})


def opened(seeds, config=None, source=b"print(1)\n", parents=()):
    """The outbox of a launch that has just begun."""
    owner = secrets.token_hex(4)
    outbox = Outbox(owner, seeds)
    experiment, code = {"name": "ppo", "base_dir": "/"}, Code({"train.py": source})
    launch = Launch(
        experiment, code, "train", {"hostname": "lab"}, {}, datetime.now(UTC), False, parents
    )
    outbox.create(
        launch, nested({"env.name": "Pong", "steps": 100, "algo.lr": 0.1} | (config or {}))
    )
    for seed in seeds:
        outbox.set_attempts(seed, [attempt(owner)])
    return outbox


def send(store, outbox, folder=Path()):
    return deliver(store, outbox.take({}), folder, all_views=True)


def record(
    store,
    results,
    config=None,
    *,
    first_seed=0,
    status="COMPLETED",
    metrics=None,
    files=(),
    **launch,
):
    """A run for each result. `metrics` holds, by name, the points of each run."""
    seeds = list(range(first_seed, first_seed + len(results)))
    outbox = opened(seeds, config, **launch)
    for position, (seed, result) in enumerate(zip(seeds, results, strict=True)):
        curves = {name: each[position] for name, each in (metrics or {}).items()}
        for name, curve in (curves or {"eval/return": points([0, result or 0], [50, 100])}).items():
            outbox.add_points(seed, name, curve)
        for file in files:
            outbox.add_artifact(seed, file)
        outbox.set_info(seed, {"random_return": 1.0})
        if status != "RUNNING":
            trace = ["ValueError: <b>bad</b>\n"] if status == "FAILED" else None
            outbox.end(seed, Ending(status, datetime.now(UTC), result, trace))
    return sorted(send(store, outbox).run_ids.values())
