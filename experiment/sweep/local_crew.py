"""Workers as threads of this process. Each has a training process of its own."""

import resource
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from experiment.run.cores import cores
from experiment.run.launch import Outcome
from experiment.run.processes import Place, Standby
from experiment.sweep.crew import Duty

if TYPE_CHECKING:
    from experiment.sweep.worker import Worker


class LocalCrew:
    def __init__(self, size: int, *, warms_up: bool = False) -> None:
        """With `warms_up`, the training processes start on their imports at once."""
        _raise_file_limit()
        self.size, self.cores_each = size, max(1, cores() // max(size, 1))
        self._standbys = [Standby() for _ in range(size)]
        for standby in self._standbys if warms_up else ():
            standby.warm_up(Place(folder=Path.cwd()))
        self._leave = Event()
        self._workers: list[Worker] = []
        self._futures: list[Future[None]] = []
        self._outcomes: dict[int | None, Outcome] = {}

    def start(self, duty: Duty, on_change: Callable[[], None]) -> None:
        from experiment.sweep.worker import Worker

        def note(outcomes: list[Outcome]) -> None:
            self._outcomes.update({each.id: each for each in outcomes})
            on_change()

        self._workers = [Worker(duty, each, self._leave, note) for each in self._standbys]
        threads = ThreadPoolExecutor(max(self.size, 1), "worker")
        self._futures = [threads.submit(worker.run) for worker in self._workers]
        for future in self._futures:
            future.add_done_callback(lambda _: on_change())
        threads.shutdown(wait=False)

    def wake(self) -> None:
        for worker in self._workers:
            worker.wake.set()

    def is_working(self) -> bool:
        for ended in [each for each in self._futures if each.done()]:
            self._futures.remove(ended)
            ended.result()
        return bool(self._futures)

    def dismiss(self) -> None:
        self._leave.set()
        self.wake()

    def outcomes(self) -> list[Outcome]:
        return list(self._outcomes.values())

    def close(self) -> None:
        self.dismiss()
        wait(self._futures)
        for standby in self._standbys:
            standby.close()


def _raise_file_limit() -> None:
    """Many simulators, and the programs of long sweeps, run out of the usual 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 2**16 if hard == resource.RLIM_INFINITY else min(hard, 2**20)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
