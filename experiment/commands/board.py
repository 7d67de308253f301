"""Browse the runs in Omniboard, until Ctrl-C. It is installed on first use.

Only this machine can reach it, and only a browser that has opened the printed address.
"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from experiment.commands.shared import positive
from experiment.errors import InputError, ServiceError
from experiment.terminal import print_json, say
from mongo.opening import open_store

EXAMPLES = ("board", "board --port 9100")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=positive, help="by default 9000, or any that is free")


def run(args: Namespace) -> None:
    from mongo.omniboard import serving

    if (args.port or 0) > 65535:
        raise InputError("A port is at most 65535.")
    with serving(open_store(args.url), args.port) as board, suppress(KeyboardInterrupt):
        if args.json:
            print_json({"url": board.url})
        else:
            say(f"Omniboard is at {board.url}\nKeep that address to yourself. Ctrl-C ends it.")
        sys.stdout.flush()
        raise ServiceError(f"Omniboard has ended, with status {board.process.wait()}.")
