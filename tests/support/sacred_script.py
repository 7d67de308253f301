"""An ordinary Sacred experiment. Usage: sacred_script.py stock|ours URL ok|fail|queue"""

import sys
from pathlib import Path

import numpy as np
from pymongo import MongoClient

from mongo.store import Store
from observers.recorder import Recorder

from sacred import Experiment
from sacred.observers import MongoObserver

ex = Experiment("plain", save_git_info=False)
ex.add_config(lr=0.1, shape=(2, 3), seed=7, outcome="ok")


@ex.main
def main(_run, outcome):
    print("hello")
    for step, value in enumerate([1, 2.5, float("nan"), 4]):
        _run.log_scalar("loss", value, 10 * step)
    for step, value in ((0, 1), (0, 2), (5, 3)):
        _run.log_scalar("count", value, step)
    _run.info["note"] = {"a": [1, 2]}
    Path("table.csv").write_text("a,b\n1,2\n")
    _run.add_artifact("table.csv")
    _run.add_resource("table.csv")
    if outcome == "fail":
        raise ValueError("on purpose")
    return np.float32(0.5)


if __name__ == "__main__":
    kind, url, outcome = sys.argv[1:]
    client = MongoClient(url)
    name = client.get_default_database().name
    ex.observers.append(
        Recorder(Store(url)) if kind == "ours" else MongoObserver(client=client, db_name=name)
    )
    ex.run(
        config_updates={"outcome": outcome},
        options={"--queue": outcome == "queue", "--capture": "sys"},
    )
