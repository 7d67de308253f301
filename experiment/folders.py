"""Where Rollbook keeps things on this machine."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder of the embedded database."""
    chosen = os.environ.get("ROLLBOOK_HOME") or platformdirs.user_data_path("rollbook")
    return Path(chosen).expanduser().resolve()


def cache() -> Path:
    """The folder of downloaded programs and compiled code, which can be deleted at any time."""
    return platformdirs.user_cache_path("rollbook")
