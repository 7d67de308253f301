"""Training, `versus`, `convert` and `ladder`, on the real simulator and a real local server."""

import json
import shutil
import signal
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from support.cli import ROOT, Process, bits, call, checkpoint_step, has_ended, refused, wait_for

import analysis
from experiment.commands import ladder_play
from experiment.errors import ServiceError
from experiment.showdown import layout, node, replays
from experiment.showdown.features import Encoder
from experiment.showdown.ladder import Account, Client, Entry

TEAMS = ROOT / "examples/teams.txt"
RANDOM, OU = "--env=showdown/gen7randombattle", "--env=showdown/gen7ou"
SMALL = (
    *("env=showdown/gen7ou", "env.kwargs.teams=mine.txt", "eval.episodes=2"),
    *("algo.num_envs=4", "algo.rollout_steps=4", "algo.minibatches=1", "algo.epochs=1"),
    *("net.hidden=[8]", "net.kwargs.width=4", "net.kwargs.embedding=2", "eval.max_steps=20"),
)


def nodes(process=None):
    found = []
    for each in (process or psutil.Process()).children(recursive=True):
        with suppress(psutil.Error):
            if "".join(each.cmdline()).endswith("/pokemon-showdown"):
                found.append(each)
    return found


@pytest.mark.slow
def test_a_run_outlives_its_simulator_and_resumes_exactly(db):
    shutil.copy(TEAMS, "mine.txt")
    process = Process("with", *SMALL, "steps=1600", "checkpoint.every_seconds=0.2")
    wait_for(lambda: checkpoint_step(db))
    (victim, *_), saved = nodes(process), checkpoint_step(db)
    victim.kill()
    wait_for(lambda: checkpoint_step(db) > saved + 32)
    living = nodes(process)
    process.kill()
    assert living
    wait_for(lambda: all(map(has_ended, living)), 10)
    assert checkpoint_step(db) < 1600

    whole = Process("with", *SMALL, "steps=1600")
    wait_for(lambda: db.runs.find_one(2))
    Path("mine.txt").unlink()
    call("resume", 1)
    whole.finish()
    assert bits(1) == bits(2)


@pytest.mark.slow
def test_a_trained_policy_climbs_a_ladder(db):
    shutil.copy(TEAMS, "mine.txt")
    call("with", *SMALL, "steps=640")
    metrics = analysis.load(1).metrics()
    assert metrics["env/illegal_moves"].max() == 0
    assert (metrics["train/return"].dropna() % 0.5 != 0).any()  # Shaped, which no evaluation is.
    assert analysis.load(1)[0].result % 0.5 == 0

    # Its policy fits another format.
    words = (1, RANDOM, "--games=10", "--save=seen", "--json")
    facts = call("ladder", *words, "--against", "random", "highest_power").json
    assert facts["wins"] + facts["losses"] + facts["ties"] == facts["games"] == 10
    (run,) = analysis.load(facts["id"])
    logged = run.metrics()
    assert (run.status, run.result, run.parents.ids) == ("COMPLETED", facts["rating"], [1])
    assert logged["ladder/outcome"].sum() == facts["wins"] - facts["losses"]
    # A loss cannot raise a rating, and a win always does.
    rises = np.diff([1000, *logged["ladder/rating"]]) > 0
    assert all(x == (y == 1) for x, y in zip(rises, logged["ladder/outcome"], strict=True) if y)
    assert len(list(Path("seen").glob("*.html"))) == 10
    assert nodes() == []


def test_a_stopped_ladder_keeps_its_battles_and_leaves_no_server(db):
    process = Process("ladder", "type_aware", RANDOM, "--games=1000", "--at-once=2", "--json")
    assert any(line.startswith("1: ") for line in process.stderr)
    servers = nodes(process)
    process.terminate()
    facts = process.finish(128 + signal.SIGTERM).json
    (run,) = analysis.load()
    assert (run.status, run.result) == ("INTERRUPTED", facts["rating"])
    assert len(run.metrics()) == facts["games"]
    assert list(map(has_ended, servers)) == [True]


def test_teams_give_their_matrix_and_bad_input_its_cause(db):
    water, *_ = TEAMS.read_text().partition("=== [gen7ou] Fire")
    Path("water.txt").write_text(water)
    players = ("versus", "type_aware", "type_aware")
    table = call(*players, OU, "--teams=water.txt", f"--teams={TEAMS}", "--games=6", "--json").json
    assert table["columns"] == [f"type_aware (2nd) {x}" for x in ("Water", "Fire", "Grass")]
    ((_, fire, grass),) = table["payoffs"]
    assert fire > 0 > grass
    assert table["column_mixture"] == [0, 0, 1]

    Path("bad.txt").write_text(water.replace("Waterfall", "Spore"))
    cases = {
        (OU, "--teams=bad.txt"): "Gyarados can't learn Spore",
        (OU, "--teams=none.txt"): "Cannot read none.txt",
        (OU,): "gen7ou needs teams",
        (RANDOM, "--teams=water.txt"): "deals random teams",
        ("--env=showdown/gen7randombatle",): "Did you mean gen7randombattle",
        ("--env=showdown/gen9randomdoublesbattle",): "only singles",
        ("--env=blocker", "--save=out"): "--save is for Showdown",
    }
    for words, cause in cases.items():
        assert cause in refused("versus", "random", "random", *words)
    assert db.runs.count_documents({}) == 4
    assert nodes() == []


def test_saved_battles_are_watched_and_converted_once(store, page):
    dynamax = "--env=showdown/gen8randombattle"
    match = call(
        "versus", "type_aware", "random", dynamax, "--games=3", "--save=all", "--json"
    ).json
    saved = sorted(Path("all").glob("*.json"))
    assert call("convert", "all", "--out=rows", "--json").json["converted"] == len(saved) == 3
    won = 0
    for path in saved:
        battle, (file,) = json.loads(path.read_text()), Path("rows").glob(f"{path.stem}-*.npz")
        rows = np.load(file)
        choices = [x for x in battle["inputLog"] if x.startswith((">p1", ">p2"))]
        assert rows["seat"].tolist() == [int(x[2]) - 1 for x in choices]
        assert np.isin(rows["action"], range(4, 10)).tolist() == [" switch " in x for x in choices]
        assert rows["legal"][np.arange(len(choices)), rows["action"]].all()
        won += rows["outcome"][rows["seat"] == battle["players"].index("type_aware")][0] == 1
    assert won == match["wins"]

    marker = Path("ran").absolute()
    code = f">eval require('fs').writeFileSync('{marker}', '')"
    other_seed = [battle["inputLog"][0].replace('"seed":"', '"seed":"1'), *battle["inputLog"][1:]]
    bad = {"code": [*battle["inputLog"], code], "other": other_seed, "public": None}
    for name, inputs in bad.items():
        Path(f"all/{name}.json").write_text(json.dumps(battle | {"inputLog": inputs}))
    again = call("convert", "all", "--out=rows", "--json", status=2).json
    assert (again["converted"], again["skipped"], marker.exists()) == (0, 3, False)
    causes = (">eval", "plays out differently", "no JSON with an inputLog")
    assert all(x in y for x, y in zip(causes, again["failed"].values(), strict=True))

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.with_suffix(".html").absolute().as_uri())
    expect(page.locator("section:visible")).to_contain_text("comes in")
    page.keyboard.press("End")
    expect(page.locator("section:visible")).to_contain_text(" wins.")
    assert len(requests) == 1


def test_names_in_a_replay_stay_text():
    trap = "<img src=x>%(a)s{0}"
    log = [f"|player|p1|{trap}||", f'|switch|p1a: {trap}|Mew|"{trap}/9', f"|win|{trap}"]
    assert b"<img" not in replays.page(log)
    assert replays.page(log).count(b"&lt;img") >= 5


@pytest.fixture
def login():
    """A login server that accepts one password, and the forms that it has been sent."""
    forms = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            forms.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            assertion = "" if forms[-1]["pass"] == ["correct&horse"] else ";;Wrong password."
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"]" + json.dumps({"assertion": assertion}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/", forms
        server.shutdown()


def test_a_named_server_gets_a_login_whose_password_is_not_recorded(db, login, monkeypatch):
    monkeypatch.setattr(ladder_play, "PUBLIC_PAUSE_SECONDS", 0)
    with node.serving() as address:
        (server,) = nodes()
        sockets = [tuple(each.laddr) for each in server.net_connections("all") if each.laddr]
        assert sockets == [("127.0.0.1", urlsplit(address).port)]

        def oppose():
            encoder = Encoder(7, {kind: {} for kind in layout.NAMES})
            entry = Entry(
                "gen7randombattle", encoder, lambda x: x.legal.index(True), lambda: "null"
            )
            with suppress(ServiceError):
                list(Client(Account(address, "other"), entry).play(1, 1))

        threading.Thread(target=oppose).start()
        words = (
            "ladder",
            "type_aware",
            RANDOM,
            "--games=1",
            f"--server={address}",
            "--user=My Bot",
        )
        assert "needs the password" in refused(*words, f"--login={login[0]}")
        monkeypatch.setenv("ROLLBOOK_SHOWDOWN_PASSWORD", "wrong")
        assert "where it is to be sent" in refused(*words)
        assert "Wrong password" in refused(*words, f"--login={login[0]}")
        assert db.runs.count_documents({}) == 0
        monkeypatch.setenv("ROLLBOOK_SHOWDOWN_PASSWORD", "correct&horse")
        assert call(*words, f"--login={login[0]}", "--json").json["games"] == 1
    assert login[1][-1]["name"] == ["My Bot"]
    assert "horse" not in str(list(db.runs.find()))
    assert "connection" in call(*words, f"--login={login[0]}", status=1).err
