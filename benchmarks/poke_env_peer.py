"""poke-env's random players through a Showdown server. Prints the number of battles.

python benchmarks/poke_env_peer.py BATTLES AT_ONCE
"""

import asyncio
import logging
import os
import sys

from poke_env import RandomPlayer, ServerConfiguration

from experiment.showdown.node import serving


async def play(server: str, battles: int, at_once: int) -> int:
    first, second = (
        RandomPlayer(
            battle_format="gen7randombattle",
            max_concurrent_battles=at_once,
            server_configuration=ServerConfiguration(server, ""),
            log_level=logging.ERROR,
        )
        for _ in range(2)
    )
    await first.battle_against(second, n_battles=battles)
    return first.n_finished_battles


if __name__ == "__main__":
    with serving() as address:
        print(asyncio.run(play(address, *map(int, sys.argv[1:]))), flush=True)
    os._exit(0)
