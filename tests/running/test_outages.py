import resource
import signal

import pytest
from support.cli import (
    ENDLESS,
    TINY,
    Process,
    bits,
    call,
    checkpoint_step,
    further,
    train,
    wait_for,
)

import analysis
from experiment import folders
from mongo import delivery
from mongo.spool import Spool
from mongo.store import Store
from observers import recorder


def waiting():
    return list(folders.unsent().glob("*/*.bson"))


def dump(db):
    return {name: list(db[name].find()) for name in db.list_collection_names()}


def assert_whole(db):
    run = analysis.load(1)[0]
    assert run.metrics("loss/value")["step"].tolist() == list(range(64, run.env_steps + 1, 64))
    assert checkpoint_step(db) == run.env_steps


@pytest.mark.parametrize("frozen", [False, True])
def test_training_goes_on_through_an_outage(own_server, frozen):
    db, process = Store().db, Process("with", *ENDLESS)
    wait_for(lambda: checkpoint_step(db))
    own_server.process().suspend() if frozen else own_server.stop()
    wait_for(lambda: len(waiting()) > 30)
    assert len(list(folders.unsent().glob("*/*.npz"))) <= 3
    own_server.process().resume() if frozen else own_server.start()
    process.terminate()
    process.finish(128 + signal.SIGTERM)
    assert not list(folders.unsent().iterdir())
    assert_whole(db)


def test_a_database_that_is_gone_at_the_end_gets_everything_from_sync(own_server):
    db, process = Store().db, Process("with", *ENDLESS)
    wait_for(lambda: checkpoint_step(db))
    own_server.stop()
    wait_for(lambda: len(waiting()) > 10)
    process.terminate()
    assert str(waiting()[0].parent) in process.finish(128 + signal.SIGTERM).err
    own_server.start()
    # Someone on another machine takes the run for dead, and tidies up.
    Process("stop", 1, env={"ROLLBOOK_HOME": "elsewhere"}).finish()
    assert call("sync", "--json").json["sent"] == [1]
    assert analysis.load(1)[0].status == "INTERRUPTED"
    assert_whole(db)
    once = dump(db)
    assert call("sync", "--json").json["sent"] == []
    assert dump(db) == once


def test_a_run_can_start_without_its_database_and_the_next_command_sends_it(
    own_server, new_url, monkeypatch
):
    monkeypatch.setattr(recorder, "PATIENCE_SECONDS", 0.5)
    (recorded,) = train(*TINY, "steps=640")
    own_server.stop()
    assert train(*TINY, "steps=640") == [None]
    assert call("sync", "--json", "-m", new_url()).json == {
        "sent": [],
        "waiting_for": [Store().identity],
    }
    own_server.start()
    assert [run["status"] for run in call("ls", "--json").json] == ["COMPLETED"] * 2
    assert bits(2) == bits(recorded)


def test_a_damaged_spool_is_named_and_holds_up_nothing(store, caplog):
    spool = Spool.create(store.identity)
    (spool.folder / "1.bson").touch()
    spool.close()
    assert call("ls", "--json").json == []
    assert str(spool.folder) in caplog.text
    call("sync", status=1)


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(db):
    process = Process("with", *ENDLESS)
    wait_for(lambda: checkpoint_step(db))
    for each in (process.trainer(), process):
        each.rlimit(resource.RLIMIT_FSIZE, (100, 100))
    message = process.finish(1).err
    assert "The disk is full" in message
    assert "Traceback" not in message
    assert analysis.load(1)[0].status in ("FAILED", "INTERRUPTED")
    call("resume", 1, "with", further(db))
    assert_whole(db)


def test_an_attempt_ends_in_the_very_write_that_ends_its_run(db, monkeypatch):
    """Between any two writes the process may be killed, and a worker then takes the run over."""
    update, seen = delivery._update, set()

    def watched(*arguments):
        update(*arguments)
        run = db.runs.find_one()
        seen.add((run["status"], run["rollbook"]["attempts"][-1]["status"]))

    monkeypatch.setattr(delivery, "_update", watched)
    train(*TINY, "steps=640")
    assert seen == {("RUNNING", None), ("COMPLETED", "COMPLETED")}
