import signal
from pathlib import Path

import pytest
from support.cli import (
    ENDLESS,
    ENVS,
    SIMULATORS,
    TINY,
    Process,
    bits,
    call,
    checkpoint_step,
    refused,
    train,
    wait_for,
)

import analysis
from experiment.config.agents import ALGOS
from mongo.store import Store

ADAPTERS = {"native": f"{ENVS}:KeepsKey", "gymnasium": "gymnasium/Acrobot-v1", "ours": "pricing"}
CASES = [
    (algo, "Pendulum-v1" if algo in ("sac", "td3") else "CartPole-v1")
    for algo in ALGOS
    if algo != "metagenrl"
]  # Its own tests resume a population.
CASES += [
    pytest.param("dqn", env, marks=[pytest.mark.slow] * (env == "pricing"))
    for env in ADAPTERS.values()
]
CONSTANT = ("algo.lr=1e-3", "eval.every=640")


@pytest.mark.parametrize(("algo", "env"), CASES, ids=lambda each: each[-12:])
def test_every_algorithm_and_every_adapter_resumes_exactly_in_a_new_process(store, algo, env):
    halfway = {"ppo": 4, "reinforce": 1}.get(algo, 11)
    small = (
        ["algo.buffer_size=1500", "algo.prioritised=true", "algo.n_steps=3"]
        if algo == "dqn"
        else []
    )
    settings = (
        f"algo={algo}",
        f"env={env}",
        *["net.hidden=[8]"] * (algo != "qtable"),
        "eval.episodes=2",
        "steps=4000",
        *small,
    )
    (whole,), (halves,) = (
        train(*settings),
        train(*settings, f"supervisor.fresh_process_every={halfway}"),
    )
    assert len(analysis.load(halves)[0].attempts) == 2
    assert bits(halves) == bits(whole)


def test_a_simulator_that_is_not_deterministic_makes_the_record_say_so(store):
    noisy = (f"env={SIMULATORS}:Limited", "env.kwargs.noisy=true", "env.kwargs.limit=7", *TINY)
    (run,) = analysis.load(train(*noisy, "steps=128", "supervisor.fresh_process_every=1"))
    assert "The resume is inexact" in run.output
    assert run.metrics("env/inexact_resume")["step"].tolist() == [128]


@pytest.mark.usefixtures("optimised")
def test_100k_extended_to_200k_equals_200k_and_keeps_the_record(db):
    (whole,), (extended,) = train("algo.lr=1e-3", "steps=2e5"), train("algo.lr=1e-3", "steps=1e5")
    before = analysis.load(extended)[0].output
    db.runs.update_one({"_id": extended}, {"$set": {"omniboard.tags": ["keep"], "info.mine": 1}})
    (outcome,) = call("resume", "latest", "with", "steps=2e5", "--json").json
    assert (outcome["id"], outcome["status"]) == (extended, "COMPLETED")
    assert bits(extended) == bits(whole)
    run = analysis.load(extended)[0]
    assert (run.info["mine"], run.config["steps"], "random_return" in run.info) == (
        1,
        200_000,
        True,
    )
    assert run.output.startswith(before)
    assert [(each.reason, each.from_step) for each in run.attempts] == [
        ("start", 0),
        ("resume", 100_352),
    ]
    assert db.runs.find_one({"_id": extended})["omniboard"] == {"tags": ["keep"]}
    views = [
        db.metrics.find_one({"run_id": each, "name": "loss/value"}) for each in (whole, extended)
    ]
    assert views[0]["values"] == views[1]["values"]
    assert (
        db.fs.files.count_documents({"run_id": extended, "filename": {"$regex": "^checkpoint"}})
        == 2
    )


def test_extending_a_schedule_keeps_its_past_even_from_a_damaged_checkpoint(db):
    settings = (*TINY, "steps=600", "algo.lr=linear(0.01,0)")
    (sound,), (damaged,) = train(*settings), train(*settings)
    past = analysis.load(sound).metrics("schedule/lr", "eval/return")
    db.fs.chunks.update_one(
        {"files_id": db.runs.find_one(damaged)["rollbook"]["checkpoints"][-1]["file"]},
        {"$set": {"data": b"x"}},
    )
    shown = call("resume", f"{sound}-{damaged}", "with", "steps=1280").out
    assert f"Run {damaged}'s checkpoint at step 640 is damaged. Going back to the start." in shown
    assert bits(sound) == bits(damaged)
    now = analysis.load(sound).metrics("schedule/lr", "eval/return")
    assert now[:10].equals(past)
    assert now["schedule/lr"][10] == pytest.approx(0.005)
    assert call("reproduce", sound, "--json").json["identical"]


def test_a_damaged_checkpoint_gives_way_to_the_one_before(db):
    (whole,), (run_id,) = (
        train(*TINY, *CONSTANT, "steps=1920"),
        train(*TINY, *CONSTANT, "steps=640"),
    )
    call("resume", run_id, "with", "steps=1280")
    db.fs.chunks.delete_many(
        {"files_id": db.runs.find_one(run_id)["rollbook"]["checkpoints"][-1]["file"]}
    )
    assert (
        "step 1,280 is damaged. Going back to the one at step 640"
        in call("resume", run_id, "with", "steps=1920").out
    )
    assert bits(run_id) == bits(whole)


def test_what_cannot_be_resumed_is_refused_and_left_as_it_is(db):
    train(*TINY, "steps=640")
    db.runs.insert_one({"_id": 2, "status": "FAILED", "config": {"lr": 1}})
    before = list(db.runs.find())
    assert "algo.lr cannot change" in refused("resume", 1, "with", "algo.lr=1")
    assert "steps must be more" in refused("resume", 1, "with", "steps=100")
    assert "whole number" in refused("resume", 1, "with", "steps=1000.5")
    assert "not trained by Rollbook" in refused("resume", 2)
    assert call("resume", 1, "--json").json[0]["status"] == "COMPLETED"
    assert list(db.runs.find()) == before


def test_a_live_run_is_refused_and_a_killed_one_resumes_at_once_from_another_home(db, tmp_path):
    first = Process("with", *ENDLESS)
    wait_for(lambda: checkpoint_step(db))
    assert "still running" in refused("resume", 1)
    assert "still running" in refused("rm", 1, "--yes")
    first.kill()
    first.finish(-signal.SIGKILL)
    assert call("ls", "status=DEAD", "--json").json[0]["status"] == "DEAD"
    assert "steps must be more" in refused("resume", 1, "with", "steps=64")
    steps = analysis.load(1)[0].env_steps + 640
    Process(
        "resume", 1, "with", f"steps={steps}", env={"ROLLBOOK_HOME": str(tmp_path / "other")}
    ).finish()
    run = analysis.load(1)[0]
    assert [each.status for each in run.attempts] == ["DIED", "COMPLETED"]
    assert run.metrics("loss/value")["step"].tolist() == list(range(64, steps + 1, 64))


def test_changed_code_is_named_and_the_choice_is_recorded(store):
    source = ENVS.read_text()
    Path("my.py").write_text(source)
    settings = ("env=my.py:Constant", *TINY, *CONSTANT, "steps=640", "seeds=2")
    Process("with", *settings).finish()
    Path("my.py").write_text(source.replace("1.0, *flags", "2.0, *flags"))
    assert "\n  my.py\n" in refused("resume", "1-2", "with", "steps=1280")
    call("resume", 1, "with", "steps=1280", "--code", "stored")
    Process("resume", 2, "with", "steps=1280", "--code", "current").finish()
    assert [(run.result, run.attempts[-1].code) for run in analysis.load()] == [
        (5, "stored"),
        (10, "current"),
    ]
    assert "+        return state + 1" in call("diff", 1, 2).out
    Path("my.py").unlink()
    assert call("reproduce", 2, "--json").json["identical"]


def test_a_secret_in_the_config_is_not_stored_and_must_be_given_again(db):
    Path("my.py").write_text(
        f"{ENVS.read_text()}\ndef make(api_key):\n    return Constant(len(api_key))\n"
    )
    train("env=my.py:make", "env.kwargs.api_key=abc", *TINY, "steps=64")
    assert "with env.kwargs.api_key=..." in refused("resume", 1, "with", "steps=128")
    assert (
        call("resume", 1, "with", "steps=128", "env.kwargs.api_key=abc", "--json").json[0]["result"]
        == 3
    )
    assert db.runs.find_one()["config"]["env"]["kwargs"] == {"api_key": "[redacted]"}


def test_an_imported_run_resumes_exactly_once_it_is_trusted(store, new_url):
    (whole,), (half,) = train(*TINY, *CONSTANT, "steps=1280"), train(*TINY, *CONSTANT, "steps=640")
    call("export", half, "--out", "run.zip")
    call("import", "run.zip", "-m", other := new_url())
    for command in ("resume", "reproduce"):
        assert "--yes" in refused(
            command, 1, "-m", other, *(["with", "steps=1280"] if command == "resume" else [])
        )
    call("resume", 1, "with", "steps=1280", "-m", other, "--yes")
    assert bits(1, other) == bits(whole)
    assert (
        Store(other).db.fs.files.count_documents({"filename": "artifact://runs/1/policy.npz"}) == 1
    )
