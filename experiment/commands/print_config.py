"""Show each setting, its meaning and where its value came from. Trains and stores nothing."""

from argparse import ArgumentParser, Namespace

from experiment.commands.shared import add_settings, after_with
from experiment.config.layers import Layer, user_layers
from experiment.run.jobs import job_from
from experiment.terminal import print_json, print_table

EXAMPLES = ("print_config with env=Pendulum-v1 dev",)


def configure(parser: ArgumentParser) -> None:
    add_settings(parser)


def run(args: Namespace) -> None:
    layers = job_from(user_layers(after_with(args.settings)), args.url).layers
    from experiment.config.catalogue import build_learner
    from experiment.config.resolve import resolve

    resolved = resolve([Layer(*each) for each in layers])
    build_learner(resolved.config)  # Checks env.kwargs, and the user's files.
    if args.json:
        print_json(resolved.config.model_dump(mode="json"))
    else:
        rows = [(each.key, each.value, each.origin, each.meaning) for each in resolved.settings()]
        print_table(("key", "value", "from", "meaning"), rows)
