import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support.cli import (
    ENDLESS,
    ENVS,
    TINY,
    Process,
    bits,
    call,
    checkpoint_step,
    further,
    has_ended,
    train,
    wait_for,
)

import analysis

TROUBLED = (
    f"env={ENVS}:Troubled",
    *TINY,
    "algo.num_envs=1",
    "steps=160",
    "checkpoint.every_seconds=1e-9",
)


def steps_taken(db, run_id=1):
    return (db.runs.find_one(run_id) or {}).get("rollbook", {}).get("env_steps")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_every_step_and_interrupts(db, number):
    process = Process("--json", "with", *TINY, "steps=1e10", "seeds=3")
    wait_for(lambda: steps_taken(db))
    for each in (process.trainer(), process):
        each.send_signal(number)
    assert [run["status"] for run in process.finish(128 + number).json] == ["INTERRUPTED"] * 3
    for run in analysis.load():
        assert run.status == "INTERRUPTED"
        assert checkpoint_step(db, run.id) == run.env_steps == run.metrics()["step"].max()


def test_stop_ends_one_seed_and_then_the_rest(db):
    process = Process("with", *ENDLESS, "seeds=2")
    wait_for(lambda: checkpoint_step(db))
    assert call("stop", 1, "--json").json[0]["status"] == "INTERRUPTED"
    assert analysis.load(2)[0].status == "RUNNING"
    call("stop", "1-2")
    assert "resume 1-2" in process.finish(1).out
    resumed = call("resume", 1, "with", further(db), "--json")
    assert resumed.json[0]["status"] == "COMPLETED"


def test_stacks_go_to_the_output_and_a_killed_supervisor_leaves_no_orphan(db):
    process = Process("with", *ENDLESS)
    wait_for(lambda: checkpoint_step(db))
    process.send_signal(signal.SIGUSR1)
    wait_for(
        lambda: all(
            x in db.runs.find_one()["captured_out"] for x in ("supervisor.py", "training.py")
        )
    )
    trainer = process.trainer()
    trainer.suspend()
    process.kill()
    wait_for(lambda: has_ended(trainer), 10)


def test_a_killed_child_is_restarted_with_the_code_that_it_began_with(db):
    source = ENVS.read_text()
    Path("my.py").write_text(source)
    process = Process("with", "env=my.py:Constant", *ENDLESS)
    wait_for(lambda: checkpoint_step(db))
    Path("my.py").write_text(source.replace("1.0, *flags", "2.0, *flags"))
    process.trainer().kill()
    attempts = wait_for(lambda: db.runs.find_one()["rollbook"]["attempts"][1:])
    wait_for(lambda: checkpoint_step(db) > attempts[0]["from_step"])
    process.terminate()
    process.finish(128 + signal.SIGTERM)
    run = analysis.load(1)[0]
    assert [(each.status, each.exit_code) for each in run.attempts] == [
        ("DIED", -9),
        ("INTERRUPTED", 0),
    ]
    frame = run.metrics("train/reward")
    assert frame["step"].tolist() == list(range(64, run.env_steps + 1, 64))
    assert set(frame["train/reward"]) == {1.0}


def test_a_hung_child_is_restarted(store, tmp_path):
    hang = (
        "env.kwargs.trouble=hang",
        f"env.kwargs.marker={tmp_path}/hung",
        "supervisor.hang_seconds=3",
    )
    (run,) = analysis.load(train(*TROUBLED, *hang))
    assert [(each.reason, each.from_step) for each in run.attempts] == [
        ("start", 0),
        ("restart", 32),
    ]
    assert "_misbehave" in run.attempts[0].last_output + run.output


@pytest.mark.parametrize(
    ("settings", "attempts", "message"),
    # A restart makes progress if the process died before its last checkpoints were written.
    [([], range(3, 8), "made no progress"), (["supervisor.max_restarts=0"], [1], "max_restarts")],
)
def test_the_supervisor_gives_up(store, settings, attempts, message):
    (run,) = analysis.load(train(*TROUBLED, "env.kwargs.trouble=exit", *settings, status=1))
    assert (run.status, {each.exit_code for each in run.attempts}) == ("FAILED", {7})
    assert len(run.attempts) in attempts
    assert message in run.fail_trace
    assert "about to misbehave" in run.attempts[-1].last_output


def test_an_exception_while_training_is_recorded_and_not_retried(store):
    (run,) = analysis.load(train(*TROUBLED, status=1))
    assert (run.status, len(run.attempts)) == ("FAILED", 1)
    assert "the simulator broke" in run.fail_trace


@pytest.mark.slow
def test_fresh_processes_change_nothing(store):
    (plain,) = train(*TINY, "steps=640")
    (fresh,) = train(
        *TINY, "steps=640", "supervisor.fresh_process_every=4", "supervisor.max_restarts=0"
    )
    assert [each.from_step for each in analysis.load(fresh)[0].attempts] == [0, 256, 512]
    assert bits(fresh) == bits(plain)


def test_a_process_that_was_taken_over_writes_nothing(db):
    stale = Process("--json", "with", *ENDLESS)
    wait_for(lambda: checkpoint_step(db))
    paused = (stale, stale.trainer())
    for each in paused:
        each.suspend()
    # In the place of waiting two minutes. A write that was under way may still move the heartbeat.
    long_ago = {"$set": {"heartbeat": datetime.now(UTC) - timedelta(minutes=3)}}
    wait_for(lambda: not db.runs.update_one({}, long_ago).modified_count)
    call("resume", 1, "with", further(db))

    def visible():
        files = list(db.fs.files.find({"_id": {"$in": db.runs.distinct("artifacts.file_id")}}))
        return list(db.runs.find()), list(db.metrics.find()), files, bits(1)

    before = visible()
    for each in paused:
        each.resume()
    assert stale.finish(1).json[0]["status"] == "SUPERSEDED"
    assert visible() == before
