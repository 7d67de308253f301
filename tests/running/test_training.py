import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import bson
import numpy as np
import pytest
from support.cli import COMMAND, ENVS, TINY, Process, bits, call, refused, train

import analysis
from experiment.run import checkpoints, executables

TWO_DEVICES = {"XLA_FLAGS": os.environ["XLA_FLAGS"] + " --xla_force_host_platform_device_count=2"}
FRAGILE = (f"env={ENVS}:Fragile", *TINY, "algo.num_envs=1", "steps=160", "seeds=6")


def git(*words):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    return subprocess.run(
        ["git", *identity, *words], check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.usefixtures("optimised")
def test_a_seed_is_the_same_alone_and_among_sixteen(store):
    crowd, (alone,) = train("steps=5120", "seeds=16"), train("steps=5120", "seed=3")
    assert [run.config["seed"] for run in analysis.load(crowd)] == list(range(16))
    assert bits(alone) == bits(crowd[3]) != bits(crowd[4])


def test_evaluating_and_saving_change_no_training_metric(store):
    rarely, often = (
        bits(*train(*TINY, "steps=6400", *settings))
        for settings in (["eval.every=0"], ["eval.every=300", "checkpoint.every_seconds=0.001"])
    )
    training = [name for name in rarely if not name.startswith(("eval/", "best_"))]
    assert [rarely[name] for name in training] == [often[name] for name in training]
    steps = analysis.load().metrics("eval/return").groupby("run_id")["step"].agg(list)
    assert (steps[1], steps[2][:3], steps[2][-1]) == ([6400], [320, 640, 960], 6400)


def test_the_record_is_complete(db):
    Path("helper.py").write_text("LIMIT = 5\nprint('10%\\r100% loaded')\n")
    Path("analysis.py").write_text("raise SystemExit('the wrong analysis')\n")
    Path("my.py").write_text(f"import helper\n{ENVS.read_text()}")
    Path(".env").write_text("A=1\n")
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    git("remote", "add", "origin", "https://me:hunter2hunter2@example.org/x.git")
    Path(".env").write_text("A=hunter3hunter3\n")
    with open("helper.py", "a") as file:
        file.write("import os\nprint(os.environ['MY_TOKEN'])\nAPI_KEY = 'hunter4hunter4'\n")
    words = (
        "-n",
        "trial",
        "-c",
        "a remark",
        "with",
        "env=my.py:Constant",
        *TINY,
        "steps=640",
        "seeds=2",
    )
    shown = Process(
        *words, "algo.clip=cosine(0.3,0.1)", env={"MY_TOKEN": "hunter5hunter5"}
    ).finish()
    assert shown.err == ""
    assert "\x1b" not in shown.out
    assert "python -m experiment show 1" in shown.out

    run, document = analysis.load(1)[0], db.runs.find_one({"_id": 1})
    assert (run.name, run.result, document["meta"]["comment"]) == ("trial", 5.0, "a remark")
    assert {
        "my.py",
        "helper.py",
        "experiment/rl/agents/ppo.py",
        "observers/recorder.py",
    } <= run.sources.keys()
    assert {"jax", "jaxlib", "optax", "sacred"} <= run.packages.keys()
    assert run.host["devices"] == ["cpu"]
    assert run.output.startswith("100% loaded\n[redacted]\n")
    assert run.output.endswith("Seed 0 is COMPLETED at step 640, eval/return 5.\n")
    assert {
        "commit": git("rev-parse", "HEAD").strip(),
        "dirty": True,
        "url": "https://[redacted]@example.org/x.git",
    } in document["experiment"]["repositories"]
    assert b"+import os" in run.artifacts["uncommitted.diff"].data
    assert "actor/net/Dense_0/kernel" in checkpoints.load_export(run.artifacts["policy.npz"].data)
    frame = run.metrics()
    assert frame["step"].tolist() == list(range(64, 641, 64))
    np.testing.assert_allclose(
        frame["schedule/clip"], 0.2 + 0.1 * np.cos(np.pi * np.arange(10) / 10)
    )
    assert db.fs.files.count_documents({"filename": "my.py"}) == 1
    stored = b"".join(
        bson.encode(each) for name in db.list_collection_names() for each in db[name].find()
    )
    password = os.environ["ROLLBOOK_MONGO_URL"].split(":")[2].split("@")[0]
    assert not [
        x for x in (password, *(f"hunter{n}hunter{n}" for n in range(2, 6))) if x.encode() in stored
    ]
    assert "uncommitted changes" in Process("-e", *words, env={"MY_TOKEN": ""}).finish(2).err


@pytest.mark.parametrize(("parallel", "env"), [("threads", {}), ("vmap", TWO_DEVICES)])
def test_a_seed_that_goes_nan_fails_alone(store, parallel, env):
    runs = Process("--json", "with", *FRAGILE, f"parallel={parallel}", env=env).finish(1).json
    assert {run["status"] for run in runs} == {"COMPLETED", "FAILED"}
    for run in analysis.load():
        if run.status == "FAILED":
            assert "iteration 3 (step 48)" in run.fail_trace
            assert "train/reward" in run.fail_trace
        assert run.metrics()["step"].max() == (48 if run.status == "FAILED" else 160)


@pytest.mark.slow
def test_vectorised_seeds_on_two_devices_compute_what_threads_do(store):
    settings = (f"env={ENVS}:KeepsKey", *TINY, "steps=320", "seeds=3")
    Process("with", *settings, "parallel=vmap", env=TWO_DEVICES).finish()
    vectorised, threads = analysis.load(), analysis.load(train(*settings))
    assert (vectorised[0].host["devices"], vectorised[0].host["lanes"]) == (["cpu", "cpu"], 4)
    losses = [runs.curves("loss/value").to_numpy() for runs in (vectorised, threads)]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    assert len(set(losses[0][-1])) == 3


def test_vectorised_seeds_resume_exactly_even_one_at_a_time(store):
    settings = ("with", *TINY, "algo.lr=1e-3", "eval.every=320", "seeds=3", "parallel=vmap")
    for words in (
        (*settings, "steps=640"),
        (*settings, "steps=320"),
        ("resume", 6, "with", "steps=640"),
    ):
        Process(*words, env=TWO_DEVICES).finish()
    assert bits(6) == bits(3)


def test_an_exception_is_recorded_with_its_traceback(store):
    result = call("with", f"env={ENVS}:Broken", status=1)
    (run,) = analysis.load()
    assert run.status == "FAILED"
    assert all(
        "envs.py" in text and "a mistake in step" in text for text in (run.fail_trace, result.err)
    )


def test_unobserved_records_nothing(db):
    assert train(*TINY, "steps=640", options=["-u"]) == [None]
    assert db.list_collection_names() == []


def test_inline_and_queued_runs_give_the_same_bits_as_a_direct_one(store):
    (direct,) = train(*TINY, "steps=640")
    (queued,) = train(*TINY, "steps=640", options=["-q"])
    assert analysis.load(queued)[0].status == "QUEUED"
    call("resume", queued)
    (inline,) = Process("--inline", "--json", "with", *TINY, "steps=640").finish().json
    assert bits(direct) == bits(queued) == bits(inline["id"])
    assert call("reproduce", inline["id"], "--json").json["identical"]


def test_the_debugger_opens_at_an_exception(store):
    command = [*COMMAND, "-D", "with", f"env={ENVS}:Broken"]
    done = subprocess.run(command, input="p self.limit * 111\nq\n", capture_output=True, text=True)
    assert (done.returncode, "(Pdb) 555" in done.stdout) == (1, True)


def test_a_terminal_gets_a_bar_and_the_record_does_not(store):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*COMMAND, "with", *TINY, "steps=1e5"], stdout=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert all(text in shown.decode() for text in ("━", "100%", "steps/s", "COMPLETED"))
    assert "━" not in analysis.load(1)[0].output


@pytest.mark.parametrize("words", [["--help"], ["ls"]])
def test_quick_commands_import_nothing_slow(store, words):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *words]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "argparse" in imported
    assert not imported & {"jax", "numpy", "pandas", "pydantic", "sacred"}


def test_a_damaged_stored_executable_is_compiled_again(store, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (compiled,) = train(*TINY, "steps=640", "algo.lr=0.01")
    (stored,) = (tmp_path / "cache/rollbook/executables").iterdir()
    (loaded,) = train(*TINY, "steps=640", "algo.lr=0.02")
    assert list(stored.parent.iterdir()) == [stored]
    stored.write_bytes(stored.read_bytes()[:-100])
    (again,) = train(*TINY, "steps=640", "algo.lr=0.02")
    assert bits(compiled) != bits(loaded) == bits(again)


def test_the_cache_of_users_programs_drops_those_unused_for_longest(store, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "cache/rollbook/jax").mkdir(parents=True)
    for name, used in (("old", 1), ("recent", 2)):
        (folder / name).touch()
        os.truncate(folder / name, executables.MAX_BYTES * 2 // 3)
        os.utime(folder / name, (used, 0))
    train(*TINY, f"env={ENVS}:Counter", "steps=64")
    assert [(folder / name).exists() for name in ("old", "recent")] == [False, True]
    assert list(folder.glob("*-cache"))


def test_options_that_contradict_are_refused():
    assert "only one" in refused("-q", "-u")
    assert "Did you mean resume?" in refused("resuem", "1")
    assert "after `with`" in refused("steps=5")
