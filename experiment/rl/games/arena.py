"""A game with its opponents folded in, so that any agent can play it as an environment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from experiment.rl.envs.auto_reset import typed_observation
from experiment.rl.envs.base import Observation, ObservationSpace, Outcome, Spaces
from experiment.rl.games import players
from experiment.rl.games.base import Game
from experiment.rl.games.players import Move, where
from experiment.rl.learner import Host, PyTree

BOTH = 2
"""In the place of a seat: a random one in each game."""
_TILES = 8


class Bench(NamedTuple):
    """Opponents that differ in their weights alone."""

    move: Move
    size: int = 1
    weights: Callable[[Array], PyTree] = lambda _: None
    """Of the opponent with this index."""


class Seating(NamedTuple):
    """N games in progress."""

    state: PyTree
    seat: Array
    """The agent's."""
    opponent: Array
    """An index into all the benches, one after another."""
    score: Array
    """The agent's rewards so far."""


class Tables(NamedTuple):
    games: Seating
    tally: Array
    """[opponents, 2]: the games that each has won, with a draw as half, and those it has played."""
    over: Array | None = None
    """In an evaluation, the games that have ended."""


class _Turn(NamedTuple):
    """What has happened since the agent last acted."""

    tables: Tables
    waiting: Array
    key: Array
    reward: Array
    final: Array
    """The score of the game that has ended, or NaN."""
    illegal: Array


@dataclass(frozen=True, eq=False)
class Arena:
    """A `Vector`. A step is one move of the agent, and all that follows until its next."""

    game: Game
    benches: Sequence[Bench]
    chances: Array
    """Of each opponent's being drawn for a game."""
    seat: Array | int = BOTH
    evaluates: bool = False
    """Play one game at each table, without shaping."""

    @classmethod
    def against(cls, game: Game, script: str, seat: int = BOTH) -> Arena:
        return cls(game, [Bench(players.scripted(game, script))], np.ones(1), seat)  # type: ignore[arg-type]

    @property
    def spaces(self) -> Spaces:
        known = getattr(self.game, "observation_space", ObservationSpace())
        return Spaces(self.game.action_space, known)

    @property
    def hosts(self) -> Sequence[Host]:
        return self.game.hosts

    def for_evaluation(self, max_steps: int) -> Arena:
        return replace(self, evaluates=True)

    def observation_of(self, raw: Any) -> Observation:
        return typed_observation(raw if isinstance(raw, Observation) else Observation(raw))

    def action_of(self, action: Array) -> Any:
        return np.asarray(self.game.action_space.from_agent(action))[()]

    def start(self, key: Array, num_envs: int) -> tuple[Tables, Observation]:
        deal_key, key = jax.random.split(key)
        games = self._dealt(deal_key, jnp.ones(num_envs, bool))
        tables = Tables(games, jnp.zeros((len(self.chances), 2)))
        unused = self.game.action_space.random(key, self._seen(games))
        tables = self._played(tables, ~self._to_move(games, games.seat), unused, key).tables
        over = jnp.zeros(num_envs, bool) if self.evaluates else None
        return tables._replace(over=over), self._seen(tables.games)

    def draw(self, key: Array, steps: int, num_envs: int) -> Array:
        return jax.random.split(key, steps)

    def step(
        self, state: Tables, action: Array, drawn: Array
    ) -> tuple[Tables, Outcome, Observation]:
        going = jnp.ones(len(action), bool) if state.over is None else ~state.over
        turn = self._played(state, going, action, drawn)
        obs, ended = self._seen(turn.tables.games), ~jnp.isnan(turn.final)
        metrics = {
            "win": jnp.where(ended, turn.final > 0, jnp.nan),
            "draw": jnp.where(ended, turn.final == 0, jnp.nan),
            "loss": jnp.where(ended, turn.final < 0, jnp.nan),
        }
        metrics |= {} if obs.legal is None else {"illegal_moves": turn.illegal.astype(float)}
        # A game is never cut off, so nothing is learned from the observation at its end.
        return turn.tables, Outcome(obs, turn.reward, ended, jnp.zeros_like(ended), metrics), obs

    def _played(self, tables: Tables, waiting: Array, action: Array, key: Array) -> _Turn:
        """Advance the `waiting` games once, and then any in which the agent is not to move."""

        def advance(turn: _Turn) -> _Turn:
            (games, tally, over), waiting = turn.tables, turn.waiting
            key, reply_key, step_key, deal_key = jax.random.split(turn.key, 4)
            asked = waiting & self._to_move(games, 1 - games.seat)
            pair = jnp.stack([action, self._replies(games, asked, action, reply_key)], 1)
            actions = where(games.seat == 0, pair, pair[:, ::-1])
            state, result = players.stepped(self.game, step_key, games.state, actions, waiting)
            sign, ended, is_same_game = 1 - 2 * games.seat, result.ended, jnp.isnan(turn.final)
            score = games.score + sign * result.reward
            counts = jnp.stack([(1 - jnp.sign(score)) / 2 * ended, ended], 1)
            after, reward = games._replace(state=state, score=score), result.reward
            if over is None:
                after, reward = (
                    where(ended, self._dealt(deal_key, ended), after),
                    reward + result.shaping,
                )
            else:
                over, waiting = over | ended, waiting & ~ended
            return _Turn(
                Tables(after, tally.at[games.opponent].add(counts), over),
                waiting & ~self._to_move(after, after.seat),
                key,
                turn.reward + sign * reward * is_same_game,
                jnp.where(ended & is_same_game, score, turn.final),
                turn.illegal + turn.waiting * players.illegal(self.game, games.state, actions),
            )

        none = jnp.zeros(len(waiting))
        first = _Turn(tables, waiting, key, none, none * jnp.nan, none.astype(int))
        return jax.lax.while_loop(lambda turn: turn.waiting.any(), advance, first)

    def _replies(self, games: Seating, asked: Array, like: Array, key: Array) -> Array:
        """The opponents' actions. Each moves in a tile of its own games, as one matrix product."""
        count, sizes = len(asked), [bench.size for bench in self.benches]
        tile = count if sum(sizes) == 1 else max(count // _TILES, min(count, _TILES))
        bench_of = np.repeat(np.arange(len(sizes)), sizes)
        index_in_bench = np.concatenate([np.arange(size) for size in sizes])
        branches = [
            lambda index, *rest, x=x: x.move(x.weights(index), *rest).astype(like.dtype)
            for x in self.benches
        ]

        def reply(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            asked, actions, (key, own_key) = *carry[:2], jax.random.split(carry[2])
            who = games.opponent[asked.argmax()]
            (rows,) = jnp.nonzero(asked & (games.opponent == who), size=tile, fill_value=count)
            seen = jax.tree.map(
                lambda x: x.at[rows].get(mode="clip"), (games.state, 1 - games.seat)
            )
            bench, index = jnp.asarray(bench_of)[who], jnp.asarray(index_in_bench)[who]
            moves = jax.lax.switch(bench, branches, index, own_key, *seen)
            return (
                asked.at[rows].set(False, mode="drop"),
                actions.at[rows].set(moves, mode="drop"),
                key,
            )

        return jax.lax.while_loop(lambda carry: carry[0].any(), reply, (asked, like, key))[1]

    def _dealt(self, key: Array, wanted: Array) -> Seating:
        count, (game_key, key) = len(wanted), jax.random.split(key)
        for_seat, for_opponent = jax.random.uniform(key, (2, count))
        bounds = jnp.cumsum(self.chances)
        return Seating(
            players.started(self.game, game_key, wanted),
            jnp.where(self.seat == BOTH, for_seat < 0.5, self.seat).astype(jnp.int32),
            (for_opponent[:, None] * bounds[-1] >= bounds[None, :-1]).sum(1),
            jnp.zeros(count),
        )

    def _to_move(self, games: Seating, seats: Array) -> Array:
        return jax.vmap(lambda state, seat: self.game.to_move(state)[seat])(games.state, seats)

    def _seen(self, games: Seating) -> Observation:
        return players.observed(self.game, games.state, games.seat)
