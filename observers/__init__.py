"""Sacred observers: the MongoDB recorder and the terminal display. Import this before Sacred."""

import pkgutil
from importlib.util import find_spec

# Importing Sacred 0.8.7 calls this function, which Python 3.14 removed.
vars(pkgutil)["find_loader"] = lambda name: getattr(find_spec(name), "loader", None)
