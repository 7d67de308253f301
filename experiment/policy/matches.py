"""Playing matches."""

import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from analysis.matches import Leg
from experiment.errors import InputError
from experiment.policy import video
from experiment.policy.players import Player
from experiment.rl.games import match
from experiment.rl.games.base import Game
from experiment.rl.games.match import Played
from experiment.rl.games.players import Move
from experiment.rl.learner import PyTree


@dataclass(frozen=True, eq=False)
class Referee:
    game: Game
    games: int
    """In each match."""
    seed: int
    openings: int
    prng: str

    def seats(self, first: Player, second: Player) -> list[int]:
        """Those that the first player can take against the second."""
        if found := [n for n in (0, 1) if first.can_take(n) and second.can_take(1 - n)]:
            return found
        raise InputError(
            f"{first.label} and {second.label} cannot meet: "
            f"both play only the {self.game.seats[first.seat]}'s seat."
        )

    def legs(
        self,
        first: Player,
        second: Player,
        seats: Sequence[int],
        choices: tuple[int, int],
        number: int,
        keep: Callable[[PyTree, list[str]], None] | None = None,
    ) -> list[Leg]:
        """The games of the match with this number, shared among the first player's `seats`.

        `keep` gets each batch of last states, and the players' labels by seat.
        """
        counts = [len(each) for each in np.array_split(range(self.games), len(seats))]
        legs = []
        for seat, count in zip(seats, counts, strict=True):
            moves, weights, chosen = _seated(first, second, choices, seat)
            program = _program(self.game, moves, keeps=keep is not None)
            key = jax.random.fold_in(jax.random.key(self.seed, impl=self.prng), 2 * number + seat)
            batches, width = [], min(counts[0], self.game.games_at_once)
            for n, start in enumerate(range(0, count, width)):
                wanted = np.arange(start, start + width) < count
                batch = program(weights, self.openings, jax.random.fold_in(key, n), chosen, wanted)
                batches.append(jax.tree.map(lambda x, rows=wanted: np.asarray(x)[rows], batch))
                if keep:
                    keep(batches[-1].state, [first.label, second.label][:: 1 - 2 * seat])
                    batches[-1] = batches[-1]._replace(state=None)
            if batches:
                played = jax.tree.map(lambda *x: np.concatenate(x), *batches)
                self._check(played)
                scores = played.score.astype(float) * (1 - 2 * seat)
                legs.append(Leg(self.game.seats[seat], scores, played.trace, played.moves))
        return legs

    def _check(self, played: Played) -> None:
        if played.illegal.any():
            raise InputError("A player has made an illegal move. `check` tests an agent's masks.")
        if played.going.any() or not np.isfinite(np.asarray(played.score)).all():
            raise InputError(f"A game had no finite result after {match.MAX_MOVES:,} moves.")

    def replay_suffixes(self) -> tuple[str, ...]:
        if self.game.replay_suffixes:
            return self.game.replay_suffixes
        if not hasattr(self.game, "render"):
            raise InputError("This game has no render(state), so it has no replay.")
        return ".gif", ".mp4"

    def replay(self, first: Player, second: Player, seat: int, suffix: str) -> bytes:
        """One more game, as an animation."""
        states = self._states(*_seated(first, second, (self.game.default_choice,) * 2, seat))
        labels = [first.label, second.label][:: 1 - 2 * seat]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"replay{suffix}")
            if self.game.replay_suffixes:
                self.game.write_replay(list(states), labels, path)  # type: ignore[attr-defined]
            else:
                video.write_frames(map(self.game.render, states), path)  # type: ignore[attr-defined]
            return path.read_bytes()

    def _states(self, moves: tuple[Move, ...], weights: PyTree, chosen: PyTree) -> Iterator[PyTree]:
        start_key, key = jax.random.split(jax.random.key(self.seed, impl=self.prng))
        advanced = jax.jit(functools.partial(match.advanced, self.game, moves))
        now = match.begun(self.game, start_key, jax.numpy.ones(1, bool), chosen)
        for _ in range(video.MAX_FRAMES):
            yield jax.tree.map(lambda x: x[0], now.state)
            if not now.going[0]:
                return
            now = advanced(weights, self.openings, now, key)


def _seated(
    first: Player, second: Player, choices: tuple[int, int], seat: int
) -> tuple[tuple[Move, ...], PyTree, PyTree]:
    """Moves, weights and choices by seat."""
    way = 1 - 2 * seat
    moves, weights = (first.move, second.move), (first.weights, second.weights)
    return moves[::way], weights[::way], np.array(choices[::way])


@functools.cache
def _program(game: Game, moves: tuple[Move, ...], *, keeps: bool) -> Callable[..., Played]:
    def played(
        weights: PyTree, openings: jax.Array, key: jax.Array, chosen: jax.Array, wanted: jax.Array
    ) -> Played:
        start_key, key = jax.random.split(key)
        begun = match.begun(game, start_key, wanted, chosen)
        last = match.finished(game, moves, weights, openings, begun, key)
        return last if keeps else last._replace(state=None)

    return jax.jit(played)
