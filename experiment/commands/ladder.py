"""Play rated Showdown battles on a server's ladder, and record the results and the rating as a run.

By default the server is a new one on this machine, and --against are the others on its ladder.
Another server's password is read from ROLLBOOK_SHOWDOWN_PASSWORD, and goes only to --login.
"""

import os
import re
from argparse import ArgumentParser, Namespace
from urllib.parse import urlsplit

from experiment.commands import shared
from experiment.errors import InputError, import_extra

EXAMPLES = (
    "ladder 12 --games 50 --against random type_aware 14",
    "ladder 12 --server wss://example.org/showdown/websocket --user mybot --login URL",
)
PASSWORD_VARIABLE = "ROLLBOOK_SHOWDOWN_PASSWORD"
MAX_OPPONENTS, MAX_AT_ONCE, MAX_AT_ONCE_ELSEWHERE = 16, 64, 5


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("player", metavar="RUN", help="a player, as for versus")
    shared.add_settings(parser)
    parser.add_argument("--env", help="the format, as showdown/ID; by default the run's")
    parser.add_argument("--games", type=shared.positive, default=100, help="by default 100")
    parser.add_argument(
        "--at-once", type=shared.positive, default=4, metavar="N", help="battles; by default 4"
    )
    parser.add_argument(
        "--against", nargs="+", metavar="PLAYER", help="on the local ladder; by default type_aware"
    )
    parser.add_argument("--sampled", action="store_true", help="policies explore")
    parser.add_argument("--seed", type=shared.whole, default=0, help="of the players' own draws")
    parser.add_argument("--save", metavar="FOLDER", help="keep a page to watch of every battle")
    parser.add_argument("--server", metavar="URL", help="another server's websocket")
    parser.add_argument("--user", help="the name to play under there")
    parser.add_argument("--login", metavar="URL", help="where that name's password is checked")
    parser.add_argument("-y", "--yes", action="store_true", help="trust runs that were imported")


def run(args: Namespace) -> int:
    changes = shared.overrides_of(args.settings) | ({"env.name": args.env} if args.env else {})
    if len(args.against or ()) > MAX_OPPONENTS or args.at_once > MAX_AT_ONCE or args.seed >= 2**31:
        raise InputError(
            f"There may be {MAX_OPPONENTS} opponents and {MAX_AT_ONCE} battles at once, and "
            "--seed must be below 2^31."
        )
    ladder = import_extra("experiment.showdown.ladder", "showdown")
    password = os.environ.get(PASSWORD_VARIABLE) or None
    _check_server(args, password)
    if args.login and not (
        urlsplit(args.login).scheme == "https" or ladder.is_loopback(args.login)
    ):
        raise InputError("--login must begin with https://, because it is sent the password.")
    from experiment.commands.ladder_play import Climb

    return Climb(args, changes, password).play()


def _check_server(args: Namespace, password: str | None) -> None:
    if not args.server:
        if args.user or args.login:
            raise InputError("--user and --login are for another server, which --server names.")
        return
    if not re.fullmatch(r"wss?://[^\s@/]+(/\S*)?", args.server):
        raise InputError(
            "--server must be like ws://HOST:PORT/showdown/websocket, without a password."
        )
    for url in filter(None, (args.server, args.login)):
        try:
            _ = urlsplit(url).port
        except ValueError as error:
            raise InputError(f"{url} is no address: {error}.") from None
    if args.at_once > MAX_AT_ONCE_ELSEWHERE:
        raise InputError(f"A server allows {MAX_AT_ONCE_ELSEWHERE} battles at once.")
    if args.against:
        raise InputError("--against is for the local ladder. Another server has its own players.")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 _.-]{0,16}[A-Za-z0-9]", args.user or ""):
        raise InputError("--server needs a --user of 2 to 18 letters and digits.")
    if args.login and not password:
        raise InputError(f"--login needs the password in {PASSWORD_VARIABLE}.")
    if password and not args.login:
        raise InputError(f"{PASSWORD_VARIABLE} is set. Say with --login where it is to be sent.")
