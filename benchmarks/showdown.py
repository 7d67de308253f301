"""Showdown: battles a second beside poke-env, and what self-play reaches.

python benchmarks/showdown.py [speed] [learning]
"""

import sys
from pathlib import Path

from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed

ENV = "showdown/gen7randombattle"
BATTLES = 800
PEERS = {"16 battles at once": (BATTLES, 16), "one at a time, its default": (BATTLES // 4, 1)}
PEER = (sys.executable, str(Path(__file__).with_name("poke_env_peer.py")))


def versus(*words: object) -> tuple[float, dict]:
    done = timed([*ROLLBOOK, "versus", *map(str, words), "--env", ENV, "--json"])
    return done.seconds, done.result


def speed() -> None:
    """Whole processes, in which random players meet."""
    versus("random", "random", "--games", 2)  # Installs the simulator.
    ours = BATTLES / versus("random", "random", "--games", BATTLES)[0]
    print_header("Through", "Battles a second", "Rollbook's over that")
    print_row("`versus`", f"{ours:.1f}", "")
    for name, (battles, at_once) in PEERS.items():
        done = timed([*PEER, str(battles), str(at_once)])
        rate = done.result / done.seconds
        print_row(f"poke-env and a server, {name}", f"{rate:.1f}", f"{ours / rate:.2f}×")


def learning() -> None:
    trained = timed([*ROLLBOOK, "--json", "with", f"env={ENV}"])
    print(f"Trained in {trained.seconds:.0f} s, in {trained.peak_bytes / 1e9:.1f} GB.\n")
    print_header("Opponent", "Wins", "Ties", "95% interval of the score")
    for rival in ("random", "highest_power", "type_aware"):
        match = versus(trained.result[0]["id"], rival, "--games", 400)[1]
        interval = f"{match['low']:.1%} to {match['high']:.1%}"
        print_row(rival, f"{match['wins'] / match['games']:.1%}", match["draws"], interval)


if __name__ == "__main__":
    print_machine()
    with private_home():
        for part in (speed, learning):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
