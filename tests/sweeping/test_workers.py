"""The queue and its workers."""

import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from support.cli import (
    ENDLESS,
    ENVS,
    TINY,
    Process,
    bits,
    call,
    checkpoint_step,
    train,
    wait_for,
)
from support.sweeps import states, sweep, written

import analysis
from mongo import queue

SHORT = (*TINY, "steps=640")


def queued(*settings):
    return train(*settings, options=["--queue"])


def work(*words, status=0):
    return call("worker", "--json", "--idle=0", *words, status=status).json


def count(db, status):
    return db.runs.count_documents({"status": status})


def test_sixty_runs_survive_two_of_four_workers_and_the_driver(store, db, tmp_path):
    rates = [1e-3, 3e-3, 1e-2]
    base = (*TINY, "steps=12800", "seeds=20", "checkpoint.every_seconds=0.1")
    words = (written(parameters={"algo.lr": {"values": rates}}), "--workers=0", "--confirm=0")
    direct = [run_id for rate in rates for run_id in train(*base, f"algo.lr={rate}")]
    driver = Process("sweep", *words, "with", *base)
    workers = [Process("worker", "--idle=inf") for _ in range(4)]

    def is_training(worker):
        going = {"status": "RUNNING", "rollbook.pid": worker.pid}
        return db.runs.find_one(going | {"rollbook.checkpoints.0": {"$exists": True}})

    for victim in workers[:2]:
        wait_for(lambda victim=victim: is_training(victim))
        victim.kill()
        driver.kill()
    result = sweep(*words, "with", *base)
    for survivor in workers[2:]:
        survivor.terminate()
        survivor.finish(128 + signal.SIGTERM)
    assert states(result) == ["COMPLETED"] * 3
    run_ids = [run_id for trial in result["trials"] for run_id in trial["run_ids"]]
    assert (
        len(set(run_ids)) == 60 == count(db, "COMPLETED") - 60 == db.runs.count_documents({}) - 60
    )
    histories = [[each.status for each in run.attempts] for run in analysis.load(run_ids)]
    assert [each for each in histories if each.count("COMPLETED") != 1] == []
    assert any("DIED" in each for each in histories)
    assert list(map(bits, run_ids)) == list(map(bits, direct))
    call("ls")
    assert list((tmp_path / "home" / "unsent").iterdir()) == []


def test_a_worker_runs_the_code_as_it_was_queued_and_keeps_to_its_count(store, db):
    shutil.copy(ENVS, "mine.py")
    settings = (*SHORT, "env=mine.py:Counter", "seeds=3")
    queued(*settings)
    (direct,) = train(*settings[:-1], "seed=2")
    Path("mine.py").write_text("raise SystemExit")
    assert [(run["id"], run["status"]) for run in work("3")] == [(3, "COMPLETED")]
    assert bits(3) == bits(direct)
    assert analysis.load(3)[0].attempts[0].code == "stored"
    assert [run["id"] for run in work("--count=1")] == [1]
    assert count(db, "QUEUED") == 1


def test_sigterm_requeues_from_a_checkpoint_and_stop_does_not(store, db, tmp_path):
    queued(*ENDLESS)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    worker = Process(
        "worker", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    )
    wait_for(lambda: checkpoint_step(db))
    assert worker.trainer().rlimit(resource.RLIMIT_NOFILE)[0] > 256
    for each in (worker.trainer(), worker):  # As Slurm does.
        each.terminate()
    worker.finish(128 + signal.SIGTERM)
    run = analysis.load(1)[0]
    assert (run.status, run.env_steps) == ("QUEUED", checkpoint_step(db))
    assert list((tmp_path / "home" / "unsent").iterdir()) == []
    worker = Process("worker", "--idle=0")
    wait_for(lambda: checkpoint_step(db) > run.env_steps)
    call("stop", 1)
    worker.finish()
    after = analysis.load(1)[0]
    assert (after.status, after.attempts[1].from_step) == ("INTERRUPTED", run.env_steps)


def test_claims_are_atomic_and_a_lease_lapses(store, db):
    queued(*SHORT, "seeds=40")

    def drain(name):
        claims = iter(lambda: queue.claim(store, f"{name}{datetime.now(UTC)}", None, 3, 99), [])
        return [run.summary.id for runs in claims for run in runs]

    with ThreadPoolExecutor(6) as pool:
        assert sorted(n for each in pool.map(drain, "abcdef") for n in each) == list(range(1, 41))

    def silence(seconds):
        moment = datetime.now(UTC) - timedelta(seconds=seconds)
        far = {"heartbeat": moment, "rollbook.hostname": "far", "status": "RUNNING"}
        db.runs.update_one({"_id": 1}, {"$set": far})
        return queue.recover(store, None), db.runs.find_one(1)["status"]

    assert [silence(1), silence(60)] == [(False, "RUNNING"), (True, "RUNNING")]
    assert [silence(130)[1] for _ in range(queue.MAX_DEATHS)] == ["QUEUED"] * 4 + ["FAILED"]


def test_a_run_that_cannot_start_fails_alone_and_imported_runs_are_left(store, db, new_url):
    queued(*SHORT, "seeds=2")
    call("export", "1-2", "--out", "q.zip")
    call("import", "q.zip", "-m", other := new_url())
    assert work("-m", other) == []
    db.runs.update_one({"_id": 1}, {"$set": {"config.env.name": "gymnax/Gone-v0"}})
    assert [run["status"] for run in work(status=1)] == ["FAILED", "COMPLETED"]
    assert "Gone-v0" in analysis.load(1)[0].fail_trace
