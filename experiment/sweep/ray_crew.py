"""Workers on a Ray cluster. Ray only places and restarts them: their work is in MongoDB."""

import logging
import os
import secrets
import site
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from experiment.errors import InputError, ServiceError, import_extra
from experiment.run.launch import Outcome
from experiment.sweep.crew import Duty
from experiment.sweep.local_crew import LocalCrew
from mongo.store import Store, server_version, shared_store
from observers.sources import PACKAGES, SECRET_FILES, our_path

_PROBE_SECONDS = 180
_LOOK_EVERY_SECONDS = 0.2
_NEVER_SHIPPED = ("__pycache__", ".git", ".venv", "venv", *SECRET_FILES)


def local_settings(folder: Path) -> dict[str, str]:
    """The environment of a Ray that listens on loopback alone, has a token, and calls no one."""
    # Even with statistics off, Ray asks three clouds' metadata servers where it is, unless its
    # home folder has this file.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_TMPDIR": str(folder),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Unless `ray.init` started it, a cluster reports even that its statistics are off.
        "RAY_USAGE_STATS_REPORT_URL": "",
    }


class RayCrew:
    def __init__(
        self, address: str, size: int | None, cpus: float, gpus: float, *, ships_folder: bool
    ) -> None:
        """By default, there are as many workers as the cluster has room for."""
        self._stack, self._request = ExitStack(), {"num_cpus": cpus, "num_gpus": gpus}
        self._actors: list[Any] = []
        self._pending: list[Any] = []
        self._outcomes: list[Outcome] = []
        self._looked_at = 0.0
        try:
            self._connect(address, ships_folder=ships_folder)
            self._nodes = [node for node in self._ray.nodes() if node["Alive"]]
            room = sum(_room(node["Resources"], cpus, gpus) for node in self._nodes)
            if not (room or size):
                raise InputError(
                    f"No node of the cluster has {cpus:g} CPUs and {gpus:g} GPUs for a worker. "
                    "If it adds nodes on demand, give --workers."
                )
        except BaseException:
            self._stack.close()
            raise
        self.size, self.cores_each = size or room, max(1, int(cpus))

    def _connect(self, address: str, *, ships_folder: bool) -> None:
        if os.environ.get("RAY_AUTH_MODE", "token").lower() != "token":
            raise InputError(
                "Workers are sent the database's password, so Ray's authentication must stay on. "
                "Unset RAY_AUTH_MODE here and on the cluster."
            )
        shipped: dict[str, Any] = {
            "py_modules": [str(our_path(package)) for package in PACKAGES],
            **({"working_dir": str(Path.cwd())} if ships_folder else {}),
            "excludes": [each for each in _NEVER_SHIPPED if each != "*secret*"],
        }
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        settings = {"RAY_USAGE_STATS_ENABLED": "0"}
        if address == "local":
            folder = self._stack.enter_context(
                tempfile.TemporaryDirectory(prefix="rollbook-", ignore_cleanup_errors=True)
            )
            settings = local_settings(Path(folder))
            shipped = {"env_vars": {"HOME": str(Path.home())}}
            options |= {"include_dashboard": False}
        # Ray prints its news, such as a node's death, where the results go.
        self._stack.enter_context(redirect_stdout(sys.stderr))
        with _environment(settings):
            self._ray = import_extra("ray", "ray")
            self._stack.callback(self._ray.shutdown)
            try:
                self._ray.init(address, runtime_env=shipped, **options)
            except (OSError, ValueError, RuntimeError, self._ray.exceptions.RayError) as error:
                raise ServiceError(f"Ray at {address} cannot be used: {error}") from None

    def check(self, url: str | None) -> None:
        """Every node that could get a worker must run our code, and reach the database."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

        ray, store = self._ray, shared_store(url)
        server_version(store)
        probe = ray.remote(num_cpus=0, max_retries=0)(_trouble)
        asked = {
            probe.options(scheduling_strategy=OnNode(node["NodeID"], soft=False)).remote(
                store.url
            ): node["NodeManagerAddress"]
            for node in self._nodes
            if _room(node["Resources"], *self._request.values())
        }
        ray.wait(list(asked), num_returns=len(asked), timeout=_PROBE_SECONDS)
        for answer, node in asked.items():
            try:
                trouble = ray.get(answer, timeout=0)
            except ray.exceptions.RayError as error:
                cause = str(error).strip().rpartition("\n")[2]
                raise ServiceError(f"Ray's node {node} cannot run Rollbook: {cause}") from None
            if trouble:
                private = "The embedded database listens on this machine alone. " * bool(
                    store.embedded
                )
                raise InputError(
                    f"Ray's node {node} cannot reach the database, so nothing was started. "
                    f"{private}Set ROLLBOOK_MONGO_URL to one that every node reaches.\n{trouble}"
                )

    def start(self, duty: Duty, on_change: Callable[[], None]) -> None:
        duty = replace(duty, url=shared_store(duty.url).url, quiet=True)
        # Two threads, so that a worker can be dismissed while it works.
        again = {"max_restarts": -1, "max_task_retries": -1, "max_concurrency": 2}
        remote = self._ray.remote(**self._request, **again, scheduling_strategy="SPREAD")(_Remote)
        self._actors = [remote.remote() for _ in range(self.size)]
        self._pending = [actor.work.remote(duty) for actor in self._actors]
        self._actor_of = dict(zip(self._pending, self._actors, strict=True))

    def wake(self) -> None:
        pass

    def is_working(self) -> bool:
        if self._pending and time.monotonic() > self._looked_at + _LOOK_EVERY_SECONDS:
            self._looked_at, ray = time.monotonic(), self._ray
            done, self._pending = ray.wait(self._pending, num_returns=len(self._pending), timeout=0)
            for answer in done:
                try:
                    self._outcomes += ray.get(answer)
                except ray.exceptions.RayTaskError as error:
                    raise ServiceError(f"A worker on Ray has failed: {error.cause}") from None
                except ray.exceptions.RayError as error:
                    raise ServiceError(f"Ray has lost a worker for good: {error}") from None
                ray.kill(self._actor_of[answer])  # Its room may be another's.
        return bool(self._pending)

    def dismiss(self) -> None:
        """A worker that Ray has not placed does not answer, and holds no run."""
        asked = {self._actor_of[each].dismiss.remote(): each for each in self._pending}
        heard, _ = (
            self._ray.wait(list(asked), num_returns=len(asked), timeout=5) if asked else ([], [])
        )
        self._pending = [asked[each] for each in heard]

    def outcomes(self) -> list[Outcome]:
        return self._outcomes

    def close(self) -> None:
        self._stack.close()


class _Remote:
    def __init__(self) -> None:
        self._crew = LocalCrew(1)

    def work(self, duty: Duty) -> list[Outcome]:
        self._crew.start(duty, lambda: None)
        while self._crew.is_working():
            time.sleep(0.1)
        return self._crew.outcomes()

    def dismiss(self) -> None:
        self._crew.dismiss()


def _trouble(url: str) -> str | None:
    """Runs on a node."""
    try:
        server_version(Store(url))
    except (InputError, ServiceError) as error:
        return str(error)
    return None


def _room(resources: dict[str, float], cpus: float, gpus: float) -> int:
    wanted = {"CPU": cpus, "GPU": gpus}
    return int(min(resources.get(name, 0) / each for name, each in wanted.items() if each) + 1e-9)


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
