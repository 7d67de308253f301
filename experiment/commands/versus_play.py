"""What `versus` does once its players are found: it plays, records and prints."""

import hashlib
import io
import itertools
import mimetypes
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from analysis import matches
from analysis.matches import Match
from analysis.tournaments import Tournament
from experiment.commands import shared, versus_report
from experiment.commands.versus import MAX_PLAYERS
from experiment.errors import InputError, suggestion
from experiment.policy import players
from experiment.policy.matches import Referee
from experiment.policy.players import Player
from experiment.rl.games.arena import BOTH
from experiment.rl.learner import PyTree
from experiment.run import executables
from experiment.run.results import Results
from experiment.run.stored_players import StoredPlayer
from experiment.run.workload import prng_for
from experiment.terminal import id_ranges, note, print_json, say
from mongo.files import File


class Fixture(NamedTuple):
    first: Player
    second: Player
    seats: list[int]
    """The first player's."""
    choices: tuple[int, int]


class Table(NamedTuple):
    rows: list[str]
    columns: list[str] | None
    """None if the rows meet each other."""
    fixtures: dict[tuple[int, int], Fixture]


class Meeting:
    """The players, their game and their matches. Everything is checked before any is played."""

    def __init__(
        self, args: Namespace, named: Sequence[StoredPlayer | str], changes: Mapping[str, Any]
    ) -> None:
        executables.use_jax_cache()
        stored = [each for each in named if not isinstance(each, str)]
        self._env, self._game = players.game_for(stored, changes, trust=args.yes)
        prng = prng_for([self._env.name, *(name for each in stored for name in each.code)])
        self._args, self._referee = (
            args,
            Referee(self._game, args.games, args.seed, args.openings, prng),
        )
        self._players = players.loaded(self._game, named, sampled=args.sampled, trust=args.yes)
        if _are_snapshots(args) and not args.choices and self._players[0].seat != BOTH:
            self._players += players.loaded(self._game, ["normal"], sampled=False)
        self._table = _table(self._referee, self._players, args.choices)
        self._is_matrix = bool(args.choices) or len(self._players) > 2
        if args.replay if self._is_matrix else args.out:
            raise InputError("--replay is for one match, and --out for a matrix.")
        suffixes = self._referee.replay_suffixes() if args.replay else (".png", ".pdf", ".svg")
        self._path = shared.output_path(
            args.replay or args.out or shared.unused_name("versus", ".png"), suffixes
        )
        if args.save and not hasattr(self._game, "saved"):
            raise InputError("--save is for Showdown. --replay shows one game of any kind.")
        self._folder = args.save and shared.output_folder(args.save)
        self._results = Results("versus", args.url)

    def close(self) -> None:
        for host in self._game.hosts:
            host.close()

    def play(self) -> None:
        fixtures = enumerate(self._table.fixtures.values())
        run_ids, played = zip(*(self._match(*each) for each in fixtures), strict=True)
        if self._is_matrix:
            self._conclude(list(run_ids), dict(zip(self._table.fixtures, played, strict=True)))
            return
        labels = [each.label for each in self._players]
        facts = {"id": run_ids[0], "env": self._env.name, "players": labels} | played[0]._asdict()
        if self._args.json:
            print_json(facts)
        else:
            versus_report.print_match(facts, self._game.has_stakes)
        if self._args.replay:
            note(f"Wrote {self._path}")

    def _match(self, number: int, fixture: Fixture) -> tuple[int, Match]:
        legs = self._referee.legs(*fixture, number, self._save if self._folder else None)
        match, files = matches.summarised(legs, has_stakes=self._game.has_stakes), []
        if self._args.replay:
            suffix = self._path.suffix.lower()
            files.append(
                self._written(self._referee.replay(*fixture[:2], fixture.seats[0], suffix))
            )
        config = self._config(fixture[:2])
        result = match.mean_return if self._game.has_stakes else match.score
        if self._args.choices:
            config["choices"] = [self._game.choices[n] for n in fixture.choices]
        return self._results.add(
            config, players.parents(fixture[:2]), result, match._asdict(), files
        ), match

    def _save(self, states: PyTree, labels: list[str]) -> None:
        """A battle is named by a hash of itself, so that none replaces another."""
        for files in self._game.saved(states, labels):  # type: ignore[attr-defined]
            name = hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
            for suffix, data in files.items():
                shared.write(self._folder / f"battle-{name}{suffix}", data)

    def _conclude(self, run_ids: list[int], played: Mapping[tuple[int, int], Match]) -> None:
        stakes = self._game.has_stakes
        tournament = Tournament.of(self._table.rows, self._table.columns, played, has_stakes=stakes)
        meaning = f"the row's {'mean return' if stakes else 'wins less its losses, per game'}"
        figure = tournament.plot(self._env.name, meaning)
        figure.savefig(image := io.BytesIO(), format=self._path.suffix[1:].lower(), dpi=120)
        facts, files = (
            tournament._asdict() | {"match_ids": run_ids},
            [self._written(image.getvalue())],
        )
        run_id = self._results.add(
            self._config(self._players), players.parents(self._players), None, facts, files
        )
        if self._args.json:
            print_json({"id": run_id, "env": self._env.name, **facts, "file": str(self._path)})
            return
        versus_report.print_tournament(
            tournament, meaning, square=self._table.columns is None, stakes=stakes
        )
        versus_report.warn_of_repeats(list(played.values()))
        say(f"\nWrote {self._path}, as run {run_id}. Its matches are run {id_ranges(run_ids)}.")

    def _config(self, involved: Sequence[Player]) -> dict[str, Any]:
        asked = {
            name: getattr(self._args, name) for name in ("seed", "games", "sampled", "openings")
        }
        return {
            "env": self._env.model_dump(mode="json"),
            "players": [x.label for x in involved],
            **asked,
        }

    def _written(self, data: bytes) -> File:
        shared.write(self._path, data)
        return File(self._path.name, data, mimetypes.guess_type(self._path)[0])


def _are_snapshots(args: Namespace) -> bool:
    return args.players[1:2] in ([], ["with"])


def _table(referee: Referee, everyone: list[Player], choices: list[str] | None) -> Table:
    usual = (referee.game.default_choice,) * 2
    if choices or len(everyone) == 2:
        first, second = everyone
        seats = referee.seats(first, second)
        lists = [_choices(referee, choices[n] if choices else None) for n in (0, -1)]
        cells = itertools.product(*(enumerate(each.values()) for each in lists))
        fixtures = {(i, j): Fixture(first, second, seats, (a, b)) for (i, a), (j, b) in cells}
        marks = (" (1st)", " (2nd)") if first.label == second.label else ("", "")
        rows, columns = (
            [f"{each.label}{mark} {name}".strip() for name in names]
            for each, mark, names in zip(everyone, marks, lists, strict=True)
        )
        return Table(rows, columns, fixtures)
    if all(each.seat == BOTH for each in everyone):
        pairs = itertools.combinations(enumerate(everyone), 2)
        fixtures = {(i, j): Fixture(a, b, [0, 1], usual) for (i, a), (j, b) in pairs}
        return Table([each.label for each in everyone], None, fixtures)
    sides = [[each for each in everyone if each.can_take(seat)] for seat in (0, 1)]
    if not all(sides):
        referee.seats(*everyone[:2])
    meetings = itertools.product(enumerate(sides[0]), enumerate(sides[1]))
    rows, columns = (
        [f"{x.label} ({seat})" for x in side]
        for side, seat in zip(sides, referee.game.seats, strict=True)
    )
    return Table(rows, columns, {(i, j): Fixture(a, b, [0], usual) for (i, a), (j, b) in meetings})


def _choices(referee: Referee, text: str | None) -> dict[str, int]:
    known = referee.game.choices
    if text is None:
        return {"": referee.game.default_choice}
    if not known:
        raise InputError("This game has no choices before it begins.")
    names = (
        known
        if text.lower() == "all" and text not in known
        else [each.strip() for each in text.split(",")]
    )
    for name in (each for each in names if each not in known):
        near = suggestion(name, known) or f" There are: {', '.join(known)}."
        raise InputError(f"This game has no choice {name}.{near}")
    if len(names) > MAX_PLAYERS:
        raise InputError(f"That is {len(names)} choices, and a player may have {MAX_PLAYERS}.")
    return {name: known.index(name) for name in names}
