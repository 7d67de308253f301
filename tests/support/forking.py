"""Training processes that are forked from one that has already imported JAX.

That import is half of a short launch, and the tests have hundreds. Only launches inside the test's
own process are forked: a `Process` starts its child as it does for users.
"""

import multiprocessing
import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Lock, Thread

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["jax", "flax.linen", "optax", "gymnasium", "pydantic.main"])
_STARTING = Lock()
# As text, because a module of the tests would be recorded among the run's sources.
_START = """
import io, os, sys
os.chdir(folder)
os.environ.clear()
os.environ.update(env)
for number, name in ((1, "stdout"), (2, "stderr")):
    os.dup2(output.fileno(), number)
    raw = open(number, "wb", buffering=0, closefd=False)
    setattr(sys, name, io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True))
output.close()
sys.argv = ["-c", paths, str(os.dup(supervisor.fileno())), started]
supervisor.close()
exec(boot)
"""


def popen(command, **options):
    """Stands for `subprocess.Popen` where a training process is started."""
    read_at_import = any(name.startswith("JAX_") for name in options["env"])
    if command[0] != sys.executable or read_at_import:
        return subprocess.Popen(command, **options)
    return _Forked(command, options["cwd"] or os.getcwd(), options["env"])


class _Forked:
    def __init__(self, command, folder, env):
        *_, boot, paths, descriptor, started = command
        self.stdout, output = multiprocessing.Pipe(duplex=False)
        with output, Connection(os.dup(int(descriptor))) as supervisor:
            given = {"folder": folder, "env": env, "output": output, "supervisor": supervisor}
            given |= {"boot": boot, "paths": paths, "started": started}
            self._process = _CONTEXT.Process(target=exec, args=(_START, given))
            with _STARTING:
                self._process.start()
                # Only one thread may ask for its status, and `start` asks every child for it.
                multiprocessing.process._children.discard(self._process)
        self._waiter = Thread(target=self._process.join, daemon=True)
        self._waiter.start()

    def wait(self):
        self._waiter.join()
        return self._process.exitcode

    def poll(self):
        return None if self._waiter.is_alive() else self.wait()

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            if self.poll() is None:
                os.kill(self._process.pid, number)
