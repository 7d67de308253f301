import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.records import opened, points, record, send

import analysis
from analysis import frames, learning
from mongo.files import File


def operations(db, action):
    """What MongoDB's profiler sees of an action, without the fetching of further batches."""
    db.command("profile", 2)
    action()
    db.command("profile", 0)
    seen = [each for each in db.system.profile.find() if each["op"] != "getmore"]
    db.system.profile.drop()
    return [name for each in seen if (name := next(iter(each["command"]))) != "profile"]


def read_everything():
    runs = analysis.load()
    runs.table(), runs.metrics(), runs.groups(), runs.curves()
    return [(run.config, run.sources, run.output, run.artifacts, run.parents) for run in runs]


def test_table_and_metrics(store):
    curves = {"a": [points([1, 2]), points([3])], "b": [points([5], [2]), points([6], [7])]}
    record(store, [1.5, 2.5], {"name": "mine"}, metrics=curves)
    runs = analysis.load()
    table = runs.table()[["id", "result", "seed", "algo.lr", "name", "config.name"]]
    assert table.to_numpy().tolist() == [
        [1, 1.5, 0, 0.1, "ppo", "mine"],
        [2, 2.5, 1, 0.1, "ppo", "mine"],
    ]
    assert runs.metrics().fillna(-1).to_dict("list") == {
        "run_id": [1, 1, 2, 2],
        "step": [1, 2, 1, 7],
        "a": [1, 2, 3, -1],
        "b": [-1, 5, -1, 6],
    }
    assert len(runs.metrics("a").merge(runs.table(), on="run_id")) == 3
    with pytest.raises(analysis.InputError, match="has a metric c"):
        runs.metrics("c")


def test_no_runs_give_empty_frames(store):
    runs = analysis.load()
    assert (len(runs.table()), list(runs.metrics("a")), runs.groups()) == (
        0,
        ["run_id", "step", "a"],
        {},
    )


def test_a_stock_database_is_read_whole_and_left_as_it_is(store, sacred_script):
    for outcome in ("ok", "fail", "queue"):
        sacred_script("stock", store.url, outcome)
    ragged = {"run_id": 2, "name": "text", "steps": [0, 1, 2], "values": ["a", None]}
    store.db.metrics.insert_one(ragged)
    before = store.db.command("dbHash")["collections"]
    runs = analysis.load(url=store.url)
    table = runs.table()
    assert table["status"].tolist() == ["COMPLETED", "FAILED", "QUEUED"]
    assert (table["result"][1], table["shape"][1]) == (0.5, [2, 3])
    assert runs[0].metrics().fillna(-1).to_dict("list") == {
        "run_id": [1] * 6,
        "step": [0, 0, 5, 10, 20, 30],
        "count": [1, 2, 3, -1, -1, -1],
        "loss": [1, -1, -1, 2.5, -1, 4],
    }
    assert runs.metrics("text")["text"].fillna("-").tolist() == ["a", "-"]
    assert runs.metrics(times=True)["time"].notna().sum() == 12
    done, failed, queued = runs
    assert "def main" in done.sources["sacred_script.py"]
    assert ("hello" in done.output, "on purpose" in failed.fail_trace, queued.artifacts) == (
        True,
        True,
        {},
    )
    assert runs.plot("loss").axes
    assert store.db.command("dbHash")["collections"] == before
    assert list(store.db.metrics.index_information()) == ["_id_"]


def test_the_number_of_queries_does_not_grow_with_the_runs(store):
    record(store, [1.0] * 2, files=[File("a.txt", b"a")])
    few = operations(store.db, read_everything)
    record(store, [1.0] * 50, first_seed=2)
    assert operations(store.db, read_everything) == few
    assert set(few) == {"find"}


def test_nothing_is_stale(store):
    outbox = opened([0])
    send(store, outbox)
    runs = analysis.load()
    assert runs.metrics("a").empty
    outbox.add_points(0, "a", points([1]))
    outbox.advance(0, 1)
    send(store, outbox)
    assert (runs.metrics("a")["a"].tolist(), runs.table()["env_steps"].tolist()) == ([1], [1])


def test_groups_are_by_everything_but_the_seed(store):
    for config in ({"algo.lr": 0.1}, {"algo.lr": 0.02}, {"algo.lr": 0.1, "steps": 5}):
        record(store, [1.0, 2.0], config)
    groups = {label: runs.ids for label, runs in analysis.load().groups().items()}
    assert groups == {
        "steps=5, algo.lr=0.1": [5, 6],
        "steps=100, algo.lr=0.02": [3, 4],
        "steps=100, algo.lr=0.1": [1, 2],
    }
    assert [runs.ids for runs in analysis.load().groups("algo.lr").values()] == [
        [3, 4],
        [1, 2, 5, 6],
    ]


def test_curves_are_interpolated_but_never_extended(store):
    record(store, [1.0, 1.0], metrics={"a": [points([0, 4], [0, 40]), points([7, 9], [10, 20])]})
    assert analysis.load().curves("a").fillna(-1).to_dict("list") == {
        1: [0, 1, 2, 4],
        2: [-1, 7, 9, -1],
    }
    assert analysis.load(1).curves("a", points=1).to_dict() == {1: {20.0: 2.0}}


@given(st.dictionaries(st.sampled_from("abc"), st.lists(st.integers(0, 5), min_size=1), min_size=1))
def test_every_point_lands_in_the_frame_at_its_step(steps):
    logged = {name: points(range(len(each)), each) for name, each in steps.items()}
    frame = frames.wide({1: logged}, [1], [], times=False)
    for name, each in steps.items():
        assert frame[["step", name]].dropna().to_numpy().tolist() == sorted(
            [s, n] for n, s in enumerate(each)
        )


def test_learning_measures_match_a_calculation_by_hand(store):
    steps = [10, 20, 40]
    returns = [points([3, 9, 5], steps), points([5, 5, 9], steps)]
    record(
        store,
        [5.0, 9.0],
        metrics={"eval/return": returns, "train/updates": [points([1, 2, 4], steps)] * 2},
    )
    record(store, [None], first_seed=2, status="FAILED")
    (row,) = analysis.load().learning().to_dict("records")
    # Strengths above the random return of 1 are [2, 8, 4] and [4, 4, 8].
    efficiency = ((0.2 + 0.4 + 0.1) / 14 + (0.4 + 0.2 + 0.2) / 16) / 2
    assert row.pop("left_out") == [3]
    assert row == pytest.approx(
        {
            "seeds": 2,
            "random_return": 1,
            "strength": 5,
            "max_strength": 8,
            "final_strength": 6,
            "sample_efficiency": efficiency,
            "training_efficiency": 10 * efficiency,
            "stability": (1 - 4 / 10 + 1) / 2,
            "consistency": 1 - 2 * (2 + 4 + 4) / math.sqrt(2) / 15,
        }
    )
    assert learning.efficiency(np.array([1.0, 3.0]), np.array([0, 2])) == 1.5 / 4


def test_a_plot_draws_each_groups_mean_and_says_what_it_holds(store):
    record(store, [2.0, 4.0], {"group": "_$a$"})
    record(store, [2.0], {"group": "_$a$"})
    record(store, [9.0], {"env.name": "Go"}, status="INTERRUPTED")
    pong, go = analysis.load().plot().axes
    assert (pong.get_title(), pong.lines[0].get_ydata().tolist()) == ("Pong", [0, 3])
    assert pong.get_legend().texts[0].get_text() == r"_\$a\$ (n=2, 1 repeats left out)"
    assert "1 unfinished" in go.get_legend().texts[0].get_text()
