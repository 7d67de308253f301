"""A player on a Showdown server's ladder, over its websocket."""

import json
import math
import re
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from html import unescape
from typing import NamedTuple

from poke_env.data import to_id_str
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from experiment.errors import InputError, ServiceError
from experiment.rl.games.courses import Sight
from experiment.showdown.features import Encoder
from experiment.showdown.view import View

# Showdown handles a user's messages 0.6 s apart, and drops them if more than six wait.
PUBLIC_PAUSE_SECONDS = 0.65
_PATIENCE_SECONDS = 20.0
# The timer ends a battle well before this, unless the server's simulator has crashed.
_SILENCE_SECONDS = 600.0
_RATING = re.compile(r"^\|raw\|(.*)'s rating: \d+ &rarr; <strong>(\d+)", re.MULTILINE)


class Account(NamedTuple):
    server: str
    name: str
    login_url: str | None = None
    password: str | None = None
    pause_seconds: float = 0.0


class Entry(NamedTuple):
    """What a player brings."""

    format_id: str
    encoder: Encoder
    decide: Callable[[Sight], int]
    team: Callable[[], str]
    """For the next battle: packed, or `null` if the server deals it."""


class Finished(NamedTuple):
    opponent: str
    outcome: int
    """1, 0 or -1."""
    rating: int | None
    log: list[str]


@dataclass
class _Room:
    id: str
    view: View
    log: list[str] = field(default_factory=list)
    rating: int | None = None
    leave_at: float = math.inf


class Client:
    def __init__(self, account: Account, entry: Entry) -> None:
        self._account, self._entry = account, entry
        self._rooms: dict[str, _Room] = {}
        self._left: set[str] = set()
        self._sent_at = 0.0
        self._search: str | None = None
        """`asked`, and then `accepted`, until a battle begins."""
        self._search_at, self._played = 0.0, 0
        self._refusal: str | None = None

    def search_no_more(self) -> None:
        """Have `play` end after the battles in progress."""
        self._search_at = math.inf

    def play(self, games: int, at_once: int) -> Iterator[Finished | None]:
        """Each battle as it ends, and None at times in between."""
        server = self._account.server
        try:
            proxy = None if is_loopback(server) else True
            with connect(server, proxy=proxy, max_size=2**24, max_queue=None) as self._socket:  # type: ignore[arg-type]
                self._log_in()
                while self._rooms or (self._played < games and self._search_at < math.inf):
                    going = sum(room.view.winner is None for room in self._rooms.values())
                    self._seek(going < at_once and self._played + len(self._rooms) < games)
                    with suppress(TimeoutError):
                        self._hear(str(self._socket.recv(0.25)))
                    yield from self._leave()
                    yield None
        except (OSError, WebSocketException) as error:
            raise ServiceError(f"The connection to {server} failed: {error}") from None
        if self._refusal:
            raise InputError(f"The server refuses the search: {self._refusal}")

    def _seek(self, is_wanted: bool) -> None:
        if self._search and self._search_at == math.inf:
            self._send("|/cancelsearch")
            self._search = None
        elif is_wanted and not self._search and self._search_at <= time.monotonic():
            self._send(f"|/utm {self._entry.team()}")
            self._send(f"|/search {self._entry.format_id}")
            self._search = "asked"

    def _log_in(self) -> None:
        name = self._account.name
        while True:
            for line in str(self._socket.recv(_PATIENCE_SECONDS)).split("\n"):
                _, kind, rest = [*line.split("|", 2), "", ""][:3]
                if kind == "challstr":
                    self._send(f"|/trn {name},0,{_assertion(self._account, rest)}")
                elif kind == "nametaken":
                    raise InputError(
                        f"The server refuses the name {name}: {rest.partition('|')[2]}"
                    )
                elif kind == "updateuser" and rest.split("|")[1] == "1":
                    return

    def _hear(self, message: str) -> None:
        if message.startswith(f">battle-{self._entry.format_id}-"):
            self._hear_in_room(*message[1:].partition("\n")[::2])
        elif message.startswith("|updatesearch|") and self._search:
            searching = json.loads(message.split("|", 2)[2])["searching"]
            self._search = "accepted" if self._entry.format_id in searching else self._search
        elif message.startswith("|popup|") and self._search == "asked":
            self._search, reason = None, message.removeprefix("|popup|").replace("||", "\n")
            if reason.startswith("Due to high load"):
                self._search_at = max(self._search_at, time.monotonic() + _PATIENCE_SECONDS)
            else:
                self._refusal = reason
                self.search_no_more()

    def _hear_in_room(self, room_id: str, text: str) -> None:
        # A room that is made private gets a further part in its id.
        key = "-".join(room_id.split("-")[:3])
        if text.startswith("|init|battle") and key not in self._left:
            self._search = self._search if key in self._rooms else None
            self._rooms[key] = _Room(room_id, View(self._entry.encoder, self._account.name))
            self._send(f"{room_id}|/timer on")
        if not (room := self._rooms.get(key)):
            return
        room.id = text.split("|")[3] if text.startswith("|noinit|rename|") else room_id
        room.log += [line for line in text.split("\n") if not line.startswith("|request|")]
        room.view.read(text)
        for name, rating in _RATING.findall(text):
            if self._is_us(unescape(name)):
                room.rating, room.leave_at = int(rating), 0.0
        if room.view.winner is not None:
            room.leave_at = min(room.leave_at, time.monotonic() + _PATIENCE_SECONDS)
            return
        is_gone = text.startswith(("|deinit", "|expire|"))
        room.leave_at = 0.0 if is_gone else time.monotonic() + _SILENCE_SECONDS
        if room.view.options:
            command = room.view.choose(self._entry.decide(room.view.sight()))
            self._send(f"{room.id}|/choose {command}|{room.view.request.get('rqid', '')}")

    def _leave(self) -> list[Finished]:
        """The battles that are over, once their ratings have come or are overdue.

        One that broke off without a result does not count.
        """
        finished = []
        for key in [key for key, x in self._rooms.items() if x.leave_at <= time.monotonic()]:
            room = self._rooms.pop(key)
            self._left.add(key)
            self._send(f"|/leave {room.id}")
            winner, opponent = room.view.winner, room.view.battle.opponent_username or ""
            if winner is None:
                continue
            self._played += 1
            outcome = 0 if not winner else 1 if self._is_us(winner) else -1
            finished.append(Finished(opponent, outcome, room.rating, room.log))
        return finished

    def _is_us(self, name: str) -> bool:
        return to_id_str(name) == to_id_str(self._account.name)

    def _send(self, message: str) -> None:
        time.sleep(max(0.0, self._sent_at + self._account.pause_seconds - time.monotonic()))
        self._socket.send(message)
        self._sent_at = time.monotonic()


def is_loopback(url: str) -> bool:
    return urllib.parse.urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


def _assertion(account: Account, challenge: str) -> str:
    """The login server's word that the password is right."""
    if not account.login_url:
        return ""
    form = {"name": account.name, "pass": account.password, "challstr": challenge}
    proxies = urllib.request.ProxyHandler({} if is_loopback(account.login_url) else None)
    opener, data = urllib.request.build_opener(proxies), urllib.parse.urlencode(form).encode()
    try:
        with opener.open(account.login_url, data, _PATIENCE_SECONDS) as response:
            answer = dict(json.loads(response.read(2**20).removeprefix(b"]")))
    except (OSError, ValueError, TypeError) as error:
        raise ServiceError(f"The login at {account.login_url} failed: {error}") from None
    assertion = answer.get("assertion")
    if not isinstance(assertion, str) or assertion.startswith(";"):
        reason = str(assertion or answer.get("actionerror") or "").lstrip(";")
        raise InputError(f"The login of {account.name} was refused. {reason}".strip())
    return assertion
