"""Workers on a real Ray, which listens on loopback alone."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support.cli import ENVS, TINY, Process, bits, has_ended, train, wait_for
from support.sweeps import outside, states, written

import analysis
from experiment import folders
from experiment.sweep.ray_crew import local_settings


@pytest.fixture
def cluster():
    """The second node's process, the cluster's address, and the environment to reach it with."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        settings = local_settings(Path(folder)) | {"XDG_CACHE_HOME": str(folders.cache().parent)}
        command = [sys.executable, "-P", ENVS.with_name("ray_cluster.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with psutil.Popen(command, env=os.environ | settings, **pipes) as nodes:
            try:
                address, pid = nodes.stdout.readline().split()
                yield psutil.Process(int(pid)), address, settings
            finally:
                kill(nodes)


def kill(node):
    for process in [node, *node.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.mark.slow
def test_a_sweep_outlives_one_of_two_nodes(store, db, cluster):
    second, address, settings = cluster
    base = (*TINY, "steps=1e5", "checkpoint.every_seconds=0.2")
    file = written(parameters={"algo.lr": {"values": [1e-3, 2e-3, 3e-3, 4e-3, 5e-3, 6e-3]}})
    driver = Process(
        "sweep", file, "--json", "--confirm=1", "--ray", address, "with", *base, env=settings
    )

    def on_second_node():
        assert driver.poll() is None, driver.finish(None)
        pids = [each.pid for each in second.children(recursive=True)]
        going = {"status": "RUNNING", "rollbook.pid": {"$in": pids}}
        return db.runs.find_one(going | {"rollbook.checkpoints.0": {"$exists": True}})

    victim = wait_for(on_second_node)
    kill(second)
    result = driver.finish().json
    assert states(result) == ["COMPLETED"] * 6
    attempts = analysis.load(victim["_id"])[0].attempts
    assert [each.status for each in attempts] == ["DIED", "COMPLETED"]
    assert attempts[1].from_step > 0
    rate = victim["config"]["algo"]["lr"]
    assert bits(victim["_id"]) == bits(train(*base, f"algo.lr={rate}")[0])


def test_a_local_ray_listens_on_loopback_and_leaves_nothing(store, db):
    file = outside(parameters={"x": {"values": [1]}})
    words = ("sweep", file, "--confirm=0", "--ray=local", "--workers=1", "with", "mode=hang")
    assert "must stay on" in Process(*words, env={"RAY_AUTH_MODE": "disabled"}).finish(2).err
    driver = Process(*words)
    wait_for(lambda: db.runs.find_one({"captured_out": {"$regex": "arguments"}}))
    family = driver.children(recursive=True)
    (gcs,) = [each for each in family if each.name() == "gcs_server"]
    assert (gcs.environ()["RAY_AUTH_MODE"], gcs.environ()["RAY_USAGE_STATS_ENABLED"]) == (
        "token",
        "0",
    )
    home, places = Path(gcs.environ()["HOME"]), set()
    for process in [driver, *family]:
        with suppress(psutil.NoSuchProcess):
            for each in process.net_connections():
                places |= {
                    end.ip.removeprefix("::ffff:") for end in (each.laddr, each.raddr) if end
                }
    assert places == {"127.0.0.1"}
    driver.terminate()
    driver.finish(143)
    assert analysis.load(1)[0].status == "QUEUED"
    wait_for(lambda: all(map(has_ended, family)), 20)
    assert not home.exists()
