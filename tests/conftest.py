"""Every test has an empty database on a real mongod, and a home and working folder of its own."""

import gc
import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import expect, sync_playwright
from support import cli, forking

from experiment.run import processes
from mongo.embedded import EmbeddedServer
from mongo.store import Store

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")
# Most tests train for a moment, and would spend their time on optimising the programs.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true"
)
# Tracing makes many objects, and each full collection walks all that pytest and JAX have imported.
gc.set_threshold(100_000)
# Under nohup, or in a script's background, launches would inherit that these are ignored.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def optimised(monkeypatch):
    """Launches compile as users' do."""
    monkeypatch.delenv("XLA_FLAGS")


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    server = EmbeddedServer(tmp_path_factory.mktemp("server"))
    yield server.start()
    server.stop()


@pytest.fixture
def new_url(server_url):
    """Makes the URLs of empty databases."""
    made = []

    def make():
        made.append(server_url.replace("/rollbook?", f"/test{secrets.token_hex(6)}?"))
        return made[-1]

    yield make
    for store in map(Store, made):
        store.db.client.drop_database(store.db.name)
        store.close()


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("ROLLBOOK_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(processes, "Popen", forking.popen)
    for name in ("ROLLBOOK_MONGO_URL", "ROLLBOOK_NOTIFY"):
        monkeypatch.delenv(name, raising=False)
    # A launch records the files that its process has imported, also for an earlier test.
    for name in [name for name in sys.modules if name.startswith("rollbook_user_")]:
        monkeypatch.delitem(sys.modules, name)
    yield
    while cli.STARTED:
        with suppress(psutil.NoSuchProcess), cli.STARTED.pop() as process:
            process.kill()
    EmbeddedServer(tmp_path / "home").stop()


@pytest.fixture
def store(new_url, monkeypatch):
    """The database that commands and `analysis` use."""
    monkeypatch.setenv("ROLLBOOK_MONGO_URL", new_url())
    opened = Store()
    yield opened
    opened.close()


@pytest.fixture
def db(store):
    return store.db


@pytest.fixture
def own_server(tmp_path, monkeypatch):
    """A configured server that the test may stop, and that nothing restarts by itself."""
    server = EmbeddedServer(tmp_path / "lab")
    monkeypatch.setenv("ROLLBOOK_MONGO_URL", server.start())
    yield server
    if process := server.process():
        process.resume()
    server.stop()


@pytest.fixture
def sacred_script():
    def run(kind, url, outcome="ok"):
        command = [sys.executable, cli.ENVS.with_name("sacred_script.py"), kind, url, outcome]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ)
        assert done.returncode == (outcome == "fail"), done.stderr

    return run


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        expect.set_options(timeout=60_000)
        yield browser.new_page(viewport={"width": 1500, "height": 1000})
        browser.close()
