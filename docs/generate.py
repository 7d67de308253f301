"""Write the reference pages from the commands' parsers and the config's schema.

python docs/generate.py
"""

import inspect
import json
from pathlib import Path

from experiment.commands import parsing
from experiment.config.agents import ALGOS
from experiment.config.resolve import fields_of
from experiment.config.schema import GameConfig
from experiment.rl.learners.play_config import PolicyConfig

NOTE = "<!-- `make docs` writes this page. -->"


class Options:
    """Stands in for a parser, and keeps what is added as rows."""

    def __init__(self):
        self.rows = []

    def add_argument(self, *names, **facts):
        takes_value = names[0].startswith("-") and facts.get("action") != "store_true"
        shown = facts.get("metavar") or names[-1].lstrip("-").upper()
        shown = " | ".join(facts["choices"]) if "choices" in facts else shown
        usage = ", ".join(names) + f" {shown}" * takes_value if names[0][0] == "-" else shown
        self.rows.append((f"`{usage}`", facts.get("help", "")))


def table(header, rows):
    cells = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(x.replace("|", "\\|") for x in row) + " |" for row in cells)


def commands():
    yield "# Commands"
    yield NOTE
    yield (
        "`rollbook` is the same as `python -m experiment`. Every command also takes `--help`, "
        "`--json`, which puts\none JSON value on standard output and progress on standard error, "
        "and `-m URL` for another\n[MongoDB](database.md). `RUNS` is a "
        "[selector](analysis.md#selecting-runs). The exit status is 0 for\nsuccess, 2 for bad "
        "input, 128 + N after signal N, and otherwise 1."
    )
    yield table(("Command", "Job"), [(f"[`{x}`](#{x})", y) for x, y in parsing.COMMANDS.items()])
    for name in parsing.COMMANDS:
        module = parsing.module_of(name)
        module.configure(options := Options())
        yield f"## {name}"
        parts = inspect.getdoc(module).split("\n\n")
        yield from (f"```yaml\n{x}\n```" if "\n  " in x else x for x in parts)
        yield "\n".join(["```sh", *(f"rollbook {each}" for each in module.EXAMPLES), "```"])
        if options.rows:
            yield table(("Argument", "Meaning"), options.rows)


def plainer(value):
    return value.model_dump(exclude_defaults=True) if hasattr(value, "model_dump") else str(value)


def settings(schema, prefix="", but=()):
    def default(field):
        if field.is_required():
            return ""
        value = field.get_default(call_default_factory=True)
        plain = json.dumps(value, separators=(",", ":"), default=plainer)
        return f"`{plain}`"

    found = [(key, x) for key, x in fields_of(schema, prefix) if key not in but]
    return table(
        ("Key", "Default", "Meaning"),
        [(f"`{k}`", default(x), x.description or "") for k, x in found],
    )


def reference():
    yield "# Config reference"
    yield NOTE
    yield (
        "These are the defaults before any [tuned preset](config.md#layers). `print_config` shows "
        "what a run would get."
    )
    keys = [key for key, _ in fields_of(GameConfig)]
    playing = [key for key in keys if key.startswith("play.")]
    yield "## Every run"
    yield settings(GameConfig, but=[*playing, *(x for x in keys if x.startswith("algo."))])
    yield "## Games"
    yield settings(GameConfig, but=set(keys) - set(playing))
    yield settings(PolicyConfig, "play.policies.NAME.")
    for name, schema in ALGOS.items():
        yield f"## algo={name}"
        yield settings(schema, "algo.", but=["algo.name"])


def pages():
    parts = {"commands.md": commands(), "reference.md": reference()}
    return {Path(__file__).with_name(x): "\n\n".join(y) + "\n" for x, y in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
