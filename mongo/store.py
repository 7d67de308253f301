"""The connection to the embedded database or to the user's own."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate

from pymongo import MongoClient
from pymongo.database import Database
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure, PyMongoError

from experiment import folders
from experiment.errors import InputError, ServiceError
from mongo.embedded import EmbeddedServer

type Document = dict[str, Any]

URL_VARIABLE = "ROLLBOOK_MONGO_URL"
_SACRED_ADDRESS = re.compile(r"(?:(?P<server>[\w.-]+:\d{1,5}):)?(?P<name>[\w-]+)")
_UNAUTHORISED_CODES = (13, 18)
DUPLICATE_KEY = 11000


def configured_url(url: str | None = None) -> str | None:
    """The URL that the user chose, if any. Takes Sacred's `[host:port:]name` as well."""
    url = (url or os.environ.get(URL_VARIABLE, "")).strip()
    if short := _SACRED_ADDRESS.fullmatch(url):
        return f"mongodb://{short['server'] or 'localhost:27017'}/{short['name']}"
    return url or None


def is_untouched(url: str | None = None) -> bool:
    """Whether the database would have to be created, and so cannot hold any run."""
    return configured_url(url) is None and not EmbeddedServer().exists


def identity(url: str | None) -> str:
    """What `Store.identity` is for a configured URL, or for none."""
    return _without_secrets(url) if url else "the embedded database"


def _without_secrets(url: str) -> str:
    return re.sub(r"//.*@", "//", url).partition("?")[0]


class RefusedError(ServiceError):
    """The server is there, and will not do what was asked."""


class Store:
    """One Sacred database. Opening the embedded one starts it."""

    def __init__(self, url: str | None = None) -> None:
        chosen = configured_url(url)
        self.embedded = None if chosen else EmbeddedServer()
        self._connect(chosen or EmbeddedServer().start())

    def _connect(self, url: str) -> None:
        self.url = url
        self.db = _database(url, wait_ms=2000 if self.embedded else 5000)

    @property
    def address(self) -> str:
        """The URL without its user, password and options."""
        return _without_secrets(self.url)

    @property
    def identity(self) -> str:
        """A name for the database that outlives a change of password, or of the embedded port."""
        return identity(None if self.embedded else self.url)

    def revive(self) -> None:
        """Bring the embedded server back if it has died."""
        if self.embedded and (url := self.embedded.start()) != self.url:
            self._connect(url)

    def close(self) -> None:
        self.db.client.close()


def shared_store(url: str | None = None) -> Store:
    """One store for each database, so that repeated calls in a notebook share connections."""
    return _store_for(configured_url(url), folders.home())


@functools.cache
def _store_for(url: str | None, _home: Path) -> Store:
    return Store(url)


def operation[**Arguments, Result](
    function: Callable[Concatenate[Store, Arguments], Result],
) -> Callable[Concatenate[Store, Arguments], Result]:
    """Mark a function that is safe to repeat, and give its failures a plain message."""

    @functools.wraps(function)
    def guarded(store: Store, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            try:
                return function(store, *args, **kwargs)
            except ConnectionFailure:
                if store.embedded is None:
                    raise
                store.revive()
                return function(store, *args, **kwargs)
        except PyMongoError as error:
            raise _explained(error, store.address) from error

    return guarded


@operation
def server_version(store: Store) -> str:
    """MongoDB's version. Asking proves that the server answers and accepts the password."""
    return store.db.client.server_info()["version"]


def _database(url: str, wait_ms: int) -> Database[Document]:
    defaults: Document = {"serverSelectionTimeoutMS": wait_ms, "journal": True}
    options = {name: value for name, value in defaults.items() if name.lower() not in url.lower()}
    try:
        if not url.startswith(("mongodb://", "mongodb+srv://")):
            raise ValueError("no scheme")
        return MongoClient[Document](url, tz_aware=True, **options).get_default_database()
    except (ValueError, ConfigurationError) as error:
        # PyMongo's messages can quote a piece of a password that has an unescaped character.
        cause = "" if "@" in url else f" ({str(error).rstrip('.')})"
        raise InputError(
            f"The MongoDB URL is not valid{cause}. It must name the database, as in "
            "mongodb://user:password@host:27017/database, with any : / @ ? in the password "
            "percent-encoded."
        ) from None


def _explained(error: PyMongoError, address: str) -> Exception:
    if isinstance(error, OperationFailure):
        reason = (error.details or {}).get("errmsg", str(error)[:300])
        kind = InputError if error.code in _UNAUTHORISED_CODES else RefusedError
        return kind(f"MongoDB at {address} refused: {reason}")
    reason = re.split(r" \(configured timeouts|, Timeout: ", str(error))[0]
    return ServiceError(f"MongoDB at {address} does not answer: {reason}")
