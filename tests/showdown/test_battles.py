"""The real simulator as a game: rules, features, the cache of live battles, and the network."""

import json
import random
from contextlib import closing
from functools import partial

import jax
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from poke_env.data import GenData
from support.cli import ROOT

from experiment.errors import InputError
from experiment.rl.games.courses import SCORES, Course, Courses
from experiment.rl.parts.networks import NetConfig
from experiment.showdown import battles, layout, teams, view
from experiment.showdown.battles import Battles
from experiment.showdown.features import Encoder
from experiment.showdown.layout import ACTIONS, FEATURES, POKEMON_WIDTH
from experiment.showdown.network import BattleNetwork
from experiment.showdown.node import Format, Node
from experiment.showdown.view import SCRIPTS, options_of

TEAMS = ROOT / "examples/teams.txt"
GEN7 = Format("gen7randombattle", 7, True)


@pytest.fixture(scope="module")
def node():
    with closing(Node()) as started:
        yield started


def legal(sight):
    return np.flatnonzero(sight.legal).tolist()


def duel(node, first, second, format_id="gen7customgame"):
    """A battle between two packed teams, after the team preview."""
    players = {"p1": {"name": "p1", "team": first}, "p2": {"name": "p2", "team": second}}
    options = {"formatid": format_id, "seed": "1,2,3,4", **players}
    (battle,) = battles.begun(node, Encoder(7, node.numbers), [options], shaped=True)
    take(node, battle, 4, 4)
    return battle


def take(node, battle, *actions):
    choices = [own.choose(action) for own, action in zip(battle.views, actions, strict=True)]
    battle.hear(node.call("choose", [(battle.id, *choices)])[0])


def packed(*sets):
    return "]".join("{}||{}|{}|{}|||||||".format(*each) for each in sets)


@pytest.mark.parametrize(("gen", "special"), [(1, ""), (7, "mega"), (8, "dynamax"), (9, "tera")])
def test_random_play_ends_and_no_legal_action_is_invalid(gen, special, capsys):
    view._tell_once.cache_clear()
    draws, offered = random.Random(gen), set()
    with closing(Battles(Format(f"gen{gen}randombattle", gen, True), [], False)) as simulator:
        capsys.readouterr()  # The first use of Showdown says that it is being installed.
        going = games = simulator.start([(bytes([n]), (-1, -1)) for n in range(5)])
        while going := [each for each in going if not each.ended]:
            sights = [each.sights() for each in going]
            assert all(x.features.shape == (FEATURES,) for pair in sights for x in pair)
            assert all(np.abs(x.features).max() < 5 for pair in sights for x in pair)
            offered |= {x for game in going for own in game.views for x in own.options.values()}
            simulator.step(going, [bytes(draws.choice(legal(x)) for x in pair) for pair in sights])
    assert capsys.readouterr().err == ""
    assert {abs(each.reward) for each in games} == {1}
    assert any(special in each for each in offered)


def test_every_move_of_every_generation_can_be_described(node):
    for gen in range(1, 10):
        encoder = Encoder(gen, node.numbers)
        assert {len(encoder._facts(x).numbers) for x in GenData.from_gen(gen).moves} == {10}
    assert all(len(node.numbers[kind]) < rows for kind, rows in layout.NAMES.items())


def test_scripts_damage_and_shaping_on_a_known_battle(node):
    ours = packed(("Raichu", "", "static", "thunder,surf,quickattack,growl"))
    battle = duel(node, ours, packed(("Golem", "", "rockhead", "harden")))
    sight = battle.sights()[0]
    assert dict(zip(SCRIPTS, sight.scripted, strict=True)) == {"highest_power": 0, "type_aware": 1}
    moves = sight.features[12 * POKEMON_WIDTH :][: 4 * layout.MOVE_WIDTH].reshape(4, -1)
    assert moves[:, -3].tolist() == [-1.5, 1, -0.5, -0.5]  # Immune, 4×, and resisted.
    # 42 × 90 × 237 / 187 / 50 × 4 × 0.925 is 355 of Golem's 322 points.
    assert moves[:, -2].tolist() == pytest.approx([0, 355 / 322, 0.037, 0], abs=0.004)
    take(node, battle, 2, 0)
    assert (battle.shaping, battle.reward, battle.ended) == (-0.0025, 0, False)
    take(node, battle, 1, 0)
    assert (battle.shaping, battle.reward, battle.ended) == (pytest.approx(0.015), 1, True)


def test_a_failed_move_costs_its_user_even_if_the_log_names_the_target(node):
    battle = duel(node, *(packed(("Blissey", "", "healer", x)) for x in ("glare", "swordsdance")))
    take(node, battle, 0, 0)
    take(node, battle, 0, 0)
    assert battle.shaping == -0.005


def test_a_player_sees_nothing_that_is_hidden(node):
    ours = packed(("Snorlax", "leftovers", "thickfat", "rest"))
    theirs = [
        packed(("Gyarados", *x)) for x in (("", "moxie", "bite"), ("eviolite", "moxie", "surf"))
    ]
    first, second = (duel(node, ours, each).sights() for each in theirs)
    assert np.array_equal(first[0].features, second[0].features)
    assert not np.array_equal(first[1].features, second[1].features)


def test_a_switch_that_is_secretly_impossible_is_chosen_again(node):
    ours = packed(("Snorlax", "", "thickfat", "rest"), ("Eevee", "", "runaway", "growl"))
    battle = duel(node, ours, packed(("Dugtrio", "", "arenatrap", "growl")))
    assert legal(battle.sights()[0]) == [0, 5]
    take(node, battle, 5, 0)
    assert [(x.to_move, legal(x)[:2]) for x in battle.sights()] == [(True, [0]), (False, [0, 1])]
    take(node, battle, 0, 0)
    assert battle.views[0].battle.turn == 2


def test_the_actions_of_a_request():
    team = [{"active": n == 0, "condition": "0 fnt" if n == 1 else "9/9"} for n in range(3)]
    moves = [{"id": "a"}, {"id": "b", "disabled": True}, {"id": "c"}]
    active = {
        "moves": moves,
        "canZMove": [None, {"move": "B"}, {"move": "C"}],
        "canUltraBurst": True,
    }
    assert options_of({"side": {"pokemon": team}, "active": [active]}) == {
        0: "move 1",
        2: "move 3",
        6: "switch 3",
        15: "move 2 zmove",
        16: "move 3 zmove",
        18: "move 1 ultra",
        20: "move 3 ultra",
    }
    team[0]["reviving"] = True
    assert options_of({"side": {"pokemon": team}, "forceSwitch": [True]}) == {5: "switch 2"}


def test_a_row_depends_on_the_course_alone_whatever_is_cached_or_killed(capsys):
    cache, draws = Courses(partial(Battles, GEN7, [], True)), random.Random(0)
    courses, history = [Course(bytes([n]), (-1, -1), b"", 0) for n in range(3)], []
    for step in range(12):
        rows = cache.rows([None, *courses]).reshape(3, -1)
        history.append((courses, rows))
        masks = rows[:, SCORES:].reshape(3, 2, -1)[..., 1 + len(SCRIPTS) :][..., :ACTIONS]
        pairs = [bytes(draws.choice(np.flatnonzero(x).tolist()) for x in each) for each in masks]
        courses = [
            x._replace(actions=x.actions + pair, check=row[3])
            for x, pair, row in zip(courses, pairs, rows, strict=True)
        ]
        if step == 5:
            psutil.Process(cache._simulator._node._process.pid).kill()
    assert "A new one plays its games again" in capsys.readouterr().err
    for courses, rows in history[::-4]:
        assert cache.rows(courses[::-1]).tobytes() == rows[::-1].tobytes()
    assert capsys.readouterr().err == ""
    cache.rows([history[-1][0][0]._replace(check=1)])
    assert "inexact" in capsys.readouterr().err
    cache.forget()


def test_scores_follow_their_moves_and_pokemon():
    network, draws = BattleNetwork(NetConfig(), ACTIONS, 1.0), np.random.default_rng(0)
    pokemon, moves, field = (
        draws.integers(0, 500, shape) / layout.ID_SCALE
        for shape in ((12, POKEMON_WIDTH), (4, layout.MOVE_WIDTH), layout.FIELD_WIDTH)
    )
    team_order, move_order = [0, 3, 1, 2, 5, 4, 6, 11, 10, 9, 8, 7], np.array([2, 0, 3, 1])
    both = [(pokemon, moves), (pokemon[team_order], moves[move_order])]
    features = np.stack([np.concatenate([a.ravel(), b.ravel(), field]) for a, b in both])
    before, after = jax.jit(network.init_with_output)(jax.random.key(0), features)[0]
    moved = [
        *move_order,
        *(4 + n for n in team_order[:6]),
        *(move_order + np.c_[[10, 14, 18]]).flat,
    ]
    assert np.asarray(after) == pytest.approx(np.asarray(before)[moved], abs=1e-5)
    assert len(set(before.tolist())) == ACTIONS


def test_a_file_of_teams_as_windows_saves_it_gives_the_same_teams(tmp_path):
    clean = teams.named(str(TEAMS))
    assert list(clean) == ["Water", "Fire", "Grass"]
    messy = "\n\n" + TEAMS.read_text().replace("\n\n", "\n\n\n").replace("\n", "  \r\n")
    (tmp_path / "a.txt").write_bytes(messy.replace(" ", "\xa0").encode("utf-8-sig"))
    assert teams.named([str(tmp_path / "a.txt"), str(TEAMS)]) == clean
    (tmp_path / "Fire.txt").write_text(clean["Water"])
    with pytest.raises(InputError, match="Two different teams are named Fire"):
        teams.named([str(tmp_path / "Fire.txt"), str(TEAMS)])


@given(
    st.lists(
        st.sampled_from(["===", "[gen7]", "[", "a", "B,", " ", "\n", "\n", "\r\n"]), max_size=25
    )
)
def test_recorded_teams_are_read_back_as_they_were(parts):
    try:
        found = teams.named("".join(parts) + "\n")
    except InputError:
        return
    assert teams.named(json.loads(json.dumps(teams.exported(found)))) == found
