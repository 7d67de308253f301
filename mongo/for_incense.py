"""An incense loader that is safe to hand to a notebook."""

import functools
from typing import Any

from mongo.store import Document, Store

_CACHED = ("find_by_id", "find_by_name", "find_by_config_key", "find_by_key", "find_all")


def loader(incense: Any, store: Store) -> Any:
    """It unpickles nothing, remembers no answers, and also reads stock Sacred's queued runs."""
    store.revive()
    return _loader(incense.ExperimentLoader, store.url, store.db.name)


@functools.cache
def _loader(base: Any, url: str, name: str) -> Any:
    def with_defaults(self: Any, run: Document) -> Any:
        return base._make_experiment(self, {"info": {}, "artifacts": []} | run)

    methods = {each: functools.lru_cache(0)(getattr(base, each).__wrapped__) for each in _CACHED}
    fresh = type(base.__name__, (base,), methods | {"_make_experiment": with_defaults})
    return fresh(url, name, unpickle=False)
