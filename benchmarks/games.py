"""Two-player games with their presets: scores, attack and defence, and the speed of matches.

python benchmarks/games.py [boards] [blocker] [matches] [--seeds N]
"""

import argparse
import time

from harness import ROLLBOOK, print_header, print_machine, print_row, private_home, timed

import analysis
from experiment.policy import players
from experiment.policy.matches import Referee
from experiment.run import stored_players

RIVALS = {
    "tic_tac_toe": ["perfect"],
    "connect_four": ["random", "tactical", "lookahead"],
    "kuhn_poker": [],
}


def train(*settings: str) -> tuple[int, str]:
    launch = timed([*ROLLBOOK, "--json", "with", *settings])
    return launch.result[0]["id"], f"{launch.seconds:.0f}"


def versus(*words: object) -> dict:
    return timed(
        [*ROLLBOOK, "versus", *map(str, words), "--json", "--games=2000", "--seed=1"]
    ).result


def share(match: dict, outcome: str = "wins") -> str:
    return f"{match[outcome] / match['games']:.1%}"


def boards(seeds: range) -> None:
    """Each seed is a launch of its own. Its greedy policy plays 2,000 games, half in each seat."""
    print_header("Game", "Seed", "Seconds", "Result")
    for game, rivals in RIVALS.items():
        for seed in seeds:
            run_id, seconds = train(f"env=pgx/{game}", f"seed={seed}")
            played = {rival: versus(run_id, rival) for rival in rivals}
            results = [
                f"{x}: wins {share(m)}, loses {share(m, 'losses')}" for x, m in played.items()
            ]
            if not rivals:
                last = analysis.load(run_id).metrics("eval/exploitability").iloc[-1, -1]
                results = [f"exploitability {last:.3f}"]
            print_row(game, seed, seconds, "; ".join(results))


def blocker(seeds: range) -> None:
    """How often a blocker beats the victim, in 2,000 games with sampled actions."""
    print_header(
        "Victim", "Seed", "Normal blocker", "Closing attacker", "Separate attack", "Seconds"
    )
    alone = ["play.policies.victim.seat=runner", "steps=2.25e6"]
    for name, settings in (
        ("undefended", alone),
        ("bursts", ["bursts"]),
        ("population", ["population"]),
    ):
        for seed in seeds:
            victim, seconds = train("env=blocker", *settings, f"seed={seed}")
            start = f"play.policies.victim.start={victim}"
            attack, _ = train("env=blocker", "attack", start, f"seed={seed + 100}")
            closing = None if name == "undefended" else f"{victim}:attacker"
            rates = [
                share(versus(each, victim, "--sampled")) if each else "-"
                for each in ("normal", closing, attack)
            ]
            print_row(name, seed, *rates, seconds)


def matches(_: range) -> None:
    """10,000 games of connect four, the second time in one process."""
    run_id, _ = train("env=pgx/connect_four", "steps=1e5")
    stored = stored_players.find(str(run_id), None)
    game = players.game_for([stored], {}, trust=False)[1]
    referee = Referee(game, 10_000, 0, 0, "philox2x32")
    print_header("Players", "Seconds")
    for rival in (stored, "random", "tactical"):
        pair = players.loaded(game, [stored, rival], sampled=True)
        referee.legs(*pair, [0, 1], (0, 0), 0)
        started = time.perf_counter()
        referee.legs(*pair, [0, 1], (0, 0), 1)
        name = rival if isinstance(rival, str) else "itself"
        print_row(f"a policy against {name}", f"{time.perf_counter() - started:.2f}")


def main() -> None:
    parts = {each.__name__: each for each in (boards, blocker, matches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    print_machine()
    with private_home():
        for part in (parts[name] for name in args.parts):
            print(f"\n{part.__doc__}\n")
            part(range(args.seeds))


if __name__ == "__main__":
    main()
