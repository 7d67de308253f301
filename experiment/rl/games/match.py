"""Whole games between two players."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.games import players
from experiment.rl.games.base import Game
from experiment.rl.games.players import Move
from experiment.rl.learner import PyTree

MAX_MOVES = 100_000


class Played(NamedTuple):
    """N games. Arrays have shape [N]."""

    state: PyTree
    going: Array
    score: Array
    """The first seat's rewards."""
    moves: Array
    trace: Array
    """A hash of all that the players saw and did, which is equal for repeats of one game."""
    illegal: Array


def begun(game: Game, key: Array, wanted: Array, chosen: Array) -> Played:
    """Only the `wanted` games [N] will be played."""
    none = jnp.zeros(len(wanted), int)
    state = players.started(game, key, wanted, chosen)
    return Played(state, wanted, jnp.zeros(len(wanted)), none, none.astype(jnp.uint32), none)


def advanced(
    game: Game,
    moves: Sequence[Move],
    weights: Sequence[PyTree],
    openings: Array,
    now: Played,
    key: Array,
) -> Played:
    """One move in every game that is going. The first `openings` moves of a game are random."""
    step_key, *keys = jax.random.split(jax.random.fold_in(key, now.moves.max()), 3)
    asked = jax.vmap(game.to_move)(now.state) & now.going[:, None]
    actions, trace = [], now.trace
    for seat, (move, own, own_key) in enumerate(zip(moves, weights, keys, strict=True)):
        seats = jnp.full(len(asked), seat)
        obs = players.observed(game, now.state, seats)
        random = game.action_space.random(own_key, obs)
        action = jax.lax.cond(
            asked[:, seat].any() & (now.moves.max() >= openings),
            lambda m=move, w=own, k=own_key, s=seats, r=random: m(w, k, now.state, s).astype(
                r.dtype
            ),
            lambda r=random: r,
        )
        actions.append(action)
        trace = jnp.where(asked[:, seat], _mixed(_mixed(trace, obs.features), action), trace)
    both = jnp.stack(actions, 1)
    state, result = players.stepped(game, step_key, now.state, both, now.going)
    return Played(
        state,
        now.going & ~result.ended,
        now.score + result.reward,
        now.moves + now.going,
        trace,
        now.illegal + now.going * players.illegal(game, now.state, both),
    )


def finished(
    game: Game,
    moves: Sequence[Move],
    weights: Sequence[PyTree],
    openings: Array,
    now: Played,
    key: Array,
) -> Played:
    return jax.lax.while_loop(
        lambda now: now.going.any() & (now.moves.max() < MAX_MOVES),
        lambda now: advanced(game, moves, weights, openings, now, key),
        now,
    )


def _mixed(trace: Array, values: Array) -> Array:
    words = jax.lax.bitcast_convert_type(
        values.reshape(len(trace), -1).astype(jnp.float32), jnp.uint32
    )
    places = jnp.arange(1, words.shape[1] + 1, dtype=jnp.uint32)[None]
    stirred = (words ^ (words >> 15) ^ (places * jnp.uint32(0x9E3779B9))) * jnp.uint32(0x85EBCA6B)
    return trace * jnp.uint32(0x01000193) + (stirred ^ (stirred >> 13)).sum(1)
