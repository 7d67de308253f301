"""Matches, their statistics, and the `versus` command."""

from pathlib import Path
from xml.etree import ElementTree

import imageio.v2 as imageio
import numpy as np
import pytest
from scipy import stats
from support.cli import ENVS, call, refused, train

import analysis
from analysis import matches
from analysis.matches import Leg
from analysis.tournaments import Tournament

GAMES = ENVS.with_name("games.py")
SMALL = ("net.hidden=[8]", "algo.num_envs=8", "algo.rollout_steps=8", "eval.episodes=4")


def summary(*returns, repeats=False, has_stakes=False):
    legs = [
        Leg(str(n), np.array(x, float), np.arange(len(x)) * (not repeats), np.ones(len(x)))
        for n, x in enumerate(returns)
    ]
    return matches.summarised(legs, has_stakes=has_stakes)


def versus(*words):
    return call("versus", *words, "--json").json


def test_a_clean_sweep_has_an_exact_interval_and_one_repeated_game_proves_nothing():
    sweep = summary([1] * 10, [1] * 10)
    assert (sweep.low, sweep.high) == pytest.approx((0.025 ** (1 / 20), 1))
    assert (sweep.p_value, sweep.different) == (pytest.approx(2 / 2**20), True)
    repeated = summary([1] * 500, [1] * 500, repeats=True)
    assert (repeated.wins, repeated.independent_games, repeated.different) == (1000, 2, False)
    assert repeated.low < 0.2
    mixed = summary([1] * 13 + [-1] * 7)
    assert (mixed.low, mixed.high) == pytest.approx(stats.binomtest(13, 20).proportion_ci())
    assert summary([0] * 5, [0] * 5).p_value == 1


@pytest.mark.parametrize("has_stakes", [False, True])
@pytest.mark.parametrize("chances", [(0.5, 0, 0.5), (0.1, 0.2, 0.7)])
def test_a_player_is_seldom_called_different_from_itself(chances, has_stakes):
    first_seat = np.random.default_rng(0).choice([-1, 0, 1], (1000, 2, 50), p=chances)
    called = [summary(a, -b, has_stakes=has_stakes).different for a, b in first_seat]
    assert np.mean(called) < 0.065


def test_with_stakes_the_money_decides():
    match = summary([1, 1, -5] * 40, [1, -5, 1] * 40, has_stakes=True)
    assert (match.score > 0.6, match.payoff, match.different) == (True, -1, True)
    table = Tournament.of(["often", "richly"], None, {(0, 1): match}, has_stakes=True)
    assert [each["rating"] for each in table.ratings] == [-1, 1]


def test_ratings_recover_known_strengths_and_stay_finite():
    elo, played = np.array([200.0, 0, -200]), {}
    for i, j in ((0, 1), (0, 2), (1, 2)):
        wins = round(2000 / (1 + 10 ** ((elo[j] - elo[i]) / 400)))
        played[i, j] = summary([1] * wins + [-1] * (2000 - wins))
    rated = matches.ratings(played, 3)
    assert rated[:, 0] == pytest.approx(elo, abs=2)
    assert ((rated[:, 1] < elo) & (elo < rated[:, 2]) & (np.ptp(rated, axis=1) < 40)).all()
    assert np.isfinite(matches.ratings({(0, 1): summary([1] * 1000)}, 2)).all()


def test_a_matrix_over_choices_has_the_known_equilibrium(store):
    found = versus("random", "random", "--env", f"{GAMES}:Hands", "--choices=all", "--games=2")
    assert found["payoffs"] == [[0, -1, 1], [1, 0, -2], [-1, 2, 0]]
    assert found["row_mixture"] == found["column_mixture"] == pytest.approx([0.5, 0.25, 0.25])
    assert analysis.load(found["match_ids"][1])[0].config["choices"] == ["rock", "paper"]
    assert (
        analysis.load(found["id"])[0].artifacts["versus.png"].data
        == Path("versus.png").read_bytes()
    )


@pytest.mark.slow
def test_runs_snapshots_and_scripts_meet_and_each_match_is_a_run(store):
    (run_id,) = train("env=pgx/tic_tac_toe", *SMALL, "steps=192", "checkpoint.policy_every=64")
    match = versus("latest", "perfect", "--games=101", "--replay=game.svg")
    assert (match["wins"], match["draws"] + match["losses"], match["different"]) == (0, 101, True)
    assert [sum(each.values()) for each in match["by_seat"].values()] == [51, 50]
    run = analysis.load(match["id"])[0]
    assert (run.config["players"], run.parents.ids) == (["1", "perfect"], [run_id])
    assert (run.status, run.result, run.info["losses"]) == (
        "COMPLETED",
        match["score"],
        match["losses"],
    )
    assert ElementTree.fromstring(run.artifacts["game.svg"].data).tag.endswith("svg")
    own = call("versus", "latest", "1@last")
    assert ("2 distinct" in own.out, "No difference" in own.out, "--sampled" in own.err) == (
        True,
    ) * 3
    assert versus(1, 1, "--openings=2")["distinct_games"] > 100
    table = versus(run_id, "--sampled", "--games=50")
    assert table["rows"] == ["1@64", "1@128", "1@192"]
    assert np.array_equal(table["payoffs"], -np.transpose(table["payoffs"]))
    before = len(analysis.load())
    (poker,) = train("env=pgx/kuhn_poker", *SMALL, "steps=64")
    assert analysis.load(poker).metrics("eval/exploitability").iloc[0, -1] == pytest.approx(
        11 / 24, abs=0.02
    )
    for words, cause in [
        ((run_id, poker), "different games"),
        ((run_id, "random", "--env=blocker"), "different games"),
        (("1:victim", "random"), "no policy victim. It has: main"),
        ((run_id, "nash"), "no scripted player nash"),
        (("1@65", "random"), "It has: last, best, 64"),
        (("random", "random"), "--env"),
        (("random", "random", "--env=CartPole-v1"), "no two-player game"),
        ((run_id, "random", "--replay=game.gif"), ".svg"),
        ((run_id, "random", "--choices=all"), "no choices"),
    ]:
        assert cause in refused("versus", *words)
    assert len(analysis.load()) == before + 1


@pytest.mark.slow
def test_seats_are_not_swapped_for_a_policy_that_has_one(store):
    (run_id,) = train("env=blocker", "attack", *SMALL, "steps=128", "checkpoint.policy_every=64")
    match = versus(run_id, "scripted", "--games=20", "--replay=game.gif")
    assert list(match["by_seat"]) == ["blocker"]
    assert len(imageio.mimread("game.gif")) > 10
    table = versus(run_id, "scripted", "random", "--games=20")
    assert (len(table["rows"]), len(table["columns"])) == (2, 3)
    assert table["row_mixture"] == [1, 0]
    assert versus(run_id, "--games=20")["rows"] == ["normal (runner)"]
    assert "cannot meet" in refused("versus", run_id, run_id)
