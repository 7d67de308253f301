import shutil
from pathlib import Path

import numpy as np
import pytest
from support.cli import ROOT, TINY, Process, call, refused, train
from support.records import points

import analysis
from experiment.run.reproducing import Checker, Difference
from observers.sources import PACKAGES


def test_a_run_is_identical_after_the_checkout_is_edited(store, tmp_path):
    checkout, empty = tmp_path / "checkout", tmp_path / "empty"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, checkout / package)
    empty.mkdir()
    there = {"env": {"PYTHONPATH": str(checkout)}, "cwd": empty}
    Process("with", *TINY, "steps=640", **there).finish()
    ppo = checkout / "experiment/rl/agents/ppo.py"
    ppo.write_text(ppo.read_text().replace("return clipped_", "return 2 * clipped_"))
    Process("with", *TINY, "steps=640", **there).finish()
    losses = analysis.load().curves("loss/policy")
    assert not losses[1].equals(losses[2])
    result = Process("reproduce", 1, **there).finish()
    assert "Run 1 is identical" in result.out
    assert "Running the code stored" in result.err
    assert (len(analysis.load()), list(empty.iterdir())) == (2, [])


def test_a_planted_difference_is_found_with_what_changed(db):
    train(*TINY, "steps=640")
    chunk = db.metric_chunks.find_one({"name": "loss/entropy"})
    values = np.frombuffer(chunk["values"], "<f4").copy()
    values[6] = np.nextafter(values[6], np.float32(1))
    db.metric_chunks.update_one({"_id": chunk["_id"]}, {"$set": {"values": values.tobytes()}})
    older = {"experiment.dependencies": ["jax==0.1"], "rollbook.attempts.0.machine.cores": 99}
    db.runs.update_one({}, {"$set": older})
    shown = call("reproduce", 1, status=1).out
    assert "differs first at step 448, in loss/entropy" in shown
    assert "jax 0.1 → " in shown
    assert "cores 99 → " in shown


def test_stored_code_that_is_damaged_or_unsafe_does_not_run(db, tmp_path):
    train(*TINY, "steps=64")
    db.runs.update_one({}, {"$set": {"experiment.dependencies": ["--pre==1"]}})
    assert "not a name and a version" in refused("reproduce", 1, "--venv")
    escape = [["experiment/errors.py", str(tmp_path / "escaped.py")]]
    db.runs.update_one({}, {"$set": {"experiment.import_paths": escape}})
    assert "not safe" in refused("reproduce", 1)
    assert not Path(escape[0][1]).exists()
    source = db.fs.files.find_one({"filename": "experiment/errors.py"})
    db.fs.chunks.update_one(
        {"files_id": source["_id"]}, {"$set": {"data": b"#" * source["length"]}}
    )
    assert "experiment/errors.py is missing or damaged" in refused("reproduce", 1)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"a": points([1, np.nan, 3]), "time/x": points([9])}, None),
        ({"a": points([1, 2, 3])}, (2, "a")),
        ({"a": points([1, 3], [1, 3])}, (2, "a")),
        ({"a": points([1, np.nan])}, (3, "a")),
        ({"a": points([1, np.nan, 3, 4])}, (4, "a")),
        ({"a": points([1, np.nan, 0]), "b": points([1])}, (1, "b")),
    ],
)
def test_missing_extra_and_unequal_points_all_count(new, expected):
    found = Checker({"a": points([1, np.nan, 3])}, 9).check(new, np.inf)
    assert (found[:2] if isinstance(found, Difference) else found) == expected
