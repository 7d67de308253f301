"""Installing Pokémon Showdown, and running its simulator or its server in Node."""

import itertools
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from experiment.errors import InputError, ServiceError, suggestion
from experiment.installing import npm_package
from experiment.rl.games.courses import SimulatorDied
from experiment.showdown import node_scripts
from experiment.showdown.layout import TEAM

VERSION = "0.11.11"


class Format(NamedTuple):
    id: str
    gen: int
    is_random: bool
    """Whether the simulator makes up the teams."""


class Process:
    """Node ends when its input closes, which it does however this process ends."""

    def __init__(self, script: str) -> None:
        node, package = npm_package("pokemon-showdown", VERSION, prepare=_prepare)
        self._process = subprocess.Popen(
            # Battles make much short-lived garbage, which a larger nursery frees more cheaply.
            [node, "--no-warnings", "--max-semi-space-size=32", "-e", script, package],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is ours to handle.
        )

    def exchange(self, line: bytes) -> bytes:
        """Write something, and read a line. It is empty if Node has ended."""
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(line)
            self._process.stdin.flush()
        answer = self._process.stdout.readline()
        return answer if answer.endswith(b"\n") else b""

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


class Node(Process):
    """The simulator, without a server."""

    def __init__(self) -> None:
        super().__init__(node_scripts.SIMULATOR)
        self.battle_ids = itertools.count()
        self.dropped: list[int] = []
        """Battles that the next call frees."""

    def call(self, method: str, items: Sequence[Any]) -> list[Any]:
        if not items:
            return []
        answer = self.exchange(orjson.dumps([method, items, self.dropped]) + b"\n")
        self.dropped = []
        if not answer:
            raise SimulatorDied(f"Showdown's simulator ended with status {self._process.wait()}.")
        return orjson.loads(answer)

    @cached_property
    def numbers(self) -> dict[str, dict[str, int]]:
        """By kind, the number of each species, item, ability and move, from 1."""
        kinds = self._facts["names"].items()
        return {kind: {name: n for n, name in enumerate(names, 1)} for kind, names in kinds}

    def format(self, format_id: str) -> Format:
        """A format that can be played here, or an error that says why not."""
        if format_id not in (known := self._facts["formats"]):
            raise InputError(f"Showdown has no format {format_id}.{suggestion(format_id, known)}")
        (facts,) = self.call("format", [format_id])
        if facts["kind"] != "singles":
            raise InputError(f"{format_id} is a {facts['kind']} format; only singles are played.")
        if not (gen := re.fullmatch(r"gen(\d)", facts["mod"])):
            raise InputError(f"{format_id} changes the game's data, which poke-env cannot follow.")
        if facts["random"] and facts["team_size"] > TEAM:
            raise InputError(f"{format_id} deals teams of more than {TEAM} Pokémon.")
        return Format(format_id, int(gen[1]), facts["random"])

    @cached_property
    def _facts(self) -> dict[str, Any]:
        return self.call("facts", [None])[0]


@contextmanager
def serving() -> Iterator[str]:
    """The websocket address of a new server on loopback, which lasts as long as the block."""
    with closing(Process(node_scripts.SERVER)) as server:
        if not (port := server.exchange(b"").strip()).isdigit():
            raise ServiceError("Showdown's server did not start.")
        yield f"ws://127.0.0.1:{int(port)}/showdown/websocket"


def _prepare(package: Path) -> None:
    """The server wants these to exist."""
    (package / "config" / "config.js").write_text(node_scripts.SERVER_CONFIG)
    for folder in ("logs/repl", "config/chat-plugins"):
        (package / folder).mkdir(parents=True, exist_ok=True)
