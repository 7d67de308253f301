import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import bson
import pytest
from support.cli import ENVS, TINY, call, train


@pytest.fixture
def inbox(monkeypatch):
    """A webhook on loopback, and the messages that reach it."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.answer)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.messages, server.answer = [], 200
        monkeypatch.setenv("ROLLBOOK_NOTIFY", f"json://127.0.0.1:{server.server_port}/hookpath")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_progress_and_the_end_are_announced_and_the_address_is_not_stored(db, inbox):
    train(*TINY, "steps=6400", "notify.every=50", "group=night")
    titles = [message["title"] for message in inbox.messages]
    assert "at step" in titles[0]
    assert titles[-1] == "Rollbook: ppo on gymnax/CartPole-v1 (night), 1 COMPLETED"
    assert b"hookpath" not in bson.encode(db.runs.find_one())


def test_a_failure_is_announced_with_its_cause(store, inbox):
    train(f"env={ENVS}:Broken", status=1)
    (message,) = inbox.messages
    assert "1 FAILED" in message["title"]
    assert "a mistake in step" in message["message"]


def test_a_failed_notification_fails_no_run(store, inbox):
    inbox.answer = 500
    result = call("--json", "with", *TINY, "steps=640")
    assert result.json[0]["status"] == "COMPLETED"
    assert "could not be sent" in result.err
