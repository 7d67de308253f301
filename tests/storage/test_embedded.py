import socket
import stat
from pathlib import Path

import psutil
import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure
from support.cli import TINY, Process, call, has_ended, refused, wait_for

import analysis
from mongo.embedded import EmbeddedServer, free_port


def test_the_server_is_private():
    url, server = call("db", "url").out.strip(), EmbeddedServer()
    assert MongoClient(url).get_default_database().runs.count_documents({}) == 0
    with pytest.raises(OperationFailure, match="authentication"):
        MongoClient("127.0.0.1", server.port()).rollbook.runs.find_one()
    sockets = server.process().net_connections("all")
    assert [tuple(s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN] == [
        ("127.0.0.1", server.port())
    ]
    assert stat.S_IMODE((server.home / "server.json").stat().st_mode) == 0o600
    password = url.split(":")[2].split("@")[0]
    assert password not in " ".join(server.process().cmdline()) + call("db", "status").out


def test_the_server_comes_back_after_a_kill_even_if_its_port_is_taken():
    server = EmbeddedServer()
    MongoClient(server.start(), journal=True).rollbook.runs.insert_one({"_id": 1})
    runs, process = analysis.load(), server.process()
    process.kill()
    wait_for(
        lambda: (has_ended(process) and not process.is_running()) or len(process.threads()) < 2
    )
    assert call("db", "status", "--json").json["running"] is False
    wait_for(lambda: free_port(server.port()) == server.port())
    with socket.create_server(("127.0.0.1", server.port())):
        assert len(runs.table()) == 1
    assert call("db", "stop", "--json").json["running"] is False


def test_four_launches_at_once_share_one_new_server():
    launches = [Process("--json", "with", *TINY, "steps=640", f"seed={n}") for n in range(4)]
    runs = [each.finish().json[0] for each in launches]
    assert sorted(run["id"] for run in runs) == list(range(1, 5))
    assert analysis.load().table()["status"].tolist() == ["COMPLETED"] * 4


def test_looking_at_an_empty_home_creates_nothing():
    assert "No runs yet" in call("ls").out
    assert call("ls", "--json").json == []
    assert "no runs yet" in refused("show", "1")
    assert not EmbeddedServer().home.exists()


def test_a_home_that_is_a_file_is_refused(monkeypatch):
    Path("file").touch()
    with monkeypatch.context() as patch:
        patch.setenv("ROLLBOOK_HOME", "file")
        assert "ROLLBOOK_HOME cannot be" in refused("db", "start")


def test_a_wrong_password_or_url_is_an_error_that_does_not_quote_it(new_url):
    url = new_url()
    wrong = url.replace(url.split(":")[2].split("@")[0], "wrong-password")
    for bad, cause in (
        (wrong, "Authentication failed"),
        ("mongodb://me:wrong-password@x@y/z", "not valid"),
    ):
        for words in (["ls"], ["with", *TINY]):
            message = refused("-m", bad, *words)
            assert cause in message
            assert "wrong-password" not in message
