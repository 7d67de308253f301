"""Printing a match, and a matrix of matches."""

from collections.abc import Sequence
from typing import Any

from analysis.matches import Match
from analysis.tournaments import Tournament
from experiment.terminal import note, print_table, say


def print_match(facts: dict[str, Any], has_stakes: bool) -> None:
    match, (first, second) = Match(*(facts[name] for name in Match._fields)), facts["players"]
    games = f"{match.games:,} games, {match.distinct_games:,} distinct"
    say(f"{first} against {second} in {facts['env']}: {games}\n")
    rows = [(f"as {seat}", *counts.values()) for seat, counts in match.by_seat.items()]
    print_table(
        (first, "wins", "draws", "losses"),
        [*rows, ("in all", *match[1:4])][: None if rows[1:] else 1],
    )
    say(f"\nScore {match.score:.1%}, 95% interval [{match.low:.1%}, {match.high:.1%}]")
    if has_stakes:
        say(
            f"Mean return {match.mean_return:.4g}, "
            f"95% interval [{match.return_low:.4g}, {match.return_high:.4g}]"
        )
    leader = (
        f"{first if match.payoff > 0 else second} is ahead"
        if match.different
        else "No difference is shown"
    )
    seats = "" if rows[1:] else ", in seats that were not swapped"
    say(f"{leader}{seats} (p = {match.p_value:.2g}). This is run {facts['id']}.")
    warn_of_repeats([match])


def warn_of_repeats(played: Sequence[Match]) -> None:
    if repeating := sum(each.independent_games < each.games // 2 for each in played):
        which = f"In {repeating} of the matches, the" if played[1:] else "The"
        note(
            f"{which} players repeat one game in each seat, which counts once. "
            "Try --sampled or --openings 2."
        )


def print_tournament(tournament: Tournament, meaning: str, *, square: bool, stakes: bool) -> None:
    say(f"Payoffs: {meaning}\n")
    cells = [[f"{x:+.2f}" for x in row] for row in tournament.payoffs]
    print_table(
        ("", *tournament.columns),
        [(name, *row) for name, row in zip(tournament.rows, cells, strict=True)],
    )
    form = "+.3f" if stakes else "+.0f"
    shares = tournament.row_mixture + ([] if square else tournament.column_mixture)
    say()
    print_table(
        ("player", "mean return" if stakes else "Elo", "95% interval", "Nash mixture"),
        [
            (
                x["player"],
                f"{x['rating']:{form}}",
                f"[{x['low']:{form}}, {x['high']:{form}}]",
                f"{share:.1%}",
            )
            for x, share in zip(tournament.ratings, shares, strict=True)
        ],
    )
    if not square:
        say(f"The rows' mixture gets {tournament.value:+.3f} against the columns'.")
