import hashlib
import json
import zipfile
from pathlib import Path

import bson
import pytest
from support.cli import call, refused
from support.records import record

import analysis
from mongo.files import File
from mongo.store import Store


@pytest.fixture
def members(store):
    """An archive of a parent and its child, as a map from names to contents."""
    record(store, [1.0], files=[File("a.txt", b"a" * 300_000, "text/plain")])
    record(store, [2.0], {"warm_start.run": 1}, parents=[1])
    call("export", "--out", "runs.zip")
    with zipfile.ZipFile("runs.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(members, *, signed):
    if signed:
        sums = {
            name: hashlib.sha256(x).hexdigest()
            for name, x in members.items()
            if name != "manifest.json"
        }
        members["manifest.json"] = json.dumps(
            json.loads(members["manifest.json"]) | {"sha256": sums}
        )
    with zipfile.ZipFile("changed.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_runs_arrive_whole_with_ids_and_parents_remapped(members, store, new_url, sacred_script):
    sacred_script("stock", store.url)
    call("export", "--out", "runs.zip")
    other = Store(new_url())
    record(other, [0.0] * 4)
    imported = call("import", "runs.zip", "-m", other.url, "--json").json
    assert [(each["old_id"], each["id"]) for each in imported] == [(1, 5), (2, 6), (3, 7)]
    for old, new in zip(analysis.load(), analysis.load("5-7", other.url), strict=True):
        assert (old.sources, old.output, old.result, old.info) == (
            new.sources,
            new.output,
            new.result,
            new.info,
        )
        assert {n: x.data for n, x in old.artifacts.items()} == {
            n: x.data for n, x in new.artifacts.items()
        }
        assert (
            old.metrics(times=True)
            .drop(columns="run_id")
            .equals(new.metrics(times=True).drop(columns="run_id"))
        )
        links = other.db.runs.find_one(new.id)["info"]["metrics"]
        assert {
            other.db.metrics.find_one(bson.ObjectId(each["id"]))["run_id"] for each in links
        } == {new.id}
    child = analysis.load(6, other.url)[0]
    assert (child.parents.ids, child.config["warm_start"]["run"]) == ([5], 5)
    assert [
        each["is_new"] for each in call("import", "runs.zip", "-m", other.url, "--json").json
    ] == [False] * 3


def test_many_runs_each_keep_their_own_metrics_and_files(store, new_url):
    record(store, list(map(float, range(105))), files=[File("a.txt", b"a")])
    call("export", "--out", "runs.zip")
    other = Store(new_url())
    record(other, [0.0])
    call("import", "runs.zip", "-m", other.url)
    runs = analysis.load("2-106", other.url)
    assert runs.curves().iloc[-1].tolist() == runs.table()["result"].tolist() == list(range(105))
    assert other.db.fs.files.distinct("run_id", {"filename": {"$regex": "a.txt"}}) == runs.ids
    assert set(runs.ids) <= set(other.db.metrics.distinct("run_id"))
    assert call("show", 106, "-m", other.url, "--json").json["id_in_archive"] == 105


def test_a_parent_that_is_left_behind_is_not_mistaken_for_another_run(members, new_url):
    call("export", 2, "--out", "child.zip")
    record(other := Store(new_url()), [0.0])
    call("import", "child.zip", "-m", other.url)
    assert analysis.load(2, other.url)[0].parents.ids == []


def with_run(members, **fields):
    return {"runs/2.bson": bson.encode(bson.decode(members["runs/2.bson"]) | fields)}


@pytest.mark.parametrize(
    ("change", "signed", "message"),
    [
        (lambda _: {"../outside": b"x"}, True, "../outside"),
        (lambda _: {"/absolute": b"x"}, True, "/absolute"),
        (lambda _: {"metrics/2.bson": b""}, False, "checksum of metrics/2.bson"),
        (lambda _: {"runs/9.bson": b""}, False, "manifest lists"),
        (lambda _: {"runs/2.bson": b"junk"}, True, "malformed"),
        (lambda m: with_run(m, config=[1]), True, "malformed"),
        (lambda m: with_run(m, _id=1), True, "one id"),
        (lambda _: {"metrics/2.bson": bson.encode({"name": "a"})}, True, "malformed"),
        (lambda _: {"manifest.json": '{"format": 2}'}, False, "newer Rollbook"),
        (lambda _: {f"files/{'0' * 24}": bytes(400_000_000)}, False, "times its size"),
    ],
)
def test_a_bad_archive_is_refused_and_nothing_is_written(members, new_url, change, signed, message):
    write(members | change(members), signed=signed)
    other = Store(new_url())
    assert message in refused("import", "changed.zip", "-m", other.url)
    assert other.db.list_collection_names() == []
    assert not Path("../outside").exists()


def test_a_file_that_is_no_archive_is_refused(members):
    Path("cut.zip").write_bytes(Path("runs.zip").read_bytes()[:5000])
    assert "cut short" in refused("import", "cut.zip")
    assert "Cannot read" in refused("import", "missing.zip")


def test_an_archive_cannot_replace_a_source_that_other_runs_share(members, new_url):
    (name,) = (name for name, data in members.items() if data == b"print(1)\n")
    write(members | {name: b"print(6)\n"}, signed=True)
    call("import", "changed.zip", "-m", url := new_url())
    assert analysis.load(record(Store(url), [1.0]), url)[0].sources == {"train.py": "print(1)\n"}
