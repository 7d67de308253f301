"""Sweeps and batches of Rollbook's own training."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from support.cli import ENVS, SIMULATORS, TINY, bits, call, refused, train
from support.records import record
from support.sweeps import states, sweep, written

import analysis
from mongo.store import Store

SHORT = (*TINY, "steps=640")
RATES = {"algo": {"parameters": {"lr": {"values": [1e-3, 1e-2, 1e-1]}}}}


def test_a_trial_is_what_its_command_and_the_best_file_give(store):
    file = written(parameters=RATES, metric={"name": "loss/value", "goal": "minimize"})
    result = sweep(file, "--confirm=2", "with", *SHORT, "seeds=2", "group=rates")
    best = result["best"]
    assert states(result) == ["COMPLETED"] * 3
    assert best["score"] == min(each["score"] for each in result["trials"])
    last = analysis.load(f"rates/{best['number']}").metrics("loss/value").groupby("run_id").last()
    assert best["scores"] == last["loss/value"].tolist()
    assert result["confirmation"]["seeds"] == [2, 3]
    repeated = train(*shlex.split(best["command"].partition(" with ")[2]))
    assert list(map(bits, repeated)) == list(map(bits, best["run_ids"]))
    (fresh,) = train(result["files"]["config"], "seed=3", "seeds=1")
    assert bits(fresh) == bits(result["confirmation"]["run_ids"][1])


def test_a_warm_worker_traces_once_and_keeps_no_simulator_of_an_earlier_trial(store):
    Path("net.py").write_text(
        "import flax.linen as nn\n"
        "class Torso(nn.Module):\n"
        "    def __call__(self, x):\n"
        "        print('tracing')\n"
        "        return x\n"
    )
    base = (*SHORT, f"env={SIMULATORS}:Limited", "env.kwargs.limit=7", "net=net.py:Torso")
    result = sweep(written(parameters=RATES), "--workers=1", "--confirm=0", "with", *base)
    assert ["tracing" in run.output for run in analysis.load()] == [True, False, False]
    assert bits(result["trials"][2]["run_ids"][0]) == bits(train(*base, "algo.lr=0.1")[0])


def test_pruning_stops_runs_early(store):
    rule = {"type": "hyperband", "min_iter": 2, "eta": 2}
    space = {"algo.lr": {"values": [1e-2, 1e-9]}, "steps": {"value": 10**9}}
    base = (*TINY, "steps=1.5e5", "eval.every=5e3", "seeds=2")
    file = written(parameters=space, early_terminate=rule)
    result = sweep(file, "--workers=1", "--confirm=0", "with", *base)
    assert states(result) == ["COMPLETED", "PRUNED"]
    assert analysis.load_sweep().table()["env_steps"][2] < 2 * 1.5e5


def test_bad_settings_are_refused_before_anything_is_written(store, db):
    for content, cause in [
        ({"parameters": {"learning_rate": {"values": [0.1]}}}, "Did you mean algo.lr"),
        ({"parameters": {"algo.gamma": {"values": [0.9, 1.5]}}}, "algo.gamma must be at most 1"),
        ({"parameters": RATES, "metric": {"name": "loss/valeu"}}, "Did you mean loss/value"),
    ]:
        assert cause in refused("sweep", written(**content), "with", *SHORT)
    assert db.list_collection_names() == []


def batch(**commands):
    jobs = [{"name": name, "command": command} for name, command in commands.items()]
    Path("b.json").write_text(json.dumps({"jobs": jobs}))
    return "batch", "b.json", "--json"


@pytest.mark.slow
def test_a_batch_runs_in_order_and_a_rerun_does_only_what_is_left(store, db):
    short = shlex.join(SHORT)
    words = batch(
        base=f"with {short}",
        more=["with", *SHORT, "warm_start=base"],
        tune=f"sweep {written(parameters=RATES)} --trials 1 --confirm 1 --workers 1 with {short}",
        test="evaluate tune --episodes 3",
    )
    first = call(*words).json
    assert [(job["status"], job["run_ids"]) for job in first] == [
        ("COMPLETED", [n]) for n in (1, 2, 4, 4)
    ]
    assert analysis.load("more")[0].parents.ids == [1]
    db.runs.update_one({"_id": 2}, {"$set": {"status": "INTERRUPTED"}})
    second = call(*words).json
    assert [job["status"] for job in second] == ["SKIPPED", "COMPLETED", "SKIPPED", "SKIPPED"]
    assert [job["result"] for job in second] == [job["result"] for job in first]
    assert db.runs.count_documents({}) == 4
    changed = batch(base=f"with {short} algo.lr=0.01", more=["with", *SHORT, "warm_start=base"])
    assert [job["run_ids"] for job in call(*changed).json] == [[5], [6]]


def test_a_batch_checks_every_job_before_the_first_runs(store, db):
    good = f"with {shlex.join(SHORT)}"
    for bad, cause in [
        ("with algo.lrr=1", "job bad: There is no key algo.lrr"),
        ("evaluate good with env.kwargs.gravty=1", "gravty"),
        ("evaluate nothing", "no group named nothing"),
        ("rm 1 --yes", "cannot be rm"),
        ("sweep missing.yaml", "missing.yaml"),
    ]:
        assert cause in refused(*batch(good=good, bad=bad))
    assert db.list_collection_names() == []


@pytest.mark.slow
def test_a_colleague_gets_a_sweep_and_its_code_in_an_archive(store, new_url, monkeypatch):
    Path("mine.py").write_text(ENVS.read_text())
    base = (*SHORT, "env=mine.py:Constant", "group=rates")
    sweep(written(parameters=RATES), "--workers=1", "--confirm=2", "with", *base)
    ours, score = analysis.load_sweep(), call("evaluate", 1, "--json").json["mean"]
    (direct,) = train(*base[:-1])
    assert "different code" not in str(analysis.compare(direct, "rates/1").notes)
    call("export", "sweep=rates", "--out=runs.zip")

    other = Store(new_url())
    record(other, [0.0])
    other.db.sweeps.insert_one({"_id": "rates", "id": "another"})
    monkeypatch.setenv("ROLLBOOK_MONGO_URL", other.url)
    Path("mine.py").unlink()
    for name in [name for name in sys.modules if name.startswith("rollbook_user_")]:
        monkeypatch.delitem(sys.modules, name)
    for _ in range(2):
        call("import", "runs.zip")
    theirs = analysis.load_sweep("rates-2")
    assert (theirs.score, theirs.best.parameters) == (ours.score, ours.best.parameters)
    assert (theirs.runs.ids, analysis.load("rates-2/1").ids) == ([2, 3, 4], [2])
    assert len(analysis.load("sweep=rates-2")) == other.db.runs.count_documents({}) - 1 == 5
    assert "mine.py is not here" in refused("evaluate", 2)
    assert call("evaluate", 2, "--yes", "--json").json["mean"] == score
