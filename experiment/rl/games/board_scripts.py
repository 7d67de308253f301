"""Scripted players for small board games in which the seats take turns."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from experiment.rl.envs.base import best_legal
from experiment.rl.games.base import Game
from experiment.rl.learner import PyTree

_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
_PLACE_VALUES = 3 ** np.arange(9)


def tactical(game: Game, key: Array, state: PyTree, seat: Array) -> Array:
    """Wins if it can, and else takes a place where the opponent would win. Otherwise at random."""
    wins, replies, legal = _two_moves(game, key, state, seat)
    threats = (replies & ~np.eye(len(wins), dtype=bool)).any(0)
    return _any_best(key, 2.0 * wins + threats, legal)


def lookahead(game: Game, key: Array, state: PyTree, seat: Array) -> Array:
    """Like `tactical`, but it also avoids any move that opens a win for the opponent."""
    wins, replies, legal = _two_moves(game, key, state, seat)
    return _any_best(key, 1.0 * wins - replies.any(1), legal)


def _two_moves(game: Game, key: Array, state: PyTree, seat: Array) -> tuple[Array, Array, Array]:
    """Which actions [A] win, which replies [A, A] to each then win, and which actions are legal."""
    actions = jnp.arange(game.action_space.size)

    def tried(state: PyTree, mover: Array) -> tuple[PyTree, Array, Array, Array]:
        after, result = jax.vmap(lambda a: game.step(key, state, jnp.stack([a, a])))(actions)
        legal = jnp.asarray(game.observe(state, mover).legal)
        return after, legal & (result.reward * (1 - 2 * mover) > 0), result.ended, legal

    after, wins, ended, legal = tried(state, seat)
    replies = jax.vmap(lambda each: tried(each, 1 - seat)[1])(after)
    return wins, replies & (legal & ~ended)[:, None], legal


def perfect(game: Game, key: Array, state: PyTree, seat: Array) -> Array:
    """Tic-tac-toe: any of the moves that are best by minimax."""
    obs = game.observe(state, seat)
    marks = obs.features.reshape(9, 2).astype(int)
    board = ((marks[:, 0] + 2 * marks[:, 1]) * _PLACE_VALUES).sum()
    return _any_best(key, jnp.asarray(_move_values())[board], obs.legal)


def _any_best(key: Array, values: Array, legal: Array | None) -> Array:
    return best_legal(2.0 * values + jax.random.uniform(key, values.shape), legal)


@functools.cache
def _move_values() -> NDArray[np.int8]:
    """[boards, 9]. A board's digits in base 3 are 1 for the mover's marks and 2 for the other's."""
    table = np.zeros((3**9, 9), np.int8)

    @functools.cache
    def value(board: tuple[int, ...]) -> int:
        if any(board[a] == board[b] == board[c] == 2 for a, b, c in _LINES):
            return -1
        other = tuple((3 - mark) % 3 for mark in board)
        moves = {n: -value((*other[:n], 2, *other[n + 1 :])) for n in range(9) if not board[n]}
        table[np.dot(board, _PLACE_VALUES), list(moves)] = list(moves.values())
        return max(moves.values(), default=0)

    value((0,) * 9)
    return table
