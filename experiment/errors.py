"""Errors that the command line shows as one message, without a traceback."""

import difflib
import errno
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """The user asked for something that cannot be done. The exit status is 2."""


class ServiceError(RuntimeError):
    """A database, a download or another program let us down. The exit status is 1."""


class StartError(ServiceError):
    """A training process did not get as far as training."""


class SimulatorError(RuntimeError):
    """Carries the text of an environment's traceback through another process and through XLA."""

    _MARK = "<simulator's traceback>"

    def __str__(self) -> str:
        return f"{self._MARK}{self.args[0]}{self._MARK}"

    @classmethod
    def traceback_in(cls, error: BaseException) -> str | None:
        """The environment's own traceback, if `error` quotes one of these."""
        parts = str(error).split(cls._MARK)
        return parts[1] if len(parts) > 2 else None


@contextmanager
def simulators_explained() -> Iterator[None]:
    """An environment's exception leaves this block as a ServiceError with its own traceback."""
    try:
        yield
    except Exception as error:
        if own := SimulatorError.traceback_in(error):
            raise ServiceError(f"The environment raised an exception.\n{own.rstrip()}") from None
        raise


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `word`, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.65)
    return f" Did you mean {by_lower_case[near[0]]}?" if near else ""


def disk_message(error: OSError) -> str:
    """Say which file could not be written, and why."""
    advice = " The disk is full: free some space, and go on." if error.errno in DISK_FULL else ""
    return f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.{advice}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, from the {extra} extra. "
            f'In your clone of Rollbook, run: pip install -c pins.txt -e ".[{extra}]"'
        ) from None
