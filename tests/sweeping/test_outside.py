"""Sweeps over an outside program, which also show what the driver does with any trial."""

import json
import signal
import statistics
import sys
from pathlib import Path

import pytest
from support.cli import Process, call, has_ended, refused, wait_for
from support.sweeps import PROGRAM, outside, states, sweep

import analysis

CHEAP = ("--confirm=0", "--workers=2")


def values(**lists):
    return {name: {"values": each} for name, each in lists.items()}


def test_a_program_gets_its_flags_as_text_and_its_output_is_recorded(store):
    hostile = "$(touch pwned); 'a b'"
    file = outside(
        parameters=values(x=[1, 2]) | {"note": {"value": hostile}},
        flags={"note": "--my-note"},
        prepare=[sys.executable, "-c", "open('prepared', 'a').write('x')"],
    )
    result = sweep(file, "--confirm=2", "with", "reports=3", "seeds=2")
    assert (result["score"], result["confirmation"]["seeds"]) == (2, [2, 3])
    run = analysis.load(result["trials"][0]["run_ids"])[1]
    arguments = json.loads(run.output.splitlines()[0].removeprefix("arguments"))
    assert arguments == ["--reports=3", "--x=1", f"--my-note={hostile}", "--seed=1"]
    assert run.metrics()[["step", "score"]].values.tolist() == [[0, 1], [10, 1], [20, 1]]
    assert (run.info["exit_code"], run.attempts[0].exit_code, run.result) == (0, 0, 1)
    assert list(run.sources) == [str(PROGRAM)]
    assert sweep(file, "--confirm=2", "with", "reports=3", "seeds=2") == result
    assert (Path("prepared").read_text(), Path("pwned").exists()) == ("x", False)
    assert "not trained by Rollbook" in refused("resume", 1)
    assert "--my-note" in call("show", 1).out


def test_a_failure_is_never_a_score_and_a_grid_repeats_only_what_failed_or_is_new(store):
    modes = ["crash", "silent", "nan", "hang", "fine"]
    file = outside(parameters=values(mode=modes), timeout_seconds=1.5)
    trials = sweep(file, *CHEAP)["trials"]
    assert [each["score"] for each in trials] == [None] * 4 + [0]
    causes = ["status 3. out of memory", "did not report score", "is nan", "timeout_seconds"]
    assert all(cause in trial["reason"] for cause, trial in zip(causes, trials, strict=False))
    assert analysis.load(trials[0]["run_ids"])[0].info["exit_code"] == 3
    Path("mended").touch()
    outside(parameters=values(mode=["crash", "fine", "new"]))
    again = sweep(file, *CHEAP)
    assert states(again) == ["COMPLETED"] * 3
    assert [each["run_ids"] for each in again["trials"]] == [[7], [5], [6]]


def test_repeated_failures_and_a_failed_preparation_stop_the_sweep(store, db):
    space = {"x": {"min": 0.0, "max": 1.0}}
    file = outside(method="random", parameters=space, max_failures=3)
    stopped = call("sweep", file, "with", "mode=crash", status=1)
    assert "3 trials in a row have failed" in stopped.err
    assert db.runs.count_documents({"status": {"$in": ["QUEUED", "RUNNING"]}}) == 0
    before = db.runs.count_documents({})
    file = outside("other.json", parameters=values(x=[1]), prepare=["false"])
    assert "prepare exited with status 1" in call("sweep", file, status=1).err
    assert db.runs.count_documents({}) == before <= 5


@pytest.mark.slow
def test_on_pure_noise_the_confirmed_score_shows_no_gain(store):
    file = outside(method="bayes", run_cap=25, parameters={"x": {"min": 0.0, "max": 1.0}})
    result = sweep(file, "--workers=1", "--confirm=16", "with", "noise=1")
    assert result["best"]["score"] > 1
    assert abs(result["score"]) < 0.9  # 3.6 standard errors.
    assert result["score"] == statistics.fmean(result["confirmation"]["scores"])
    assert {seed for each in result["trials"] for seed in each["seeds"]} == {0}
    assert min(result["confirmation"]["seeds"]) == 1


def test_the_goal_is_to_minimise_by_default_and_a_target_ends_the_search(store):
    file = outside(
        parameters=values(x=list(range(9, -30, -1))), metric={"name": "score", "target": 7}
    )
    result = sweep(file, "--confirm=0")
    assert result["goal"] == "minimize"
    assert 3 <= states(result).count("COMPLETED") <= 5


def test_a_poor_trial_is_stopped_across_its_seeds_and_analysis_loads_the_sweep(store):
    rule = {"type": "hyperband", "min_iter": 2, "eta": 2}
    file = outside(parameters=values(x=[5, 1, 6, 2], idle=["$a$"]), early_terminate=rule)
    # Otherwise one seed of a poor trial could end before the other has reported.
    result = sweep(file, *CHEAP, "with", "seeds=2", "reports=20", "pause=0.02", "stalls_below=3")
    assert states(result) == ["COMPLETED", "PRUNED"] * 2
    found = analysis.load_sweep("s")
    table = found.table()
    assert table.index.tolist() == [3, 1, 4, 2]
    assert table["env_steps"][[2, 4]].max() < table["env_steps"][[1, 3]].min() == 380
    assert {run.status for run in analysis.load("s/2")} == {"INTERRUPTED"}
    assert (found.best.parameters["x"], found.score, len(analysis.load("sweep=s"))) == (6, None, 8)
    assert found.importances().to_dict() == {"x": 1}
    assert Path(result["files"]["plot"]).read_bytes().startswith(b"\x89PNG")
    with pytest.raises(analysis.InputError, match="no sweep named t"):
        analysis.load_sweep("t")


@pytest.mark.slow
def test_the_parameter_that_matters_is_the_important_one(store):
    space = {name: {"min": 0.0, "max": 1.0} for name in ("idle", "x")}
    result = sweep(outside(method="random", run_cap=24, parameters=space), *CHEAP)
    assert result["importances"]["x"] > 0.7


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_program_ends_with_its_driver_and_starts_over(store, db, number, tmp_path):
    file = outside(parameters=values(x=[1]), early_terminate={"type": "hyperband", "min_iter": 1})
    words = ("sweep", file, "--confirm=0", "with", "mode=hang")
    driver = Process(*words)
    wait_for(lambda: db.metric_chunks.count_documents({}) and len(driver.children(True)) == 3)
    assert "running already" in refused(*words)
    family = driver.children(recursive=True)
    driver.send_signal(number)
    driver.finish(128 + number if number == signal.SIGTERM else -number)
    wait_for(lambda: all(map(has_ended, family)), 10)
    assert analysis.load(1)[0].status == ("QUEUED" if number == signal.SIGTERM else "DEAD")
    Path("go-on").touch()
    assert sweep(*words[1:])["trials"][0]["run_ids"] == [1]
    assert analysis.load(1).metrics()["score"].tolist() == [1]
    assert list((tmp_path / "home" / "unsent").iterdir()) == []


def test_bad_input_is_refused_before_anything_is_written(store, db):
    x = values(x=[1])
    for content, words, cause in [
        ({"program": "train.py"}, (), "no file train.py"),
        ({"command": ["no-such-program", "${args}"]}, (), "no-such-program"),
        ({"command": ["true", "${arg}"]}, (), "Did you mean args"),
        ({"command": ["true"]}, (), "would get no parameters"),
        ({"command": ["true", "${args}", "${envvar:UNSET_HERE}"]}, (), "UNSET_HERE"),
        ({"command": ["true", "${args}", "--token=a1b2c3d4e5"]}, (), "secret"),
        ({"flags": {"y": "--y"}}, (), "flags names y"),
        ({}, ("with", "big=99999999999999999999"), "18 digits"),
        ({}, ("with", "x=2"), "x is searched"),
        ({}, ("with", "seeds=0"), "seeds must be"),
        ({}, ("--gpus=1",), "need --ray"),
        ({}, ("--out=s.json/in",), "must be a folder"),
    ]:
        assert cause in refused("sweep", outside(parameters=x, **content), *words)
    assert db.list_collection_names() == []


def test_cells_that_keep_failing_neither_win_nor_stop_a_rerun(store):
    file = outside(parameters=values(mode=["null", "fine", "bare"]), max_failures=2)
    for _ in range(2):
        result = sweep(file, "--confirm=1")
        assert (states(result), result["score"]) == (["FAILED", "COMPLETED", "FAILED"], 0)


def test_a_random_search_repeats_its_trials_if_none_worked_or_runs_were_removed(store):
    file = outside(method="random", run_cap=2, parameters={"x": {"min": 0.0, "max": 1.0}})
    failed = sweep(file, *CHEAP, "with", "mode=crash", status=1)["trials"]
    Path("mended").touch()
    mended = sweep(file, *CHEAP, "with", "mode=crash")["trials"]
    assert [each["score"] for each in mended] == [each["parameters"]["x"] for each in failed]
    call("rm", 4, "--yes")
    assert [x["run_ids"] for x in sweep(file, *CHEAP, "with", "mode=crash")["trials"]] == [[3], [5]]


def test_listed_seeds_are_averaged_and_a_variable_stays_out_of_the_record(store, monkeypatch):
    monkeypatch.setenv("WHERE", "a-private-place")
    command = ["${interpreter}", "${program}", "--at=${envvar:WHERE}", "${args}"]
    file = outside(parameters=values(x=[1], seed=[42, 7]), command=command)
    result = sweep(file, "--confirm=1")
    assert ([x["seeds"] for x in result["trials"]], result["confirmation"]["seeds"]) == (
        [[42, 7]],
        [43],
    )
    assert '"--at=[redacted]", "--x=1", "--seed=7"' in analysis.load(2)[0].output


def test_a_program_behind_a_wrapper_gets_time_to_end(store):
    Path("slow.py").write_text(
        "import signal, sys, time\n"
        "def save(*_): time.sleep(0.3); open('saved', 'w'); sys.exit()\n"
        "signal.signal(signal.SIGTERM, save); time.sleep(60)\n"
    )
    command = ["sh", "-c", f"{sys.executable} slow.py; true", "${args}"]
    sweep(outside(parameters=values(x=[1]), command=command, timeout_seconds=2), status=1)
    assert Path("saved").exists()


def test_removing_every_run_forgets_the_sweep_and_other_settings_make_another(store):
    file = outside(parameters=values(x=[1]))
    assert sweep(file, "--confirm=0")["name"] == "s"
    assert sweep(file, "--confirm=0", "with", "y=1")["name"] == "s-2"
    call("rm", "sweep=s", "--yes")
    assert sweep(file, "--confirm=0")["trials"][0]["run_ids"] == [3]
