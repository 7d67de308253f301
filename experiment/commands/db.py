"""Start, stop or find the embedded MongoDB. Other commands start it when they need it.

`url` prints an address, with its password, that PyMongo, incense and Omniboard accept.
"""

from argparse import ArgumentParser, Namespace
from typing import Any

from experiment.errors import InputError
from experiment.terminal import print_json, print_table, say
from mongo.embedded import HOST, EmbeddedServer
from mongo.opening import open_store
from mongo.store import Store, configured_url, server_version

EXAMPLES = ("db status", "db url")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("start", "stop", "status", "url"))


def run(args: Namespace) -> None:
    if args.action == "url":
        url = configured_url(args.url) or open_store(None).url
        (print_json if args.json else say)(url)
        return
    if configured_url(args.url):
        facts = _configured(args.action, Store(args.url))
    else:
        facts = _embedded(args.action, EmbeddedServer())
    if args.json:
        print_json(facts)
    else:
        print_table((), facts.items())


def _configured(action: str, store: Store) -> dict[str, Any]:
    if action == "stop":
        raise InputError(f"Rollbook did not start {store.address}, and so will not stop it.")
    return {
        "running": True,
        "embedded": False,
        "address": store.address,
        "version": server_version(store),
    }


def _embedded(action: str, server: EmbeddedServer) -> dict[str, Any]:
    if action == "start":
        open_store(None)
    elif action == "stop":
        server.stop()
    process = server.process()
    running = {"pid": process.pid, "address": f"{HOST}:{server.port()}"} if process else {}
    places = {"data": str(server.data), "log": str(server.log)}
    return {"running": process is not None, "embedded": True} | running | places
