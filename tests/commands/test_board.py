"""Real Omniboard, in a real browser."""

import http.client
import json
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from support.cli import ROOT, TINY, Process, has_ended, wait_for
from support.records import points, record

from mongo.files import File

TRAP = b"<p>a page</p><script>document.body.append(' that ran')</script>"


@pytest.fixture
def board(store):
    """Starts `board` once the test has stored its runs, and gives its address and process."""

    def start():
        process = Process("board", "--json")
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return json.loads(line)["url"], process

    return start


def test_a_browser_sees_the_table_a_plot_a_source_and_artifacts(store, board, page):
    Process("with", *TINY, "steps=640", "group=<b>first</b>").finish()
    files = [File("notes.txt", b"what I saw", "text/plain"), File("page.html", TRAP, "text/html")]
    record(store, [1.0], metrics={"long": [points(np.arange(2_000_000))]}, files=files)
    url, _ = board()
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.goto(url)
    for text in ("<b>first</b>", "gymnax/CartPole-v1", "COMPLETED"):
        expect(page.locator(".fixedDataTableLayout_main").first).to_contain_text(text)

    page.get_by_text("►").nth(1).click()
    expect(page.locator(".js-plotly-plot .legend")).to_contain_text("eval/return")
    page.get_by_text("Source Files").click()
    page.get_by_text("experiment/rl/agents/ppo.py").first.click()
    expect(page.get_by_text("Proximal policy optimisation with a clipped")).to_be_attached()
    page.get_by_text("Artifacts").click()
    expect(page.get_by_text("best_policy.npz").first).to_be_attached()

    page.reload()
    page.get_by_text("►").first.click()
    # Omniboard draws each curve twice: as it is, and smoothed.
    expect(page.locator(".js-plotly-plot .scatterlayer .trace")).to_have_count(2)
    drawn = page.locator(".js-plotly-plot").evaluate(
        "plot => plot.data.map(x => [x.x.length, x.y.at(-1)])"
    )
    assert drawn == [[100_000, 1_999_999]] * 2
    page.get_by_text("Artifacts").click()
    page.get_by_text("notes.txt").first.click()
    expect(page.get_by_text("what I saw")).to_be_attached()
    page.get_by_text("page.html").first.click()
    expect(page.frame_locator("iframe").locator("body")).to_have_text("a page")
    assert hosts <= {"127.0.0.1", None}


def test_only_our_own_page_with_the_token_gets_in(store, board):
    record(store, [1.0, 2.0])
    url, process = board()
    (node,), port = process.children(), urlsplit(url).port

    def ask(path="/sacred/api/v1/Runs/1", method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request(
            method, path, headers={k.replace("_", "-"): x for k, x in headers.items()}
        )
        return connection.getresponse()

    cookie = ask(f"/?{urlsplit(url).query}").getheader("Set-Cookie")
    assert "HttpOnly; SameSite=Strict" in cookie
    ours = {"Cookie": cookie.partition(";")[0]}
    allowed = ask(**ours)
    assert (allowed.status, allowed.getheader("Access-Control-Allow-Origin")) == (200, None)
    strangers = [
        {},
        {"Cookie": ours["Cookie"][:-1]},
        ours | {"Host": f"rebound.example:{port}"},
        ours | {"Origin": "http://127.0.0.1:1"},
        ours | {"Sec_Fetch_Site": "same-site"},
    ]
    assert {ask(method=m, **each).status for each in strangers for m in ("GET", "DELETE")} == {403}
    assert ask("/?token=wrong").status == 403
    assert store.db.runs.count_documents({}) == 2
    assert [tuple(s.laddr) for s in node.net_connections() if s.status == psutil.CONN_LISTEN] == [
        ("127.0.0.1", port)
    ]
    assert "mongodb://" not in " ".join(node.cmdline())

    assert ask(method="DELETE", **ours).status == 204
    process.terminate()
    process.finish(None)
    assert has_ended(node)
    assert store.db.metric_chunks.distinct("run_id") == [2]


def test_omniboard_ends_with_a_killed_board(board):
    _, process = board()
    (node,) = process.children()
    process.kill()
    assert wait_for(lambda: has_ended(node), 20)


def test_the_compose_file_has_no_default_secret_and_publishes_on_loopback():
    from ruamel.yaml import YAML

    services = YAML(typ="safe").load(ROOT / "mongo/compose.yaml")["services"].values()
    secrets = [
        x
        for each in services
        for k, x in each["environment"].items()
        if k.endswith(("PASSWORD", "TOKEN"))
    ]
    assert [":?" in each for each in secrets] == [True, True]
    assert all("127.0.0.1" in port for each in services for port in each["ports"])
