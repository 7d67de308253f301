"""Install Rollbook as a user would, away from the checkout, and do the main jobs with it.

python tests/installing/fresh_install.py [--python 3.14] [--source git] [--latest]

Python comes from conda-forge, so that any version can be tried, and any user can read it. Under
root, the user is `nobody`.
"""

import argparse
import json
import os
import pwd
import shutil
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from experiment.installing import install_from_conda_forge

ROOT = Path(__file__).parents[2]
PACKAGES = ("analysis", "experiment", "mongo", "observers")
FILES = ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", "pins.txt")
MAZE = "maze_native.py"
NOTEBOOK = "import analysis; print(analysis.load('base').table()['result'].count())"


class User:
    """Has an empty home, and works in a folder that holds an analysis.py of their own."""

    def __init__(self, home):
        self.home, self.folder = home, home / "my project"
        self.folder.mkdir()
        (self.folder / "analysis.py").write_text("raise SystemExit('The wrong analysis.')")
        shutil.copy(ROOT / "examples" / MAZE, self.folder)
        ours = ("PYTHON", "ROLLBOOK", "VIRTUAL_ENV", "XDG_", "XLA_", "JAX_", "npm_config_cache")
        kept = {name: x for name, x in os.environ.items() if not name.startswith(ours)}
        path = os.pathsep.join([str(home / "venv/bin"), "/usr/local/bin", os.defpath])
        self._options = {"env": kept | {"HOME": str(home), "PATH": path}, "cwd": self.folder}

    def take_over(self):
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            subprocess.run(
                ["chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", self.home], check=True
            )
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def start(self, *command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, **pipes, **self._options)

    def run(self, *command, quiet=True):
        started = time.monotonic()
        with self.start(*command) as process:
            out, err = process.communicate()
        print(f"{time.monotonic() - started:5.1f} s  {' '.join(map(str, command))}", flush=True)
        assert process.returncode == 0, out + err
        assert not (quiet and "warn" in (out + err).lower()), out + err
        return out


def install(user, python, source, latest):
    copy = user.home / "source"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in FILES:
        shutil.copy(ROOT / name, copy)
    install_from_conda_forge(f"python {python}.*", user.home / "python")
    user.take_over()
    user.run(user.home / "python/bin/python", "-m", "venv", user.home / "venv")
    if source == "wheel":
        user.run("pip", "wheel", "--no-deps", "--wheel-dir", user.home, copy, quiet=False)
        (wanted,) = user.home.glob("*.whl")
    else:
        git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org")
        for words in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
            user.run(*git, *words, quiet=False)
        wanted = f"git+{copy.as_uri()}"
    pins = () if latest else ("--constraint", copy / "pins.txt")
    user.run("pip", "install", "--no-compile", "--no-cache-dir", *pins, wanted, quiet=False)
    (site,) = user.home.glob("venv/lib/*/site-packages")
    files = [x.relative_to(copy) for name in PACKAGES for x in (copy / name).rglob("*.*")]
    assert [each for each in files if not (site / each).exists()] == []
    shutil.rmtree(copy)


def work(user):
    module = ("python", "-m", "experiment")
    (main,) = json.loads(user.run(*module, "--json"))
    assert main["result"] > 400
    user.run("rollbook", "with", f"env={MAZE}:Maze", "dev", "seeds=2", "group=base")
    resumed = json.loads(user.run(*module, "resume", "base", "with", "steps=20480", "--json"))
    assert [each["status"] for each in resumed] == ["COMPLETED"] * 2
    assert "identical" in user.run(*module, "reproduce", "2")
    user.run(*module, "plot", "base", "--out", "base.png")
    # Without -P, Python rightly gives a script the analysis.py that lies beside it.
    assert user.run("python", "-P", "-c", NOTEBOOK).strip() == "2"
    with user.start(*module, "board", "--json") as board:
        try:
            line = board.stdout.readline()
            assert line, board.stderr.read()
            url = json.loads(line)["url"]
            handlers = (urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
            opener = urllib.request.build_opener(*handlers)
            assert b"Omniboard" in opener.open(url).read()
            assert len(json.load(opener.open(url.partition("?")[0] + "sacred/api/v1/Runs"))) == 3
        finally:
            board.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=(ROOT / ".python-version").read_text().strip())
    parser.add_argument("--source", choices=("wheel", "git"), default="wheel")
    parser.add_argument("--latest", action="store_true", help="ignore pins.txt")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rollbook-") as home:
        user = User(Path(home))
        install(user, args.python, args.source, args.latest)
        try:
            work(user)
        finally:
            user.run("rollbook", "db", "stop")


if __name__ == "__main__":
    main()
