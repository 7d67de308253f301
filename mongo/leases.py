"""Telling whether the process that holds a run or a sweep is still there."""

import os
import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil

from mongo.store import Document

SILENCE_UNTIL_DEAD = timedelta(seconds=120)
"""The same as Omniboard's."""


def this_process() -> Document:
    """The fields of `rollbook` that name the holder."""
    return {"pid": os.getpid(), "hostname": socket.gethostname()}


def held_by(owner: str) -> Document:
    """The fields to set in order to take a lease."""
    fields = {f"rollbook.{name}": value for name, value in this_process().items()}
    return fields | {"rollbook.owner": owner, "heartbeat": datetime.now(UTC)}


def silence(held: Document) -> timedelta:
    last_sign = held.get("heartbeat") or held.get("start_time")
    return timedelta.max if last_sign is None else datetime.now(UTC) - last_sign


def has_lapsed(held: Document) -> bool:
    """On the holder's own machine, there is no need to wait for the silence."""
    if silence(held) > SILENCE_UNTIL_DEAD:
        return True
    ours = held.get("rollbook") or {}
    if ours.get("hostname") != socket.gethostname():
        return False
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(ours["pid"]).status() == psutil.STATUS_ZOMBIE
    return True
