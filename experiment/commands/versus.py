"""Play policies and scripted players against each other, with seats swapped where both can.

A PLAYER is 12, 12:name, 12:name@best, 12@STEP, or a scripted player such as random. Three or more,
or the snapshots of one, give a payoff matrix with ratings and its Nash mixture.
"""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from experiment.commands import shared
from experiment.errors import InputError

EXAMPLES = (
    "versus 12 random --games 2000",
    "versus 12:victim 14 --sampled --replay game.gif",
    "versus 12 13 tactical random",
    "versus latest",
    "versus scripted scripted --env blocker --choices all",
    "versus 12 12 --env showdown/gen7ou --teams mine.txt --teams theirs.txt --games 100",
)
MAX_GAMES = 10_000_000
MAX_PLAYERS = 64


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "players", nargs="+", metavar="PLAYER", help="and then any `with env.kwargs.NAME=...`"
    )
    parser.add_argument("--env", help="the game; by default the runs'")
    parser.add_argument(
        "--games", type=shared.positive, default=1000, help="in each match; by default 1000"
    )
    parser.add_argument(
        "--sampled", action="store_true", help="policies explore as at the end of training"
    )
    parser.add_argument(
        "--openings",
        type=shared.whole,
        default=0,
        metavar="N",
        help="begin each game with N random moves",
    )
    parser.add_argument("--seed", type=shared.whole, default=0, help="of the games")
    parser.add_argument(
        "--choices",
        action="append",
        metavar="A,B",
        help="a matrix over these choices before a game, or over all; again for the second player",
    )
    parser.add_argument(
        "--teams",
        action="append",
        metavar="FILE",
        help="Showdown: a matrix over the teams in this file; again for the second player",
    )
    parser.add_argument(
        "--replay",
        metavar="FILE",
        help="save a game: .svg for pgx, .html for Showdown, and else .gif or .mp4",
    )
    parser.add_argument("--save", metavar="FOLDER", help="Showdown: keep every battle")
    parser.add_argument("--out", metavar="FILE", help="a matrix's heat map; by default versus.png")
    parser.add_argument("-y", "--yes", action="store_true", help="trust runs that were imported")


def run(args: Namespace) -> None:
    words = args.players
    at = words.index("with") if "with" in words else len(words)
    changes = shared.overrides_of(words[at:]) | ({"env.name": args.env} if args.env else {})
    if max(len(args.choices or ()), len(args.teams or ())) > 2:
        raise InputError("--choices and --teams can be given twice at most: once for each player.")
    if args.teams:
        from experiment.showdown import teams

        changes |= {"env.kwargs.teams": args.teams}
        args.choices = args.choices or [",".join(teams.named(each)) for each in args.teams]
    if args.games > MAX_GAMES or max(args.seed, args.openings) >= 2**31:
        raise InputError(f"--games is at most {MAX_GAMES:,}, and --seed and --openings below 2^31.")
    from experiment.run import stored_players

    named = [stored_players.named(x, args.url) for x in words[:at]]
    if len(named) == 1 and not isinstance(named[0], str):
        named = list(named[0].snapshots())
    if len(named) < 2:
        raise InputError(
            "Name two players, or one run that has kept snapshots with checkpoint.policy_every."
        )
    if len(named) > MAX_PLAYERS:
        raise InputError(
            f"That is {len(named)} players, and there may be {MAX_PLAYERS}. Name some as RUN@STEP."
        )
    if (args.choices or args.replay) and len(named) > 2:
        raise InputError("--choices, --teams and --replay need exactly two players.")
    from experiment.commands.versus_play import Meeting

    with closing(Meeting(args, named, changes)) as meeting:
        meeting.play()
