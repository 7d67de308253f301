"""List the algorithms, environments or presets that a config can name."""

from argparse import ArgumentParser, Namespace
from typing import Any

from experiment.config import presets
from experiment.terminal import print_json, print_table, say

EXAMPLES = ("list envs",)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=list(_LISTS), help="by default, all three")


def run(args: Namespace) -> None:
    lists = {kind: make() for kind, make in _LISTS.items() if args.kind in (kind, None)}
    if args.json:
        print_json(lists[args.kind] if args.kind else lists)
        return
    for position, (kind, entries) in enumerate(lists.items()):
        if position:
            say()
        print_table((kind, ""), [(each["name"], each["about"]) for each in entries])


def _algos() -> list[dict[str, Any]]:
    from experiment.config.agents import ALGOS

    return [{"name": name, "about": config.__doc__} for name, config in ALGOS.items()]


def _envs() -> list[dict[str, Any]]:
    from experiment.config.agents import ALGOS
    from experiment.config.catalogue import env_names

    tuned = {
        env: [algo for algo in ALGOS if presets.tuned(algo, env) != presets.tuned(algo, "")]
        for env in env_names()
    }
    return [
        {"name": env, "about": f"tuned for {', '.join(algos)}" if algos else ""}
        for env, algos in tuned.items()
    ]


def _presets() -> list[dict[str, Any]]:
    named = [(name, each.meaning, each.values) for name, each in presets.NAMED.items()]
    tuned = [
        (f"{algo} on {envs}", "Tuned; applied by itself", values)
        for (algo, envs), values in presets.TUNED.items()
    ]
    return [
        {"name": name, "about": about, "values": values} for name, about, values in named + tuned
    ]


_LISTS = {"algos": _algos, "envs": _envs, "presets": _presets}
