"""incense, on the same database, with unpickling off."""

import sys
from typing import Any

from experiment.errors import InputError, import_extra
from mongo import for_incense
from mongo.store import Store, shared_store


def incense_loader(url: str | None = None) -> Any:
    """An `incense.ExperimentLoader` for Rollbook's database, or for the one at `url`."""
    return loader_for(shared_store(url))


def experiment(store: Store, run_id: int) -> Any:
    return loader_for(store).find_by_id(run_id)


def rendered(store: Store, run_id: int, name: str) -> Any:
    artifact = experiment(store, run_id).artifacts[name]
    if artifact.content_type == "video/mp4":
        # incense would save a copy in the working directory, and put its name into HTML as it is.
        display = import_extra("IPython.display", "notebook")
        return display.Video(artifact.content, embed=True, mimetype="video/mp4")
    if artifact.content_type not in ("image/png", "image/jpeg", "text/csv"):
        raise InputError(f"{name} is not a PNG, JPEG, MP4 or CSV file. Use .data or .save().")
    return artifact.render()


def loader_for(store: Store) -> Any:
    if sys.version_info >= (3, 12):
        raise InputError(
            "incense cannot be installed on Python 3.12 or later. Use Python 3.11 for it; "
            "the rest of `analysis` does not need it."
        )
    return for_incense.loader(import_extra("incense", "notebook"), store)
