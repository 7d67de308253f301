"""Games, their scripted players, and the arena that folds opponents in."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import exploitability as spiel
from support.cli import ROOT

from experiment.config import user_code
from experiment.rl.games import kuhn, match, pgx_game, players
from experiment.rl.games.arena import Arena, Bench
from experiment.rl.games.blocker import Blocker, Field
from experiment.rl.games.pgx_game import Pgx
from experiment.rl.parts.rollout import Position, collect

Nim = user_code.load(f"{ROOT}/examples/nim.py:Nim")
KEY = jax.random.key(0)
NO_CHOICE = jnp.zeros(2, int)


def played(game, first, second, games=400):
    moves = [players.scripted(game, name) for name in (first, second)]
    start = match.begun(game, KEY, jnp.ones(games, bool), NO_CHOICE)
    return jax.jit(lambda now: match.finished(game, moves, [None] * 2, 0, now, KEY))(start)


@functools.cache
def compiled(game):
    return jax.jit(game.reset), jax.jit(game.step)


def after(game, *actions, key=KEY):
    reset, step = compiled(game)
    state = reset(key, NO_CHOICE)
    for action in actions:
        state, result = step(KEY, state, jnp.array([action, action]))
    return state, result if actions else None


def rollout(arena, steps, num_envs):
    def run():
        act = lambda obs, key: arena.spaces.actions.random(key, obs)  # noqa: E731
        start, keys = Position(*arena.start(KEY, num_envs)), jax.random.split(KEY, steps)
        return collect(arena, start, act, keys, arena.draw(jax.random.key(1), steps, num_envs))

    return jax.jit(run)()


def test_the_pgx_ids_are_its_two_player_games():
    import pgx

    others = {"2048", "bridge_bidding", "sparrow_mahjong"}
    assert {x for x in pgx.available_envs() if not x.startswith("minatar")} - others == set(
        pgx_game.IDS
    )


def test_rewards_are_by_seat_whoever_pgx_lets_begin():
    game, beginners = Pgx("tic_tac_toe"), set()
    for seed in range(6):
        state, result = after(game, 0, 3, 1, 4, 2, key=jax.random.key(seed))
        assert (result.reward, result.ended) == (1, True)
        beginners.add(int(state.first))
    assert beginners == {0, 1}


def test_the_perfect_player_never_loses_and_varies_its_moves():
    game = Pgx("tic_tac_toe")
    own = played(game, "perfect", "perfect")
    assert not own.score.any()
    assert len(np.unique(own.trace)) > 200
    assert played(game, "random", "perfect").score.max() == 0
    # Published: at random, the first seat wins 58.5% and loses 28.8%.
    assert played(game, "random", "random", 4000).score.mean() == pytest.approx(0.297, abs=0.04)


def test_the_tactical_players_win_block_and_look_ahead():
    game = Pgx("connect_four")
    scripts = {
        x: jax.jit(jax.vmap(game.scripts()[x], (0, None, None))) for x in ("tactical", "lookahead")
    }

    def moves(name, *history):
        state = after(game, *history)[0]
        return set(scripts[name](jax.random.split(KEY, 80), state, len(history) % 2).tolist())

    for name in scripts:
        assert moves(name, 0, 1, 0, 1, 0, 1) == {0}
        assert moves(name, 0, 1, 0, 1, 0) == {0}
    # The opponent has the second row of columns 0 to 2, and column 3 is empty.
    trap = (0, 0, 2, 2, 6, 1, 6, 1)
    assert (moves("tactical", *trap), 3 in moves("lookahead", *trap)) == (set(range(7)), False)


def test_kuhn_exploitability_agrees_with_openspiel():
    game = pyspiel.load_game("kuhn_poker")
    names = [f"{card}{history}" for history in ("", "p", "b", "pb") for card in range(3)]
    for bets in (np.full(12, 0.5), *np.random.default_rng(0).random((5, 12))):
        table = spiel_policy.TabularPolicy(game)
        for name, bet in zip(names, bets, strict=True):
            table.policy_for_key(name)[:] = [1 - bet, bet]
        expected = spiel.exploitability(game, table)
        assert kuhn.exploitability(jnp.array(bets)) == pytest.approx(expected, abs=1e-6)
    assert kuhn.exploitability(jnp.full(12, 0.5)) == pytest.approx(11 / 24)


def test_kuhn_situations_are_what_pgx_shows_and_the_nash_player_cannot_be_exploited():
    game, seen = Pgx("kuhn_poker"), set()
    for seed in range(12):
        for spot, history in enumerate([(), (kuhn.PASS,), (kuhn.BET,), (kuhn.PASS, kuhn.BET)]):
            state, _ = after(game, *history, key=jax.random.key(seed))
            features = game.observe(state, len(history) % 2).features
            seen.add(row := 3 * spot + int(features[:3].argmax()))
            np.testing.assert_array_equal(kuhn.situations().features[row], features)
    assert len(seen) == 12
    acts = jax.vmap(jax.vmap(kuhn.nash, (0, None)), (None, 0))
    bets = (acts(jax.random.split(KEY, 20_000), kuhn.situations()) == kuhn.BET).mean(1)
    assert kuhn.exploitability(bets) < 0.005


def test_blocker_ends_by_crossing_catching_or_time():
    game = Blocker()

    def result(runner, blocker, steps=0):
        state = Field(jnp.array([runner, blocker]), jnp.zeros((2, 2)), jnp.ones((2, 2)), steps)
        return tuple(map(float, game.step(KEY, state, jnp.array([[5.0, 0], [0, 0]]))[1][:2]))

    assert result([0.95, 0], [0, 0]) == (1, 1)
    assert result([0.9, 0], [0, 0]) == (0, 0)
    assert result([-0.06, 0], [0.1, 0]) == pytest.approx((-0.6, 1))
    assert result([-0.06, 0], [0.5, 0], steps=79) == pytest.approx((-0.6, 1))
    assert 0.3 < (played(game, "scripted", "scripted").score > 0).mean() < 0.9
    assert (played(game, "random", "scripted").score > 0).mean() < 0.02


def test_an_opponent_is_drawn_for_each_game_and_stays_for_all_of_it():
    game = Nim()
    # Place n takes n + 1 stones where it can, and the last bench is never drawn.
    takes = Bench(lambda n, key, state, seats: jnp.minimum(n, state.stones - 1), 2, lambda n: n)
    benches = [takes, Bench(players.scripted(game, "best"))]
    position, (obs, action, outcome) = rollout(Arena(game, benches, jnp.array([3.0, 1, 0])), 60, 64)
    wins, games = position.env_state.tally.T
    assert games.sum() == outcome.terminated.sum()
    assert (games[0] / games.sum(), games[2]) == (pytest.approx(0.75, abs=0.04), 0)
    assert wins.sum() == (outcome.reward < 0).sum() == (outcome.metrics["loss"] == 1).sum()
    replies = obs.features.argmax(-1) - action - 1 - outcome.obs.features.argmax(-1)
    twice = ~outcome.terminated[:-1] & ~outcome.terminated[1:]
    assert twice.any()
    assert (replies[:-1] == replies[1:])[twice].all()
    assert set(replies[~outcome.terminated].tolist()) == {1, 2}


@pytest.mark.parametrize("name", ["connect_four", "leduc_holdem"])
def test_no_illegal_move_is_played_even_where_turns_are_uneven(name):
    _, (obs, action, outcome) = rollout(Arena.against(Pgx(name), "random"), 400, 4)
    assert jnp.take_along_axis(obs.legal, action[..., None], -1).all()
    assert outcome.terminated.any()
    assert not outcome.metrics["illegal_moves"].any()
    assert not outcome.reward[~outcome.terminated].any()


def test_an_illegal_move_would_be_counted():
    cheat = Bench(lambda _, key, state, seats: jnp.ones_like(seats))
    _, (_, _, outcome) = rollout(Arena(Nim(), [cheat], jnp.ones(1)), 20, 8)
    assert outcome.metrics["illegal_moves"].any()
