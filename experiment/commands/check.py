"""Test your own environment, agent or network against what training assumes. Records nothing."""

import sys
import textwrap
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout

from experiment.commands.shared import add_settings, after_with
from experiment.config.layers import user_layers
from experiment.terminal import print_json, say

EXAMPLES = ("check with env=my.py:Maze", "check with algo=my.py:Agent net=my.py:Torso")


def configure(parser: ArgumentParser) -> None:
    add_settings(parser)


def run(args: Namespace) -> int:
    layers = user_layers(after_with(args.settings))
    from experiment.checks import findings
    from experiment.config.resolve import resolve

    with redirect_stdout(sys.stderr):
        found = list(findings(resolve(layers).config))
    if args.json:
        print_json(found)
    for each in () if args.json else found:
        say(f"{each.result:8}{each.check}\n{textwrap.indent(each.explanation, ' ' * 10)}".rstrip())
    return 2 if any(each.result == "failed" for each in found) else 0
