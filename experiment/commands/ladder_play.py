"""What `ladder` does once its options are checked: it plays, records and prints."""

import hashlib
import itertools
import random
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Event
from typing import Any

import jax
import numpy as np

from experiment.commands import shared
from experiment.errors import InputError
from experiment.policy import players
from experiment.policy.players import Player
from experiment.rl.games.courses import Sight
from experiment.run import executables, stored_players
from experiment.run.results import Entry as RunEntry
from experiment.run.results import Results
from experiment.showdown import node, replays
from experiment.showdown.features import Encoder
from experiment.showdown.game import Showdown
from experiment.showdown.ladder import PUBLIC_PAUSE_SECONDS, Account, Client, Entry, Finished
from experiment.terminal import note, print_json, say

_OUTCOMES = {1: ("wins", "won"), -1: ("losses", "lost"), 0: ("ties", "tied")}


class Climb:
    """Everything is checked before a server is started or called."""

    def __init__(self, args: Namespace, changes: Mapping[str, Any], password: str | None) -> None:
        executables.use_jax_cache()
        words = [args.player, *([] if args.server else args.against or ["type_aware"])]
        named = [stored_players.named(word, args.url) for word in words]
        stored = [each for each in named if not isinstance(each, str)]
        self._env, game = players.game_for(stored, changes, trust=args.yes)
        if not isinstance(game, Showdown):
            raise InputError(f"Only Showdown has a ladder, and this is {self._env.name}.")
        self._args, self._game, self._password = args, game, password
        self._player, *self._opponents = players.loaded(
            game, named, sampled=args.sampled, trust=args.yes
        )
        self._folder = args.save and shared.output_folder(args.save)
        self._results, self._status = Results("ladder", args.url), 0
        self._facts: dict[str, Any] = {
            "games": 0,
            "wins": 0,
            "losses": 0,
            "ties": 0,
            "rating": None,
        }

    def play(self) -> int:
        args, everyone = self._args, [self._player, *self._opponents]
        config = {name: getattr(args, name) for name in ("seed", "games", "sampled", "user")} | {
            "env": self._env.model_dump(mode="json"),
            "players": [each.label for each in everyone],
            "server": args.server or "local",
        }
        with closing(self._battles()) as battles:  # type: ignore[type-var]
            first = next(battles)  # A refused login leaves no run behind.
            run_id = self._results.follow(
                config,
                players.parents(everyone),
                lambda run: self._record(run, itertools.chain([first], battles)),
            )
        facts = self._facts
        if args.json:
            print_json({"id": run_id, "env": self._env.name, "player": self._player.label, **facts})
            return self._status
        say(
            f"{self._player.label} on the ladder of {self._env.name}: {facts['wins']} wins, "
            f"{facts['losses']} losses, {facts['ties']} ties. Its rating is "
            f"{facts['rating'] or 'unknown'}. This is run {run_id}."
        )
        return self._status

    def _record(self, run: RunEntry, battles: Iterator[Finished | None]) -> float | None:
        facts = self._facts
        for battle in battles:
            if run.is_stopped and not self._status:
                note("Stopping after the battles in progress. A second signal gives them up.")
                self._status = 128 + run.signals[0] if run.signals else 1
                self._own.search_no_more()
            if len(run.signals) > 1:
                break
            if battle is None:
                continue
            facts["games"] += 1
            tally, word = _OUTCOMES[battle.outcome]
            facts[tally] += 1
            facts["rating"] = battle.rating or facts["rating"]
            rating = {"ladder/rating": battle.rating} if battle.rating else {}
            run.log(facts["games"], {"ladder/outcome": battle.outcome, **rating}, facts)
            if self._folder:
                page = replays.page(battle.log)
                name = f"ladder-{facts['games']}-{hashlib.sha256(page).hexdigest()[:8]}.html"
                shared.write(self._folder / name, page)
            note(
                f"{facts['games']}: {word} against {battle.opponent}, rating {battle.rating or '-'}"
            )
        return facts["rating"]

    def _battles(self) -> Iterator[Finished | None]:
        args = self._args
        if args.server:
            account = Account(
                args.server, args.user, args.login, self._password, PUBLIC_PAUSE_SECONDS
            )
            self._own = self._client(account, self._player, 0)
            yield from self._own.play(args.games, args.at_once)
            return
        with ExitStack() as stack:
            server, done = stack.enter_context(node.serving()), Event()
            pool = stack.enter_context(ThreadPoolExecutor(len(self._opponents)))
            stack.callback(done.set)
            self._own, *others = (
                # The server compares names by their letters and digits, and takes 18 characters.
                self._client(Account(server, f"{chr(65 + n)} {_plain(x.label):.16}".strip()), x, n)
                for n, x in enumerate([self._player, *self._opponents])
            )
            going = [pool.submit(_play_until, done, each, args.at_once) for each in others]
            for battle in self._own.play(args.games, args.at_once):
                yield battle
                for failed in (each for each in going if each.done()):
                    failed.result()

    def _client(self, account: Account, player: Player, number: int) -> Client:
        game, draws = self._game, random.Random(f"{self._args.seed} {number}")

        @jax.jit
        def move(weights: Any, seed: int, sight: jax.Array) -> jax.Array:
            states, seats = game.seen_as(sight[None]), jax.numpy.zeros(1, int)
            return player.move(weights, jax.random.key(seed), states, seats)[0]

        def decide(sight: Sight) -> int:
            return int(move(player.weights, np.int32(draws.getrandbits(31)), sight.packed()))

        teams, encoder = (
            list(game.teams.values()) or ["null"],
            Encoder(game.format.gen, game.numbers),
        )
        return Client(account, Entry(game.format.id, encoder, decide, lambda: draws.choice(teams)))


def _play_until(done: Event, client: Client, at_once: int) -> None:
    for _ in client.play(sys.maxsize, at_once):
        if done.is_set():
            return


def _plain(label: str) -> str:
    return "".join(each if each.isalnum() else " " for each in label)
