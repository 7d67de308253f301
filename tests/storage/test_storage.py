from datetime import UTC, datetime
from pathlib import Path

import bson
import gridfs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.records import attempt, opened, points, record, send

import analysis
from experiment.errors import InputError
from mongo import delivery, raw_arrays, reading, removal, series
from mongo.delivery import deliver
from mongo.files import File
from mongo.records import Ending


def dump(db):
    return {name: list(db[name].find().sort("_id", 1)) for name in db.list_collection_names()}


def test_delivering_a_batch_again_changes_nothing(store):
    outbox = opened([0, 1])
    outbox.add_points(0, "loss", points(range(300)))
    outbox.add_artifact(0, File("$big.bin", bytes(range(256)) * 3000))
    outbox.end(0, Ending("COMPLETED", datetime.now(UTC), "$status"))
    batch = outbox.take({"note": "$config"})
    deliver(store, batch, Path(), all_views=True)
    once = dump(store.db)
    deliver(store, batch, Path(), all_views=True)
    assert dump(store.db) == once
    run = store.db.runs.find_one({"_id": 1})
    assert (run["result"], run["info"]["note"]) == ("$status", "$config")
    assert (
        gridfs.GridFS(store.db).get(run["artifacts"][0]["file_id"]).read()
        == bytes(range(256)) * 3000
    )


def test_a_run_stays_alive_through_a_long_upload(store, monkeypatch):
    outbox = opened([0])
    send(store, outbox)
    outbox.add_artifact(0, File("large.bin", bytes(10**6)))
    batch, long_ago = outbox.take({}), datetime(2020, 1, 1, tzinfo=UTC)
    batch["fields"]["heartbeat"] = long_ago
    store.db.runs.update_one({}, {"$set": {"heartbeat": long_ago}})
    assert analysis.load(1)[0].status == "DEAD"
    monkeypatch.setattr(delivery, "_RENEW_SECONDS", 0)
    deliver(store, batch, Path(), all_views=False)
    assert analysis.load(1)[0].status == "RUNNING"


def test_a_replaced_artifact_frees_its_file(store):
    outbox = opened([0])
    for data in (b"old", b"new"):
        outbox.add_artifact(0, File("policy.npz", data))
        send(store, outbox)
    assert analysis.load(1)[0].artifacts["policy.npz"].data == b"new"
    assert [each["data"] for each in store.db.fs.chunks.find({"run_id": 1})] == [b"new"]


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(0, 400), st.floats(0, 1), st.booleans()), min_size=1, max_size=6)
)
def test_a_curve_is_what_the_latest_attempts_left(store, stretches):
    outbox, attempts, expected = opened([0]), [], []
    for number, (length, kept_share, sends) in enumerate(stretches):
        del expected[int(kept_share * len(expected)) :]
        attempts.append(attempt(f"{9 - number}", len(expected)))
        outbox.set_attempts(0, attempts)
        outbox.add_points(0, "x", points([number] * length, np.arange(length) + len(expected) + 1))
        expected += [number] * length
        if sends:
            send(store, outbox)
    run_id = send(store, outbox).run_ids[0]
    frame = analysis.load(run_id).metrics()
    assert frame["step"].tolist() == list(range(1, len(expected) + 1))
    assert (frame["x"].tolist() if expected else []) == expected
    assert (store.db.metrics.find_one({"run_id": run_id}) or {"values": []})["values"] == expected


def test_two_million_points_come_back_whole_with_one_thinned_view(store):
    values = np.random.default_rng(0).random(2_000_000)
    record(store, [1.0], metrics={"loss": [points(values)]})
    assert np.array_equal(analysis.load(1).metrics("loss")["loss"], values)
    (view,) = store.db.metrics.find()
    assert (len(view["steps"]), view["thinned_from"]) == (100_000, 2_000_000)
    assert (view["steps"][0], view["steps"][-1], set(np.diff(view["steps"]))) == (
        1,
        2_000_000,
        {20, 21},
    )
    assert view["values"] == values[np.array(view["steps"]) - 1].tolist()


@given(
    st.lists(
        st.tuples(
            st.integers(-(2**61), 2**61) | st.integers(0, 2), st.floats() | st.floats(width=32)
        ),
        min_size=1,
    )
)
def test_packing_loses_nothing(logged):
    steps, values = zip(*logged, strict=True)
    (chunk,) = series.packed("a", "b", 0, points(values, steps))
    unpacked = series._unpacked(bson.decode(bson.encode(chunk)))
    assert repr([unpacked.steps.tolist(), unpacked.values.tolist()]) == repr(
        [list(steps), list(values)]
    )


def test_an_id_is_never_used_again_and_steps_around_stock_sacreds(store):
    removal.remove(store, record(store, [1.0, 1.0]))
    assert record(store, [1.0]) == [3]
    store.db.runs.insert_one({"_id": 4})
    assert record(store, [1.0]) == [5]


def test_a_run_from_a_newer_format_is_refused(store):
    record(store, [1.0])
    store.db.runs.update_one({}, {"$inc": {"rollbook.format": 1}})
    with pytest.raises(InputError, match="newer Rollbook"):
        analysis.load().table()


@pytest.fixture
def six_runs(store):
    record(store, [1.0, 2.0], {"group": "base", "net.hidden": [64, 64]})
    record(store, [3.0, 4.0], {"group": '{"$ne":1}', "algo.lr": 0.001, "env.name": "gymnax/Go"})
    record(
        store, [None], {"group": "a,b=c", "algo.lr": "linear(0.001, 0.0, 100000)"}, status="FAILED"
    )
    record(store, [None], status="RUNNING")


@pytest.mark.usefixtures("six_runs")
def test_selectors(store):
    expected = {
        "2": [2],
        "2-4,6": [2, 3, 4, 6],
        " Latest ": [6],
        "base,latest": [2],
        '{"$ne":1}': [3, 4],
        'group={"$ne":1}': [3, 4],
        'seed={"$ne":1}': [],
        "a,b=c": [5],
        "algo.lr=linear(1e-3,0,1e5)": [5],
        "algo.lr=1e-3,status=completed": [3, 4],
        "net.hidden=[64,64],seed=1": [2],
        "env=go": [3, 4],
        "env=.*": [],
        "result>=2,result<4": [2, 3],
        "status!=COMPLETED": [5, 6],
        "status=RUNNING": [6],
        "status=DEAD": [],
    }
    assert {selector: reading.find_ids(store, selector) for selector in expected} == expected
    for selector, message in {
        "9": "no run 9",
        "bsae": "Did you mean base",
        "4-2": "backwards",
        "algo.lrr!=1": "Did you mean algo.lr",
        "status!=COMPLETE": "Did you mean COMPLETED",
    }.items():
        with pytest.raises(InputError, match=message):
            reading.find_ids(store, selector)


@pytest.mark.usefixtures("six_runs")
@given(st.text('ab$.,=!<>[]{}"-01 \0'))
def test_any_selector_gives_runs_or_a_clear_error(store, selector):
    try:
        assert set(reading.find_ids(store, selector)) <= set(range(1, 7))
    except InputError:
        assert selector != "1"


NUMBERS = st.integers(-(2**62), 2**62) | st.integers(-9, 9) | st.floats(allow_nan=False)


@given(
    st.lists(NUMBERS | st.none() | st.text(max_size=3), max_size=4),
    NUMBERS,
    st.sampled_from([0, 1, 9, 10, 11, 100, 1001]),
)
def test_raw_arrays_agree_with_pymongo(tail, item, repeats):
    document = {
        "run_id": 3,
        "name": "é",
        "values": [item] * repeats + tail,
        "steps": list(range(repeats)),
    }
    first, second = raw_arrays.documents(
        bson.encode(document) + bson.encode({"other": {"kind": 1}})
    )
    assert {k: x.tolist() if isinstance(x, np.ndarray) else x for k, x in first.items()} == document
    assert second == {"other": {"kind": 1}}
