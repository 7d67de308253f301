"""Our records beside those of Sacred's own observer."""

import gridfs
import numpy as np
import pytest
from support.cli import TINY, train

import analysis
from analysis import notebooks
from mongo.store import Store
from observers.recorder import Recorder

from sacred import Experiment


def contents(url):
    """A run's document, with what its ids point to in the place of the ids, and without times."""
    db = Store(url).db
    (run,), fs = db.runs.find(), gridfs.GridFS(db)

    def file(file_id):
        return fs.get(file_id).read()

    metrics = {str(each["_id"]): each for each in db.metrics.find()}
    links = {each["name"]: metrics[each["id"]] for each in run["info"].pop("metrics")}
    return run | {
        "metrics": {
            name: (
                x["run_id"],
                x["name"],
                x["steps"],
                repr(list(map(float, x["values"]))),
                [type(t) for t in x["timestamps"]],
            )
            for name, x in links.items()
        },
        "experiment": run["experiment"]
        | {"sources": [(n, file(i)) for n, i in run["experiment"]["sources"]]},
        "artifacts": [
            (x["name"], fs.get(x["file_id"]).filename, file(x["file_id"])) for x in run["artifacts"]
        ],
        **{name: type(run[name]) for name in ("start_time", "stop_time", "heartbeat")},
    }


@pytest.mark.parametrize("outcome", ["ok", "fail"])
def test_one_experiment_gives_the_same_document_under_both_observers(
    new_url, sacred_script, outcome
):
    urls = {kind: new_url() for kind in ("stock", "ours")}
    for kind, url in urls.items():
        sacred_script(kind, url, outcome)
    stock, ours = map(contents, urls.values())
    assert ours.keys() - stock.keys() <= {"rollbook", "result"}
    # Sacred's observer prints a line of its own.
    assert stock.pop("captured_out").startswith(ours["captured_out"])
    assert ours["captured_out"] == "hello\n" or outcome == "fail"
    assert ours["experiment"].pop("import_paths") == []
    assert {key: ours[key] for key in stock} == stock


def test_one_recorder_serves_many_runs_and_loses_nothing_odd(store):
    experiment = Experiment("many", interactive=True, save_git_info=False)
    experiment.observers.append(Recorder())

    @experiment.main
    def main(_run):
        _run.log_scalar("phase", "warm", 0.5)
        _run.log_scalar("score", 1.5, 3)
        _run.info["big"] = 2**70

    assert [experiment.run(options={"--capture": "no"})._id for _ in range(2)] == [1, 2]
    for run in analysis.load():
        assert (run.status, run.metrics()["score"].tolist()) == ("COMPLETED", [1.5])
        assert run.info["other_metrics"] == {"phase": [[0.5, "warm"]]}
        assert str(2**70) in run.info["big"]


def test_incense_reads_a_training_run(store):
    incense = notebooks.import_incense()
    train(*TINY, "steps=640")
    experiment = incense.ExperimentLoader(store.url, store.db.name).find_by_id(1)
    frame = analysis.load(1).metrics("loss/value")
    assert experiment.metrics["loss/value"].to_dict() == dict(
        zip(frame["step"], frame["loss/value"], strict=True)
    )
    assert (experiment.config.algo.name, experiment.status) == ("ppo", "COMPLETED")
    assert experiment.artifacts["policy.npz"].content[:2] == b"PK"


def test_our_incense_loader_is_fresh_runs_no_code_and_renders(store, sacred_script, tmp_path):
    for outcome in ("ok", "queue"):
        sacred_script("stock", store.url, outcome)
    loader = analysis.incense_loader()
    assert [each.status for each in loader.find_all()] == ["COMPLETED", "QUEUED"]
    loader.find_by_id(1)
    trap = {"py/reduce": [{"py/function": "os.mkdir"}, {"py/tuple": [str(tmp_path / "ran")]}]}
    store.db.runs.update_one({"_id": 1}, {"$set": {"info.trap": trap}})
    assert "py/reduce" in loader.find_by_id(1).info["trap"]
    run = analysis.load(1)[0]
    assert run.info["trap"] == trap
    assert run.artifacts["table.csv"].render().to_dict("list") == {"a": [1], "b": [2]}
    assert np.isnan(run.incense().metrics["loss"][20])
    assert not (tmp_path / "ran").exists()
