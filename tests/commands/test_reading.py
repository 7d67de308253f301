import csv
import io
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.cli import call, refused
from support.records import points, record

import analysis
from experiment.commands.parsing import COMMANDS
from mongo.files import File

HOSTILE = ["<script>alert(1)</script>", "[bold]x[/bold]", "=1+1", '{"$ne":1}', "\x1b[2J$\\frac$"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example(command):
    assert re.search(r"examples:\n  python -m experiment \w", call(command, "--help").out)
    assert f"\n  {command} " in call("--help").out


def test_list():
    assert call("list", "algos", "--json").json[0]["name"] == "ppo"
    assert all(word in call("list").out for word in ("gymnax/Breakout-MinAtar", "dev"))


def test_ls_sorts_limits_and_shows_what_differs(store):
    record(store, [3.0, None, 1.0])
    record(store, [2.0] * 60, {"algo.lr": 0.5})

    def ids(*words):
        return [run["id"] for run in call("ls", "--json", *words).json]

    assert ids("1-4", "--sort", "result") == [3, 4, 1, 2]
    assert ids("1-4", "--sort=-result") == [1, 4, 3, 2]
    assert (ids("--limit", 2), len(ids())) == ([62, 63], 63)
    table = call("ls")
    assert (len(table.out.splitlines()), "--all" in table.err) == (51, True)
    assert "algo.lr" in call("ls", "1-4").out.splitlines()[0]
    assert "Did you mean result?" in refused("ls", "--sort", "reslt")


def test_show_draws_the_curve(store):
    record(
        store,
        [9.0],
        metrics={"train/return": [points(range(100))], "nan": [points([float("nan")])]},
    )
    rows = [line.partition("│")[2] for line in call("show", 1).out.splitlines() if "│" in line]
    starts = [len(row) - len(row.lstrip()) for row in rows]
    assert starts == sorted(set(starts), reverse=True)
    assert len(starts) == 10
    assert "no finite values" in call("show", 1, "--metric", "nan").out
    assert call("show", 1, "--json").json["metrics"]["nan"] == {
        "points": 1,
        "step": 1,
        "last": None,
    }


def test_diff(store):
    record(store, [1.0])
    record(store, [1.0], {"algo.lr": 0.10000001}, source=b"print(2)\n")
    store.db.runs.update_one({"_id": 2}, {"$set": {"experiment.dependencies": ["jax==1"]}})
    found = call("diff", 1, 2, "--json").json
    assert (found["config"], found["packages"]) == (
        {"algo.lr": [0.1, 0.10000001]},
        {"jax": [None, "1"]},
    )
    assert found["sources"]["train.py"].endswith("-print(1)\n+print(2)")
    assert "0.10000001" in call("diff", 1, 2).out


def test_plot_writes_each_format_and_replaces_no_file_unasked(store):
    record(store, [1.0, 2.0])
    for name, start in (("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")):
        call("plot", "1-2", "--out", name)
        assert Path(name).read_bytes().startswith(start)
    assert [call("plot", "--json").json["file"] for _ in "ab"] == ["plot.png", "plot-2.png"]
    assert "must end in" in refused("plot", "--out", "a.bmp")
    assert "Did you mean eval/return?" in refused(
        "plot", "--metric", "eval/retrun", "--out", "b.png"
    )
    assert len(list(Path().iterdir())) == 5


def test_tables_are_exported_with_their_values(store):
    record(store, [-1.5], {"net.hidden": [4, 4]})
    record(store, [1 / 3], {"algo.lr": "linear(1, 0)"})
    for name, read in (("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)):
        call("export", "--out", name)
        assert (read(name)["result"].tolist(), read(name)["net.hidden"][0]) == (
            [-1.5, 1 / 3],
            "[4, 4]",
        )
        call("export", "--out", name, "--metrics")
        assert read(name).equals(analysis.load().metrics())


def test_users_text_stays_text(store):
    for name in HOSTILE:
        record(store, [1.0, 2.0], {"group": name, "=key": 1})
    record(store, [None], {"group": HOSTILE[0]}, first_seed=5, status="FAILED")
    for name in HOSTILE:
        assert {run["group"] for run in call("ls", "--json", "--", name).json} == {name}
    for words in (["ls"], ["compare", *HOSTILE]):
        shown = call(*words).out
        assert all(name in shown for name in HOSTILE[:4])
        assert "\x1b" not in shown
    call("export", "--out", "a.csv")
    with open("a.csv", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=1+1", "'=key"} <= cells
    assert not [cell for cell in cells if cell.startswith("=")]
    call("report", "--out", "a.html", "--title", HOSTILE[0])
    runs = analysis.load()
    for page in (Path("a.html").read_text(), runs._repr_html_(), runs[0]._repr_html_()):
        assert "&lt;script&gt;" in page
        assert "<script" not in page
    page = Path("a.html").read_text()
    assert "&lt;b&gt;bad" in page
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}


def test_rm_frees_what_only_its_runs_use(store, sacred_script):
    record(store, [1.0, 1.0], files=[File("a.txt", b"a")])
    sacred_script("stock", store.url)
    assert "--yes" in refused("rm", 1)
    assert call("rm", "1,3", "--yes", "--json").json == {"removed": [1, 3]}
    (kept,) = analysis.load()
    assert (kept.sources, kept.artifacts["a.txt"].data, len(kept.metrics())) == (
        {"train.py": "print(1)\n"},
        b"a",
        2,
    )
    call("rm", 2, "--yes")
    db = store.db
    assert [name for name in db.list_collection_names() if db[name].find_one()] == ["counters"]


@pytest.mark.parametrize(("answer", "status", "left"), [("n\n", 2, 1), ("", 2, 1), ("Y\n", 0, 0)])
def test_rm_asks_on_a_terminal(store, monkeypatch, answer, status, left):
    record(store, [1.0])
    monkeypatch.setattr(
        sys, "stdin", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})(answer)
    )
    assert "Delete run 1 for good?" in call("rm", 1, status=status).err
    assert len(analysis.load()) == left
